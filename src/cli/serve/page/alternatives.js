// The panel that says how likely a token was, and lists what the model might have written in its place.

import { bits } from "./passage.js";

const details = document.getElementById("details");
const list = document.getElementById("alternatives");

function visible(text) {
  const signs = { " ": "·", "\n": "↵", "\t": "⇥" };
  const escape = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  return text.replace(/[\s\p{Cc}\p{Cf}]/gu, (character) => signs[character] ?? escape(character));
}

function percent(logprob) {
  const value = 100 * Math.exp(logprob);
  return value < 0.01 ? "<0.01%" : `${value.toFixed(value < 1 ? 2 : 1)}%`;
}

function describe({ logprob, count, word }) {
  if (Number.isNaN(logprob)) return "Nothing comes before it, so it has no score.";
  const parts = [`${percent(logprob)} likely`, `${bits(logprob).toFixed(1)} bits`];
  if (count > 1) parts.push(`${count} tokens`);
  const hasMore = word && word.logprob !== null && word.n_tokens > count;
  return parts.join(" · ") + (hasMore ? `\nThe whole word: ${bits(word.logprob).toFixed(1)} bits` : "");
}

// Its bar is as long as its probability, beside that of the likeliest token.
function choice(alternative, likeliest, isCurrent, onPick) {
  const name = document.createElement("code");
  name.textContent = visible(alternative.token.replace(/^bytes:/, ""));
  const button = Object.assign(document.createElement("button"), { type: "button", ariaCurrent: isCurrent });
  button.append(name, percent(alternative.logprob));
  button.style.setProperty("--share", Math.exp(alternative.logprob - likeliest.logprob));
  button.addEventListener("click", () => onPick(alternative));
  return button;
}

// `token` is the cell's first. It is listed too, however unlikely it was.
export function showAlternatives(cell, token, onPick) {
  const likeliest = token.top_logprobs;
  const isListed = token.logprob === null || likeliest.some(({ id }) => id === token.id);
  const listed = isListed ? likeliest : [...likeliest, token];
  document.getElementById("picked").textContent = visible(cell.text);
  document.getElementById("surprisal").textContent = describe(cell);
  document.getElementById("choose").hidden = listed.length === 0;
  list.replaceChildren(...listed.map((each) => choice(each, listed[0], each.id === token.id, onPick)));
  details.hidden = false;
}

export function hideAlternatives() {
  details.hidden = true;
}

export function focusAlternatives() {
  list.firstElementChild?.focus();
}

list.addEventListener("keydown", (event) => {
  const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (step) {
    event.preventDefault();
    event.target[step]?.focus();
  }
});
