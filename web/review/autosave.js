// Writes to one operator's ratings, in order, so that a late draft cannot undo a submission.
import { api } from "../common/api.js";

const PAUSE_MS = 600;
const RETRY_MS = 5000;

export const itemPath = (turn) => `/review/items/${encodeURIComponent(turn)}`;

export class Autosave {
  #last = Promise.resolve();
  #unsaved = null;
  #timer;
  #listener;

  /** @param listener {{saved, failed}} is told how each draft fared */
  constructor(listener) {
    this.#listener = listener;
    document.addEventListener("visibilitychange", () => document.hidden && this.#saveQuietly());
    addEventListener("pagehide", () => this.#saveOnLeaving());
  }

  draft(turn, rating) {
    this.#unsaved = { turn, rating };
    this.#wait(PAUSE_MS);
  }

  discard() {
    this.#unsaved = null;
  }

  write(turn, rating) {
    const writing = this.#last.then(() => api.patch(`${itemPath(turn)}/rating`, rating));
    this.#last = writing.catch(() => {});
    return writing;
  }

  /** Rejects, and keeps the draft, if it could not be saved. */
  async flush() {
    const draft = this.#unsaved;
    if (!draft) return this.#last;
    try {
      const saved = await this.write(draft.turn, draft.rating);
      this.#listener.saved(saved);
    } catch (error) {
      // If the person erased the turn, or words that the draft may quote, it must not be kept.
      if (![404, 409].includes(error.status)) throw error;
    }
    if (this.#unsaved === draft) this.discard();
  }

  #wait(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#saveQuietly(), milliseconds);
  }

  #saveQuietly() {
    this.flush().catch((error) => {
      this.#listener.failed(error);
      this.#wait(RETRY_MS);
    });
  }

  #saveOnLeaving() {
    if (!this.#unsaved) return;
    const { turn, rating } = this.#unsaved;
    const request = { method: "PATCH", keepalive: true, headers: { "Content-Type": "application/json" }, body: JSON.stringify(rating) };
    fetch(`/api${itemPath(turn)}/rating`, request).catch(() => {});
  }
}
