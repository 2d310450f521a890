// How much memory work is left. It is no live region, which would be read aloud at every poll.
import { byId, element } from "../common/dom.js";
import { language, phrase } from "../common/language.js";

let mostPending = 0;

export function showProgress({ pending, indexing = 0, failing = 0 }) {
  mostPending = pending && Math.max(mostPending, pending);
  byId("memory-progress").hidden = !pending;
  byId("memory-progress-bar").value = pending && 1 - pending / mostPending;

  const counts = { indexing, reading: pending - indexing - failing, failing };
  const lines = Object.entries(counts)
    .filter(([, count]) => count > 0)
    .map(([stage, count]) => element("p", { class: "hint" }, phrase(`memory.${stage}`, { count: count.toLocaleString(language()) })));
  byId("memory-progress-lines").replaceChildren(...lines);
}
