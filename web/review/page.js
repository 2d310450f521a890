// What the console's views share: the address, the status line and tables.
import { byId, element } from "../common/dom.js";
import { explain } from "../common/language.js";

export const address = () => new URLSearchParams(location.hash.slice(1));

/** An empty value removes its name. Only a step that Back should return from is pushed. */
export function setAddress(changes, { push = false } = {}) {
  const fields = address();
  for (const [name, value] of Object.entries(changes)) {
    if (value) fields.set(name, value);
    else fields.delete(name);
  }
  history[push ? "pushState" : "replaceState"](null, "", `#${fields}`);
}

export function announce(text) {
  byId("status").textContent = text;
}

export const complain = (error) => announce(explain(error));
export const hint = (text) => element("p", { class: "hint" }, text);

/** The first cell of each row is its heading. A wide table scrolls by itself, by keyboard too. */
export function table(caption, columns, rows) {
  const line = ([first, ...rest]) => element("tr", {}, element("th", { scope: "row" }, first), ...rest.map((cell) => element("td", {}, cell)));
  const head = element("thead", {}, element("tr", {}, ...columns.map((name) => element("th", { scope: "col" }, name))));
  const whole = element("table", {}, element("caption", {}, caption), head, element("tbody", {}, ...rows.map(line)));
  return element("div", { class: "table", tabindex: "0", role: "group", "aria-label": caption }, whole);
}
