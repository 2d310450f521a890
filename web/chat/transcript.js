// Draws the log. A screen reader announces each node added to it, so nodes are reused and never redrawn.
import { arrange, byId, element, setText } from "../common/dom.js";
import { button, explain, language, phrased } from "../common/language.js";
import { lineItems } from "../panels/crisis-lines.js";
import { flagControl } from "./flag.js";
import { forgetOffer } from "./forget-offer.js";
import { replyMemories } from "./reply-memories.js";

const log = byId("transcript");
const speaker = (key) => phrased("span", key, { class: "unseen" });
const words = (text) => element("p", { class: "words", dir: "auto" }, text);
const hint = (key) => phrased("p", key, { class: "hint" });

const BUILDERS = {
  said: ({ text }) => element("div", { class: "said" }, speaker("chat.you"), words(text), element("div", { class: "delivery" })),
  reply: ({ text, prepared, stopped, turn }) =>
    element(
      "div",
      { class: "reply" },
      speaker("chat.companion"),
      words(text),
      prepared && hint("chat.prepared"),
      stopped && hint("chat.stopped"),
      turn && element("div", { class: "under-reply" }, !prepared && replyMemories(turn), flagControl(turn)),
    ),
  offer: ({ items }, { forgot }) => forgetOffer(items, forgot),
  notice: ({ text }) => element("p", { class: "notice" }, text),
  resources: ({ items }) =>
    element(
      "section",
      { class: "resources stack", "aria-labelledby": "resources-title" },
      phrased("h2", "help.cardTitle", { id: "resources-title" }),
      element("ul", { class: "lines" }, ...lineItems(items)),
      element(
        "div",
        { class: "actions apart" },
        hint("help.cardText"),
        phrased("button", "plan.title", { type: "button", class: "button", "aria-haspopup": "dialog", "data-opens-plan": "" }),
      ),
    ),
};

export class Transcript {
  #actions;
  #nodes = new Map();
  #unmuteTimer;

  /** @param actions {{retry, edit, forgot}} what the buttons in the log do */
  constructor(actions) {
    this.#actions = actions;
  }

  /** Keep a whole history from being read aloud as if it had just arrived. */
  muteBriefly() {
    log.setAttribute("aria-live", "off");
    clearTimeout(this.#unmuteTimer);
    this.#unmuteTimer = setTimeout(() => log.removeAttribute("aria-live"), 200);
  }

  show(entries) {
    const nodes = new Map();
    for (const entry of entries) {
      const node = this.#nodes.get(entry.key) ?? BUILDERS[entry.kind](entry, this.#actions);
      if (entry.kind === "said") this.#updateSaid(node, entry);
      if (entry.kind === "reply") setText(node.querySelector(".words"), entry.text);
      nodes.set(entry.key, node);
    }
    this.#nodes = nodes;
    arrange(log, [...nodes.values()]);
  }

  /** The reply so far. It grows outside the log, so that only the finished reply is announced. */
  showArriving(turn) {
    const text = byId("arriving-text");
    const sentences = turn?.sentences ?? [];
    byId("arriving").hidden = !turn;
    if (!sentences.join("").startsWith(text.textContent)) text.replaceChildren();
    const fresh = sentences.join("").slice(text.textContent.length);
    if (fresh) text.append(element("span", { class: "arriving-sentence" }, fresh));
  }

  #updateSaid(node, entry) {
    setText(node.querySelector(".words"), entry.text);
    const delivery = node.querySelector(".delivery");
    const state = entry.error ? `${entry.error.code} ${entry.stored} ${language()}` : `${entry.unsent}`;
    if (delivery.dataset.state === state) return;
    delivery.dataset.state = state;
    // The button that was pressed is about to go, and focus must not fall to the top of the page.
    if (delivery.contains(document.activeElement)) log.focus({ preventScroll: true });
    delivery.replaceChildren(...this.#deliveryNote(entry).filter(Boolean));
  }

  #deliveryNote(entry) {
    if (!entry.error) return [entry.unsent && hint("chat.unsent")];
    return [
      element("p", { class: "hint" }, explain(entry.error)),
      !entry.stored && button("chat.edit", () => this.#actions.edit(entry.clientId), "link"),
      entry.clientId && button("chat.retry", () => this.#actions.retry(entry.clientId)),
    ];
  }
}
