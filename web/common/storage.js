// Browser storage can be blocked or full. The page then works on, and only forgets at a reload.
const PREFIX = "companion.";

class Shelf {
  #area;
  #sealed = false;

  constructor(area) {
    this.#area = area;
  }

  get(name) {
    return this.#use((storage) => JSON.parse(storage.getItem(PREFIX + name)));
  }

  /** Null removes the entry. */
  set(name, value) {
    if (this.#sealed) return;
    this.#use((storage) =>
      value === null ? storage.removeItem(PREFIX + name) : storage.setItem(PREFIX + name, JSON.stringify(value)),
    );
  }

  clear({ except = [] } = {}) {
    const names = this.#use(Object.keys) ?? [];
    for (const key of names.filter((name) => name.startsWith(PREFIX))) {
      const name = key.slice(PREFIX.length);
      if (!except.includes(name)) this.set(name, null);
    }
  }

  /** Refuse further writes, so that a late callback cannot put words back after a logout. */
  seal() {
    this.#sealed = true;
  }

  #use(action) {
    try {
      return action(window[this.#area]);
    } catch {
      return null;
    }
  }
}

/** A person's words. They go when the tab closes or the person logs out. */
export const tabStorage = new Shelf("sessionStorage");
/** Preferences and public crisis lines. Never a person's words. */
export const deviceStorage = new Shelf("localStorage");
