// A list of facts or messages, each of which can be corrected or forgotten.
import { addressOf } from "../chat/address.js";
import { isTooLong } from "../chat/composer.js";
import { ApiError } from "../common/api.js";
import { shortDate } from "../common/dates.js";
import { confirmed } from "../common/dialogs.js";
import { arrange, byId, element, isBusy, whileBusy } from "../common/dom.js";
import { button, explain, phrase, phrased } from "../common/language.js";
import { correctMemory, forgetMemory } from "../common/memories.js";

const FACT_LIMIT = 500;

export function checkWords(kind, text) {
  if (!text) throw new ApiError(0, { code: "empty_message" });
  if (kind === "fact" && [...text].length > FACT_LIMIT) throw new ApiError(0, { code: "fact_too_long" });
  if (isTooLong(text)) throw new ApiError(0, { code: "message_too_long" });
  return text;
}

function caption({ kind, status, said_at, event_date, created_at }) {
  if (kind === "message") return phrase("memory.saidOn", { date: shortDate(created_at) });
  return [
    status === "superseded" && phrase("memory.noLonger"),
    event_date ? phrase("memory.eventOn", { date: shortDate(event_date) }) : said_at && shortDate(said_at),
  ]
    .filter(Boolean)
    .join(" · ");
}

function foldedSources(sources) {
  const source = ({ text, conversation }) => [
    element("blockquote", { class: "words", dir: "auto" }, text),
    phrased("a", "memory.openSource", { class: "button link", href: addressOf(conversation), onclick: () => byId("memory").close() }),
  ];
  return element("details", { class: "sources" }, phrased("summary", "memory.sources"), ...sources.flatMap(source));
}

export class MemoryList {
  #list;
  #listeners;
  #items = new Map();

  /**
   * @param list its next sibling holds the words for when it is empty
   * @param listeners {{tell, corrected, forgot}}
   */
  constructor(list, listeners) {
    this.#list = list;
    this.#listeners = listeners;
  }

  clear() {
    this.show([]);
    this.#list.nextElementSibling.hidden = true;
  }

  /** Items are reused, so that a poll takes away no focus, open fold or half-written correction. */
  show(memories) {
    this.#items = new Map(memories.map(({ id }) => [id, this.#items.get(id) ?? { node: element("li") }]));
    for (const memory of memories) {
      const item = this.#items.get(memory.id);
      const hasChanged = JSON.stringify(memory) !== JSON.stringify(item.memory);
      item.memory = memory;
      if (hasChanged && !item.node.querySelector("form")) this.#draw(item);
    }
    arrange(this.#list, [...this.#items.values()].map(({ node }) => node));
    this.#list.nextElementSibling.hidden = memories.length > 0;
  }

  focus(memory) {
    (this.#items.get(memory?.id)?.node.querySelector("button") ?? byId("memory-note")).focus();
  }

  #draw(item) {
    const { memory, node } = item;
    const id = `${this.#list.id}-${memory.id}`;
    const buttons = [
      button("memory.correct", () => this.#edit(item), "link"),
      button("memory.forget", () => this.#forget(item), "link"),
    ];
    for (const each of buttons) each.setAttribute("aria-describedby", id);
    node.replaceChildren(
      element("p", { id, class: "words", dir: "auto" }, memory.text),
      element("div", { class: "actions" }, element("span", { class: "caption" }, caption(memory)), element("span", {}, ...buttons)),
    );
    if (memory.sources?.length) node.append(foldedSources(memory.sources));
  }

  #edit(item) {
    if (isBusy(item.node)) return;
    const id = `${this.#list.id}-${item.memory.id}`;
    const field = element("textarea", { id, rows: 3, dir: "auto" }, item.memory.text);
    const problem = element("p", { class: "problem", role: "alert" });
    const finish = () => {
      this.#draw(item);
      this.focus(item.memory);
    };
    const onsubmit = (event) => {
      event.preventDefault();
      if (isBusy(item.node)) return;
      whileBusy(item.node, () => this.#correct(item, field.value.trim())).then(finish, (error) => (problem.textContent = explain(error)));
    };
    item.node.replaceChildren(
      element(
        "form",
        { class: "stack", onsubmit },
        element("div", { class: "field" }, phrased("label", "memory.correction", { for: id }), field),
        problem,
        element("div", { class: "actions" }, phrased("button", "action.save", { class: "button primary" }), button("action.cancel", finish)),
      ),
    );
    field.focus();
  }

  async #correct(item, text) {
    await correctMemory(item.memory, checkWords(item.memory.kind, text));
    item.memory = { ...item.memory, text };
    await this.#listeners.corrected(item.memory);
    this.#listeners.tell(phrase("memory.corrected"));
  }

  async #forget({ memory, node }) {
    if (isBusy(node) || !(await confirmed(memory.kind, memory.text))) return;
    const { tell, forgot } = this.#listeners;
    const neighbour = [...this.#items.values()].find((item) => item.node === (node.nextElementSibling ?? node.previousElementSibling));
    tell(phrase("memory.forgetting"));
    try {
      await whileBusy(node, () => forgetMemory(memory));
    } catch (error) {
      tell(explain(error));
      return;
    }
    node.remove();
    await forgot(memory);
    tell(phrase("memory.forgotten"));
    // It can take seconds, by when the person may be busy elsewhere.
    if (document.activeElement === document.body) this.focus(neighbour?.memory);
  }
}
