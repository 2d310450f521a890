import { element } from "../common/dom.js";
import { phrased } from "../common/language.js";

/** What a person should know before their first message, on every screen that comes before it. */
export function showDisclosure(server) {
  for (const place of document.querySelectorAll(".disclosure")) {
    const facts = element("p", {}, phrased("strong", "disclosure.ai"), " ", phrased("span", "disclosure.checks"));
    if (server.remote_model) facts.append(" ", phrased("span", "disclosure.remote"));
    place.replaceChildren(facts, phrased("a", "disclosure.link", { class: "button link", href: "/safety" }));
  }
}
