// A persona's history, rolling back, and what differs between any two texts.
import { api } from "../common/api.js";
import { byId, element } from "../common/dom.js";
import { announce, hint } from "../review/page.js";
import { timeOf } from "../review/wording.js";
import { causeOf, complain, confirmed, shortVersion } from "./page.js";
import { Pickers } from "./pickers.js";

const SIGNS = { same: " ", removed: "−", added: "+" };

function diffRow({ kind, line, parts }) {
  const marked = ({ text, changed }) => (changed ? element(kind === "added" ? "ins" : "del", {}, text) : text);
  return element(
    "p",
    { class: kind },
    element("span", { class: "place", "aria-hidden": "true" }, `${line} ${SIGNS[kind]}`),
    element("span", { class: "words" }, kind !== "same" && element("span", { class: "unseen" }, `Line ${line} ${kind}: `), ...parts.map(marked)),
  );
}

function diffOf(title, hunks) {
  const shown = hunks?.map((rows) => element("div", { class: "hunk" }, ...rows.map(diffRow))) ?? [hint("The draft has a mistake, so it makes no prompt.")];
  return element("section", { class: "pane", "aria-label": title }, element("h3", {}, title), ...(shown.length ? shown : [hint("No difference.")]));
}

export class Versions {
  #bench;
  #pickers;
  #listed;
  #asked;

  constructor(bench) {
    this.#bench = bench;
    this.#pickers = new Pickers(bench, "diff", () => this.show());
    bench.onChange(() => byId("versions-view").hidden || this.show());
  }

  chooseDraftAgainstPublished() {
    this.#pickers.reset();
  }

  async show() {
    this.#list();
    const { pair } = this.#pickers;
    const asked = JSON.stringify(pair);
    if (asked === this.#asked) return;
    this.#asked = asked;
    const { file, prompt, failure } = await api.post("/studio/diff", pair).catch((failure) => ({ failure }));
    if (asked !== this.#asked) return;
    if (failure) this.#asked = null;
    byId("diff").replaceChildren(
      ...(failure ? [element("p", { class: "problem" }, causeOf(failure))] : [diffOf("In the file", file), diffOf("In the system prompt", prompt)]),
    );
  }

  #list() {
    const { published, version: inUse } = this.#bench;
    const listed = JSON.stringify(published);
    if (listed === this.#listed) return;
    this.#listed = listed;
    const versions = published?.versions ?? [];
    const latest = versions.find(({ version }) => version === inUse);
    const row = (entry) => {
      const { version, time } = entry;
      const label = `Roll back to ${shortVersion(version)}`;
      // Rolling back to the version in use is how a broken file is mended.
      const canReturn = version !== inUse || published.problem;
      const button = { type: "button", class: "button", "aria-label": label, onclick: () => this.#rollBack(version).catch(complain) };
      const about = element("div", {}, element("code", {}, version), hint(timeOf(time)));
      const state = entry === latest && element("strong", {}, "In use");
      return element("li", { class: "card" }, about, state, canReturn && element("button", button, "Roll back"));
    };
    byId("history").replaceChildren(...versions.map(row));
    byId("no-history").hidden = versions.length > 0;
  }

  async #rollBack(version) {
    const text = `People get it from their next message. Every version is kept${this.#bench.draft ? ", and so is your draft" : ""}.`;
    if (!(await confirmed(`Roll back to ${shortVersion(version)}?`, text, "Roll back"))) return;
    await this.#bench.rollBack(version);
    byId("history-title").focus();
    announce(`Rolled back. ${this.#bench.id} is at ${shortVersion(this.#bench.version)}.`);
  }
}
