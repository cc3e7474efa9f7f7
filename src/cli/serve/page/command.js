// The shell command that gives a reply's digest. `mesh` is the reply's record of how it was made.

function quote(value) {
  const word = String(value);
  return /^[\w.,/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

// A terminal acts on control characters that are pasted into it, so such a text goes by its ids.
function source(flag, text, ids) {
  return text === null || /[^\P{Cc}\n]|\p{Cs}/u.test(text) ? ["--ids", ids.join(",")] : [flag, text];
}

function commandLine(program, mesh, flags) {
  const words = [program, ...flags];
  // A model from the hub goes by its commit, since a branch may move.
  if (mesh.model_commit) words.push("--model", mesh.model.split("@")[0], "--revision", mesh.model_commit);
  else words.push("--model", mesh.model);
  if (mesh.precision !== "f32") words.push("--precision", mesh.precision);
  if ("sparse_pages" in mesh) words.push("--sparse-pages", mesh.sparse_pages);
  if (mesh.backend === "blas") words.push("--backend", mesh.backend);
  return words.map(quote).join(" ");
}

// `text` is null if the prompt was given as ids.
export function generatingCommand(mesh, text) {
  const [run] = mesh.runs;
  const sampling = ["--temperature", mesh.temperature, "--top-p", mesh.top_p, "--seed", run.seed];
  return commandLine("mesh-gen", mesh, [
    ...source("--prompt", text, run.prompt_tokens),
    ...["--steps", mesh.steps],
    ...(mesh.temperature > 0 ? sampling : []),
  ]);
}

// With "--per word", the table would have no digest.
export function scoringCommand(mesh, text) {
  return commandLine("mesh-score", mesh, [
    ...source("--text", text, mesh.runs[0].tokens),
    ...(mesh.bos ? ["--bos"] : []),
    "--bits",
  ]);
}
