// Crisis lines, with something to show even when the server is gone.
import { api } from "../common/api.js";
import { element } from "../common/dom.js";
import { language, phrase } from "../common/language.js";
import { deviceStorage } from "../common/storage.js";

const listeners = [];
let lastLoaded = deviceStorage.get("help");
let latestRequest = 0;

const linesForAnywhere = () => [
  { name: phrase("help.emergency"), contact: phrase("help.localNumber"), href: null },
  { name: phrase("help.directory"), contact: "findahelpline.com", href: "https://findahelpline.com" },
];

export const knownLines = () => lastLoaded ?? { country: null, countries: [], items: linesForAnywhere() };
export const onLinesChange = (listener) => listeners.push(listener);

/** Resolves to "fresh", or on failure to "stale" (older lines remain) or "offline" (there are none). */
export async function loadLines(country) {
  const request = ++latestRequest;
  const lines = await api.get("/help", { language: language(), country }).catch(() => null);
  if (!lines) return lastLoaded ? "stale" : "offline";
  if (request === latestRequest && JSON.stringify(lines) !== JSON.stringify(lastLoaded)) {
    lastLoaded = lines;
    deviceStorage.set("help", lines);
    for (const listener of listeners) listener();
  }
  return "fresh";
}

function lineItem({ name, contact, href }) {
  const parts = [element("span", {}, name), " ", element("strong", {}, contact)];
  if (!/^(tel|https):/.test(href ?? "")) return element("li", {}, element("div", { class: "line" }, ...parts));
  // A website opens beside the conversation, not in its place.
  const target = href.startsWith("https:") ? "_blank" : null;
  return element("li", {}, element("a", { class: "line", href, target, rel: "noreferrer" }, ...parts));
}

export const lineItems = (items) => items.map(lineItem);
