// Lets the server's own model read what is being typed, so that it has less to read once the message is sent.
import { readsDrafts } from "./readiness.js";

const EVERY_MS = 400;
// The word in hand would only have to be read again. Chinese has no spaces to tell by.
const UNFINISHED_WORD = /[\p{Script=Latin}\p{Script=Cyrillic}\p{N}'’]{1,40}$/u;

export class ReadAhead {
  #socket;
  #timer = null;
  #next = null;
  #sent = null;

  constructor(socket) {
    this.#socket = socket;
  }

  typed(draft, conversation, persona) {
    const text = draft.replace(UNFINISHED_WORD, "").trim();
    this.#next = { type: "draft", text, conversation, ...(conversation === null && { persona }) };
    this.#timer ??= setTimeout(() => this.#send(), EVERY_MS);
  }

  /** The message has gone, and a draft of it would arrive too late. */
  cancel() {
    clearTimeout(this.#timer);
    this.#timer = this.#sent = null;
  }

  #send() {
    this.#timer = null;
    const frame = JSON.stringify(this.#next);
    if (readsDrafts() && frame !== this.#sent && this.#socket.send(this.#next)) this.#sent = frame;
  }
}
