// A developer's unpublished edits. They are kept outside the chat page's storage, which a logout empties.
export class Drafts {
  #prefix;
  // What the browser refused to store. Null is a draft that is gone.
  #unstored = new Map();

  constructor(developer, onChangeElsewhere) {
    this.#prefix = `companion-studio/${encodeURIComponent(developer)}/`;
    addEventListener("storage", ({ key }) => key?.startsWith(this.#prefix) && onChangeElsewhere());
    addEventListener("beforeunload", (event) => this.#atRisk.length && event.preventDefault());
  }

  get ids() {
    const stored = this.#try(() => Object.keys(localStorage)) ?? [];
    const mine = stored.filter((key) => key.startsWith(this.#prefix)).map((key) => key.slice(this.#prefix.length));
    return [...new Set([...mine, ...this.#atRisk])].filter((id) => this.get(id));
  }

  /** `{source, base}`, where `base` is the version that the edit began from. */
  get(id) {
    if (this.#unstored.has(id)) return this.#unstored.get(id);
    return this.#try(() => JSON.parse(localStorage.getItem(this.#prefix + id)));
  }

  set(id, draft) {
    this.#unstored.set(id, draft);
    this.#try(() => {
      if (draft) localStorage.setItem(this.#prefix + id, JSON.stringify(draft));
      else localStorage.removeItem(this.#prefix + id);
      this.#unstored.delete(id);
    });
  }

  survivesReload(id) {
    return !this.#unstored.has(id);
  }

  get #atRisk() {
    return [...this.#unstored.keys()].filter((id) => this.#unstored.get(id));
  }

  #try(action) {
    try {
      return action();
    } catch {
      return null;
    }
  }
}
