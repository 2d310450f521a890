// The answer to "forget that". Nothing is forgotten until the person presses a button.
import { byId, element, isBusy, setText, whileBusy } from "../common/dom.js";
import { button, explain, phrase, phrased } from "../common/language.js";
import { forgetMemory } from "../common/memories.js";

let itemsBuilt = 0;

function offerItem(memory, forgot) {
  const id = `offered-${++itemsBuilt}`;
  const note = element("p", { class: "hint" });
  const forget = async () => {
    if (isBusy(item)) return;
    setText(note, phrase("memory.forgetting"));
    await whileBusy(item, () => forgetMemory(memory)).then(
      () => forgot(memory.id),
      (error) => setText(note, explain(error)),
    );
  };
  const action = button("memory.forget", forget);
  action.setAttribute("aria-describedby", id);
  const item = element(
    "li",
    { "data-memory": memory.id },
    element("p", { id, class: "words", dir: "auto" }, memory.text),
    phrased("p", `confirm.${memory.kind}.text`, { class: "hint" }),
    element("div", { class: "actions" }, action, note),
  );
  return item;
}

export function forgetOffer(items, forgot) {
  return element(
    "div",
    { class: "offer stack" },
    phrased("p", items.length ? "chat.forgetOffer" : "chat.nothingToForget"),
    items.length > 0 && element("ul", { class: "memories" }, ...items.map((memory) => offerItem(memory, forgot))),
  );
}

/** Take a memory's words out of every offer, leaving the phrase that says what became of it. */
export function settleOffers(memoryId, outcome) {
  for (const item of document.querySelectorAll(`.offer [data-memory="${CSS.escape(memoryId)}"]`)) {
    if (item.contains(document.activeElement)) byId("transcript").focus({ preventScroll: true });
    item.replaceChildren(phrased("p", outcome, { class: "hint" }));
  }
}
