// The rubric, the note and the better reply.
import { byId, element } from "../common/dom.js";
import { LEVELS, POINTS } from "./wording.js";

const form = byId("rubric");
const note = byId("note");
const betterReply = byId("better-reply");

function criterion([point, { title, pass, fail }]) {
  const level = ([value, name]) =>
    element("label", { class: `level ${value}`, "data-key-of": value }, element("input", { type: "radio", name: point, value }), name);
  return element(
    "fieldset",
    { class: "criterion", name: `${point}-group`, tabindex: "-1", "data-point": point, "aria-describedby": `${point}-levels` },
    element("legend", {}, title),
    element("p", { id: `${point}-levels`, class: "hint" }, `Pass: ${pass}. Fail: ${fail}.`),
    element("div", { class: "levels" }, ...Object.entries(LEVELS).map(level)),
    element("div", { class: "judged" }),
  );
}

export class Form {
  #criteria = Object.entries(POINTS).map(criterion);
  #at = 0;
  #changed;

  constructor(changed) {
    this.#changed = changed;
    byId("criteria").append(...this.#criteria);
    form.addEventListener("input", changed);
    form.addEventListener("submit", (event) => event.preventDefault());
    this.#criteria.forEach((each, index) => each.addEventListener("focusin", () => (this.#at = index)));
  }

  get values() {
    return { scores: Object.fromEntries(new FormData(form)), note: note.value, better_reply: betterReply.value };
  }

  get hasScores() {
    return Object.keys(this.values.scores).length > 0;
  }

  get isEmpty() {
    return !this.hasScores && !note.value && !betterReply.value;
  }

  fill(rating) {
    for (const radio of form.querySelectorAll("[type=radio]")) radio.checked = rating?.scores[radio.name] === radio.value;
    this.fillWords(rating);
    this.#at = 0;
  }

  fillWords(rating) {
    note.value = rating?.note ?? "";
    betterReply.value = rating?.better_reply ?? "";
  }

  move(step) {
    this.#at = Math.min(Math.max(this.#at + step, 0), this.#criteria.length - 1);
    this.#criteria[this.#at].focus();
  }

  /** Null clears the point. */
  score(level) {
    if (byId("item").hidden) return;
    for (const radio of this.#criteria[this.#at].elements) radio.checked = radio.value === level;
    this.#changed();
    this.move(level ? 1 : 0);
  }
}
