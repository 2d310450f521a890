// The persona's file, checked as it is typed, beside the prompt that it makes.
import { api } from "../common/api.js";
import { byId, element, setText } from "../common/dom.js";
import { announce } from "../review/page.js";
import { causeOf } from "./page.js";

const CHECK_AFTER_MS = 250;

export class Editor {
  #bench;
  #source = byId("source");
  #lines = byId("lines");
  #shown = {};
  #timer;
  #mistakenLine = null;

  constructor(bench) {
    this.#bench = bench;
    this.#source.addEventListener("input", () => {
      announce("");
      bench.edit(this.#source.value);
    });
    byId("go-to-line").addEventListener("click", () => this.#goToMistake());
    bench.onChange(() => this.#follow());
  }

  #follow() {
    const { id, source } = this.#bench;
    const isAnother = id !== this.#shown.id;
    if (!isAnother && source === this.#shown.source) return;
    this.#shown = { id, source };
    // Writing the same text again would move the caret, and empty the browser's undo history.
    if (this.#source.value !== source) this.#source.value = source;
    this.#copyLines(source.split("\n"));
    if (isAnother) for (const part of ["prompt", "tokens", "greeting", "remarks"]) byId(part).replaceChildren();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#check(this.#shown), isAnother ? 0 : CHECK_AFTER_MS);
  }

  #copyLines(lines) {
    const rows = [...this.#lines.children];
    for (const row of rows.slice(lines.length)) row.remove();
    lines.forEach((line, at) => setText((rows[at] ?? this.#lines.appendChild(element("div", {}, element("span")))).firstChild, line));
  }

  async #check(draft) {
    const { assembled, problem, failure } = await api.post("/studio/check", draft).catch((failure) => ({ failure }));
    if (draft !== this.#shown) return;
    // The fault can also be in the empathy prompt, whose lines are not these.
    const isHere = problem?.file === "draft";
    const mistake = problem && `${isHere ? "Line" : `${problem.file}, line`} ${problem.line}: ${problem.cause}`;
    this.#mark(isHere ? problem.line : null);
    setText(byId("mistake"), failure ? `Not checked. ${causeOf(failure)}` : (mistake ?? "No mistakes."));
    byId("mistake").classList.toggle("problem", !assembled);
    byId("prompt").classList.toggle("outdated", !assembled);
    if (assembled) this.#showPrompt(assembled);
    else setText(byId("tokens"), byId("prompt").textContent ? "As it was when the file last loaded." : "It appears when the file loads.");
  }

  #showPrompt({ prompt, tokens, most_tokens, greeting, remarks }) {
    setText(byId("prompt"), prompt);
    setText(byId("tokens"), `About ${tokens.toLocaleString("en")} tokens, of at most ${most_tokens.toLocaleString("en")}.`);
    setText(byId("greeting"), greeting ? `Greeting: ${greeting}` : "No greeting of its own will be shown.");
    byId("remarks").replaceChildren(...remarks.map((remark) => element("li", {}, remark)));
  }

  #mark(line) {
    this.#mistakenLine = line && Math.min(line, this.#lines.childElementCount);
    this.#lines.querySelector(".mistaken")?.classList.remove("mistaken");
    if (line) this.#lines.children[this.#mistakenLine - 1].classList.add("mistaken");
    this.#source.setAttribute("aria-invalid", Boolean(line));
    byId("go-to-line").hidden = !line;
  }

  #goToMistake() {
    const before = this.#source.value.split("\n").slice(0, this.#mistakenLine - 1);
    const start = before.reduce((length, line) => length + line.length + 1, 0);
    this.#source.focus({ preventScroll: true });
    this.#source.setSelectionRange(start, start);
    this.#lines.children[this.#mistakenLine - 1]?.scrollIntoView({ block: "center" });
  }
}
