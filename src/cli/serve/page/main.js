// What the page's controls do. Text from users and from the model reaches the document only as text nodes.

import { focusAlternatives, hideAlternatives, showAlternatives } from "./alternatives.js";
import { Refusal, call, hasKey, setKey, stream } from "./api.js";
import { generatingCommand, scoringCommand } from "./command.js";
import { PassageView, bits, span } from "./passage.js";

const ALTERNATIVES = 9;
const ENDINGS = { eos: " The model ended the text.", context_full: " The model's context is full." };

const $ = (id) => document.getElementById(id);
const reveal = (id) => $(id).scrollIntoView({ block: "nearest" });
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

let shown = null; // a passage, with its `status`, `digest` and `command` once it has ended, and its `parent`
let running = null; // the AbortController of the request under way

const view = new PassageView($("passage"), (cell) => {
  if (cell) showAlternatives(cell, shown.tokens[cell.first], (token) => goOnFrom(cell.first, token));
  else hideAlternatives();
});

// A line must not break within a flag, or before its number.
function showCommand(command) {
  const pieces = command.split(/(--[a-z-]{1,16}(?: [\d.]{1,16}(?!\S))?)/);
  $("command").replaceChildren(...pieces.map((piece, index) => (index % 2 ? span("flag", piece) : piece)));
}

function refresh() {
  view.update(Boolean(shown.status));
  $("passage").ariaBusy = !shown.status;
  $("status").textContent = shown.status ?? "Writing…";
  $("digest").textContent = shown.digest;
  showCommand(shown.command ?? "");
  $("copy").textContent = "Copy command";
  $("receipt").hidden = $("reproduce").hidden = !shown.digest;
}

function show(passage) {
  shown = passage;
  view.show(passage);
  $("welcome").hidden = true;
  $("result").hidden = false;
  $("back").hidden = !passage.parent;
  $("shaded-by").textContent = `Surprisal of each ${passage.words ? "word" : "token"}`;
  refresh();
}

function explain(error) {
  if (!(error instanceof Refusal)) return `The server cannot be reached: ${error.message}`;
  if (error.code === "invalid_api_key") return hasKey() ? "The server did not accept that key." : "";
  if (error.code === "context_length_exceeded") {
    return "The text is longer than the model's context. Shorten it, or score it and go on from a token.";
  }
  return `The server says: ${error.message}`;
}

function report(message) {
  $("error").textContent = message;
  $("error").hidden = !message;
  reveal("error");
}

function reportFailure(error) {
  report(explain(error));
  if (error.code === "invalid_api_key") {
    $("unlock").hidden = false;
    $("key").select();
  }
}

// Runs one piece of work at a time. A new one ends the one before.
async function run(work) {
  running?.abort();
  const controller = (running = new AbortController());
  report("");
  $("continue").textContent = "Stop";
  $("ask").classList.add("working");
  try {
    await work(controller.signal);
  } catch (error) {
    if (!controller.signal.aborted) reportFailure(error);
  } finally {
    if (running === controller) {
      running = null;
      $("continue").textContent = "Continue";
      $("ask").classList.remove("working");
    }
  }
}

// Streams tokens into the passage. The one on show stays until the first of them arrives. The window follows
// the end of the text until the user scrolls, or picks a token.
async function write(passage, fields, signal) {
  const started = performance.now();
  const body = {
    ...fields,
    max_tokens: $("steps").valueAsNumber,
    temperature: $("temperature").valueAsNumber,
    top_p: $("top-p").valueAsNumber,
    seed: $("seed").value === "" ? null : $("seed").valueAsNumber,
    logprobs: ALTERNATIVES,
    token_details: true,
  };
  let followedTo;
  try {
    for await (const { choices: [choice], mesh } of stream("v1/completions", body, signal)) {
      passage.promptIds ??= choice.prompt_token_ids;
      passage.tokens.push(...choice.logprobs.content);
      if (mesh) {
        const [{ tokens, finish_reason, truncated }] = mesh.runs;
        const seconds = ((performance.now() - started) / 1000).toFixed(1);
        const cut = truncated ? ` It did not see the first ${count(truncated, "token")}.` : "";
        passage.status = `Wrote ${count(tokens.length, "token")} in ${seconds} s.${cut}${ENDINGS[finish_reason] ?? ""}`;
        passage.digest = choice.digest;
        passage.command = generatingCommand(mesh, passage.parent ? null : passage.promptText);
      }
      const follows = shown !== passage || (scrollY === followedTo && !view.hasSelection);
      if (shown === passage) refresh();
      else show(passage);
      if (follows) reveal("summary");
      followedTo = follows ? scrollY : undefined;
    }
  } finally {
    if (!passage.status) {
      passage.status = "Stopped. Only a finished run has a digest.";
      if (shown === passage) refresh();
    }
  }
}

