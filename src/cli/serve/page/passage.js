// A text as a row of shaded tokens, one of which may be selected.
//
// A passage has `promptText` and `promptIds`, which are unscored, and then `tokens`: the entries of the server's
// "logprobs.content". A scored text has the server's `words` too, and is shaded by those.

const HOTTEST_BITS = 20;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function bits(logprob) {
  return Math.abs(logprob) * Math.LOG2E;
}

function isContinuation(byte) {
  return (byte & 0xc0) === 0x80;
}

export function span(className, text = "") {
  return Object.assign(document.createElement("span"), { className, textContent: text });
}

export class PassageView {
  #element;
  #onSelect;
  #passage;
  #cells = []; // a token, or the tokens that share a character: {first, count, text, logprob, word, element}
  #selected = -1;
  #shownTokens;
  #shownBytes;
  #nextWord;

  // `onSelect` is given a cell, or undefined.
  constructor(element, onSelect) {
    this.#element = element;
    this.#onSelect = onSelect;
    element.addEventListener("click", ({ target }) => {
      const index = this.#cells.findIndex((cell) => cell.element.contains(target));
      if (index >= 0) this.select(index);
    });
    element.addEventListener("keydown", (event) => this.#move(event));
  }

  get hasSelection() {
    return this.#selected >= 0;
  }

  show(passage) {
    this.select(-1);
    this.#passage = passage;
    this.#cells = [];
    this.#shownTokens = this.#shownBytes = this.#nextWord = 0;
    this.#element.replaceChildren(span("prompt", passage.promptText));
  }

  // Shows the tokens that the passage has gained. Until it has ended, a last one that may be part of a
  // character waits for the next.
  update(hasEnded) {
    const { tokens } = this.#passage;
    for (let end = this.#shownTokens + 1; end <= tokens.length; end++) {
      const mayGoOn = tokens[end - 1].bytes.at(-1) >= 0x80;
      const goesOn = mayGoOn && (end < tokens.length ? isContinuation(tokens[end].bytes[0]) : !hasEnded);
      if (!goesOn) this.#addCell(tokens.slice(this.#shownTokens, end));
    }
  }

  select(index) {
    this.#cells[this.#selected]?.element.removeAttribute("aria-selected");
    this.#selected = index;
    const cell = this.#cells[index];
    cell?.element.setAttribute("aria-selected", "true");
    this.#element.setAttribute("aria-activedescendant", cell?.element.id ?? "");
    this.#onSelect(cell);
    cell?.element.scrollIntoView({ block: "nearest" });
  }

  // The word that has some of the next `length` bytes.
  #wordAt(length) {
    const words = this.#passage.words ?? [];
    while (words[this.#nextWord]?.end <= this.#shownBytes) this.#nextWord++;
    return words[this.#nextWord]?.start < this.#shownBytes + length ? words[this.#nextWord] : undefined;
  }

  #addCell(tokens) {
    const bytes = Uint8Array.from(tokens.flatMap((token) => token.bytes));
    const text = decoder.decode(bytes);
    const word = this.#wordAt(bytes.length);
    const logprob = tokens.reduce((sum, token) => sum + (token.logprob ?? NaN), 0);
    const shadedBy = this.#passage.words ? word?.logprob : logprob;

    const gap = /^ (?=\S)/.test(text) ? " " : "";
    const ink = span("ink", text.slice(gap.length));
    ink.style.setProperty("--heat", Math.min(bits(shadedBy) / HOTTEST_BITS, 1) || 0);
    const element = Object.assign(span("token", gap), { id: `token-${this.#cells.length}`, role: "option" });
    element.classList.toggle("line-end", text.startsWith("\n"));
    element.classList.toggle("picked", tokens.some((token) => token.picked));
    element.classList.toggle("within-word", word !== undefined && word === this.#cells.at(-1)?.word);
    element.append(ink);
    this.#element.append(element);

    this.#cells.push({ first: this.#shownTokens, count: tokens.length, text, logprob, word, element });
    this.#shownTokens += tokens.length;
    this.#shownBytes += bytes.length;
  }

  // The nearest cell on the next line down (1) or up (-1). Without such a line, the last or first cell.
  #onNextLine(step) {
    const box = (index) => this.#cells[index].element.lastChild.getClientRects()[0];
    const isOnLineOf = (a, b) => Math.abs(box(a).top - box(b).top) < box(a).height / 2;
    const distance = (index) => Math.abs(box(index).left - box(from).left);
    const from = this.#selected;
    let at = from;
    while (this.#cells[at + step] && isOnLineOf(at, from)) at += step;
    while (this.#cells[at + step] && isOnLineOf(at, at + step) && distance(at + step) <= distance(at)) at += step;
    return at;
  }

  #move(event) {
    const last = this.#cells.length - 1;
    const target = {
      ArrowRight: () => Math.min(this.#selected + 1, last),
      ArrowLeft: () => (this.hasSelection ? Math.max(this.#selected - 1, 0) : last),
      ArrowDown: () => (this.hasSelection ? this.#onNextLine(1) : 0),
      ArrowUp: () => (this.hasSelection ? this.#onNextLine(-1) : last),
      Home: () => 0,
      End: () => last,
    }[event.key];
    if (!target || last < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    this.select(target());
  }
}
