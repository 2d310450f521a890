const LOGGED_OUT = 4401;
const FIRST_DELAY_MS = 500;
const LONGEST_DELAY_MS = 15_000;
const STEADY_AFTER_MS = 5000;
const SILENCE_LIMIT_MS = 20_000;

/** The chat socket. It reconnects by itself, and knows nothing of what the frames mean. */
export class ChatSocket {
  #listeners;
  #socket = null;
  #delay = FIRST_DELAY_MS;
  #openedAt = Infinity;
  #retryTimer;
  #silenceTimer = null;

  /** @param listeners {{opened, received, dropped, loggedOut}} */
  constructor(listeners) {
    this.#listeners = listeners;
  }

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  /** Connect now, unless already connected or on the way. */
  connect() {
    if (this.#socket) return;
    clearTimeout(this.#retryTimer);
    const scheme = location.protocol === "https:" ? "wss" : "ws";
    const socket = (this.#socket = new WebSocket(`${scheme}://${location.host}/ws/chat`));
    socket.onopen = () => {
      this.#openedAt = Date.now();
      this.#listeners.opened();
    };
    socket.onmessage = ({ data }) => {
      this.#stopListeningForSilence();
      this.#listeners.received(JSON.parse(data));
    };
    socket.onclose = ({ code }) => (code === LOGGED_OUT ? this.#listeners.loggedOut() : this.#reconnectLater());
  }

  /** Whether the frame could be handed to the network. */
  send(frame) {
    if (!this.isOpen) return false;
    this.#socket.send(JSON.stringify(frame));
    // A phone that changed network can hold a dead socket open for minutes. A live one acknowledges.
    if (frame.type === "message") this.#silenceTimer ??= setTimeout(() => this.#reconnectLater(), SILENCE_LIMIT_MS);
    return true;
  }

  #stopListeningForSilence() {
    clearTimeout(this.#silenceTimer);
    this.#silenceTimer = null;
  }

  #reconnectLater() {
    this.#stopListeningForSilence();
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;

    // Only a connection that lasted resets the backoff, or a server that accepts and hangs up is hammered.
    if (Date.now() - this.#openedAt > STEADY_AFTER_MS) this.#delay = FIRST_DELAY_MS;
    this.#openedAt = Infinity;
    this.#retryTimer = setTimeout(() => this.connect(), this.#delay * (0.5 + Math.random() / 2));
    this.#delay = Math.min(this.#delay * 2, LONGEST_DELAY_MS);
    this.#listeners.dropped();
  }
}
