// Two menus that each choose the draft, a version of the open persona, or another persona.
import { byId, element } from "../common/dom.js";
import { timeOf } from "../review/wording.js";
import { shortVersion } from "./page.js";

const IN_USE = "in-use";
const DRAFT = "draft";

/** Newest first, each once. */
function earlierVersions({ published, version }) {
  const all = published?.versions ?? [];
  return all.filter((each, at) => each.version !== version && all.findIndex((other) => other.version === each.version) === at);
}

function options(bench) {
  const own = [
    bench.draft && [DRAFT, "Your draft"],
    bench.version && [IN_USE, `In use (${shortVersion(bench.version)})`],
    ...earlierVersions(bench).map(({ version, time }) => [`version:${version}`, `${shortVersion(version)}, ${timeOf(time)}`]),
  ];
  const others = bench.personas.filter(({ id, version }) => version && id !== bench.id);
  return { own: own.filter(Boolean), others: others.map(({ id, name }) => [`persona:${id}`, `${name} (${id})`]) };
}

export class Pickers {
  #bench;
  #menus;
  #chosen = [];
  #offered;
  #persona;

  /** The menus are `NAME-first` and `NAME-second`. */
  constructor(bench, name, onChoice = () => {}) {
    this.#bench = bench;
    this.#menus = [byId(`${name}-first`), byId(`${name}-second`)];
    this.#menus.forEach((menu, at) =>
      menu.addEventListener("change", () => {
        this.#chosen[at] = menu.value;
        onChoice();
      }),
    );
    bench.onChange(() => this.#offer());
  }

  /** As the server takes them. */
  get pair() {
    const [first, second] = this.#menus.map(({ value }) => this.#pick(value));
    return { first, second };
  }

  /** Back to the newest against the one before it. */
  reset() {
    this.#chosen = [];
    this.#offered = null;
    this.#offer();
  }

  #pick(value) {
    const { id, source, version } = this.#bench;
    const [kind, name] = value.split(":");
    if (kind === DRAFT) return { id, source };
    return kind === "persona" ? { id: name } : { id, version: name ?? version };
  }

  #offer() {
    const { id } = this.#bench;
    const { own, others } = options(this.#bench);
    const offered = JSON.stringify([id, own, others]);
    if (offered === this.#offered) return;
    if (id !== this.#persona) this.#chosen = [];
    [this.#offered, this.#persona] = [offered, id];
    const values = [...own, ...others].map(([value]) => value);
    const usual = [values[1] ?? values[0], values[0]];
    const group = (label, items) => element("optgroup", { label }, ...items.map(([value, text]) => element("option", { value }, text)));
    this.#menus.forEach((menu, at) => {
      menu.replaceChildren(group(id, own), group("Other personas", others));
      menu.value = values.includes(this.#chosen[at]) ? this.#chosen[at] : usual[at];
    });
  }
}