function continueText() {
  const prompt = $("text").value;
  run((signal) => write({ promptText: prompt, tokens: [] }, { prompt }, signal));
}

// Keeps the tokens before `index`, by their ids: tokenizing their text again might give others.
function goOnFrom(index, alternative) {
  if (!$("ask").reportValidity()) return;
  const picked = { ...alternative, top_logprobs: shown.tokens[index].top_logprobs, picked: true };
  const tokens = [...shown.tokens.slice(0, index), picked];
  const passage = { promptText: shown.promptText, promptIds: shown.promptIds, tokens, parent: shown };
  const prompt = [...passage.promptIds, ...tokens.map(({ id }) => id)];
  $("passage").focus({ preventScroll: true });
  run((signal) => write(passage, { prompt, truncate_prompt_tokens: -1 }, signal));
}

function scoreText() {
  const prompt = $("text").value;
  if (prompt.trim() === "") {
    report("Type or paste a text to score.");
    $("text").focus();
    return;
  }
  run(async (signal) => {
    const bos = (await call("tokenizer_info", null, signal)).bos_token !== null;
    const { choices: [choice], mesh } = await call("score", { prompt, bos, logprobs: ALTERNATIVES }, signal);
    const [{ prompt_tokens: promptIds, logprob }] = mesh.runs;
    const total = logprob === null ? "" : `, with ${bits(logprob).toFixed(1)} bits of surprisal in all`;
    show({
      promptText: "",
      promptIds,
      tokens: choice.logprobs.content.slice(promptIds.length),
      words: choice.words,
      status: `Scored ${count(choice.words.length, "word")}${total}.`,
      digest: choice.digest,
      command: scoringCommand(mesh, prompt),
    });
    reveal("shaded-by");
  });
}

async function describeModel() {
  const { data: [model] } = await call("v1/models");
  $("model").textContent = `${model.id} · ${model.precision} · ${count(model.context_length, "token")} of context`;
  document.title = `${model.id} · mesh`;
  if (!$("unlock").hidden) {
    $("unlock").hidden = true;
    report("");
    $("text").focus();
  }
}

async function copyCommand() {
  try {
    await navigator.clipboard.writeText(shown.command);
    $("copy").textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from a page that comes from another machine without TLS.
    getSelection().selectAllChildren($("command"));
    $("copy").textContent = "Selected: copy it";
  }
}

function closeAlternatives() {
  view.select(-1);
  $("passage").focus({ preventScroll: true });
}

$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  setKey($("key").value.trim());
  describeModel().catch(reportFailure);
});

$("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  continueText();
});

$("continue").addEventListener("click", (event) => {
  if (running) {
    event.preventDefault();
    running.abort();
  }
});

$("ask").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    if (event.shiftKey) scoreText();
    else $("ask").requestSubmit();
  }
});

$("passage").addEventListener("keydown", (event) => {
  if (event.key === "Enter") {
    event.preventDefault();
    if (view.hasSelection) focusAlternatives();
    else view.select(0);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  if ($("panel").contains(event.target)) $("passage").focus({ preventScroll: true });
  else if (view.hasSelection) view.select(-1);
  else running?.abort();
});

$("back").addEventListener("click", () => {
  running?.abort();
  show(shown.parent);
  $("passage").focus({ preventScroll: true });
});

for (const action of ["continue", "score"]) {
  $(`${action}-example`).addEventListener("click", ({ target }) => {
    $("text").value = target.textContent;
    $(action).focus();
    $(action).click();
  });
}

$("score").addEventListener("click", scoreText);
$("copy").addEventListener("click", copyCommand);
$("close").addEventListener("click", closeAlternatives);

// The autofocus attribute would wait for the first frame, by when the key's field may have the focus.
$("text").focus();
describeModel().catch(reportFailure);
