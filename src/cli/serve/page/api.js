// Calls to the server. Paths are relative, so that the page also works under a proxy's prefix.

const KEY_ITEM = "mesh-api-key";

export class Refusal extends Error {
  constructor({ message, code }) {
    super(message);
    this.code = code;
  }
}

export function hasKey() {
  return sessionStorage.getItem(KEY_ITEM) !== null;
}

export function setKey(key) {
  sessionStorage.setItem(KEY_ITEM, key);
}

async function send(path, body, signal) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem(KEY_ITEM)}` } : {},
    signal,
  });
  if (!response.ok) {
    const reply = await response.json().catch(() => null); // a proxy's errors are not JSON
    throw new Refusal(reply?.error ?? { message: `the server answered with status ${response.status}` });
  }
  return response;
}

export async function call(path, body, signal) {
  return (await send(path, body, signal)).json();
}

// Yields each server-sent event, parsed.
export async function* stream(path, body, signal) {
  const response = await send(path, { ...body, stream: true }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read; !(read = await reader.read()).done; ) {
    const blocks = (unfinished + read.value).split("\n\n");
    unfinished = blocks.pop();
    for (const data of blocks.map((block) => block.slice("data: ".length))) {
      if (data === "[DONE]") return;
      signal.throwIfAborted();
      const event = JSON.parse(data);
      if (event.error) throw new Refusal(event.error);
      yield event;
    }
  }
  throw new Refusal({ message: "the server broke off its reply" });
}
