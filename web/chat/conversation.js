// The open conversation: what the server has stored, merged with what is still on its way. No I/O.
const CARD_DRIFT_LIMIT = 12;

const keyOf = (message) => message.client_id ?? `stored-${message.id}`;

export class Conversation {
  messages = [];
  /** Counts live changes, so that a history fetched before one of them can be told to be stale. */
  revision = 0;
  offRecord = false;
  persona = null;
  #resources = null;
  #notices = new Map();
  #offers = new Map();

  /** A null id is a conversation that has not begun. */
  constructor(id) {
    this.id = id;
    this.loaded = id === null;
  }

  find(clientId) {
    return this.messages.find((message) => message.role === "user" && message.client_id === clientId);
  }

  load({ messages, resources, off_record, persona }) {
    this.persona = persona;
    this.offRecord = off_record;
    this.messages = messages;
    this.loaded = true;
    const lastSaid = messages.findLast((message) => message.role === "user");
    if (resources?.length) this.#resources = { after: lastSaid && keyOf(lastSaid), ...this.#resources, items: resources };
  }

  record(turn, state) {
    if (!this.find(turn.id)) this.messages.push({ role: "user", client_id: turn.id, text: turn.text });
    const message = this.find(turn.id);
    if (message.state !== "answered") message.state = state;
    this.revision += 1;
  }

  answer(turn, { text, prepared, stopped, turn: turnId }) {
    if (this.find(turn.id)?.state === "answered") return;
    this.record(turn, "answered");
    if (text) this.messages.push({ role: "assistant", text, prepared, stopped, turn: turnId });
  }

  /** There is one card. It stays put, unless the talk has moved so far on that it is out of reach. */
  offerResources(turn, items) {
    const index = this.messages.findIndex((message) => keyOf(message) === this.#resources?.after);
    const staysPut = this.#resources && this.messages.length - index <= CARD_DRIFT_LIMIT;
    this.#resources = { after: staysPut ? this.#resources.after : turn.id, items };
  }

  addNotice({ id, code, text }) {
    this.#notices.set(`${id}:${code}`, { after: id, text });
  }

  offerForgetting({ id, items }) {
    this.#offers.set(id, items);
  }

  /** Everything that the transcript shows, in order, each with a key that outlasts a refresh. */
  entries(turns) {
    const unstored = turns.filter((turn) => !this.find(turn.id));
    const messages = [...this.messages, ...unstored.map(({ id, text }) => ({ role: "user", client_id: id, text }))];

    const entries = messages.flatMap((message, index) => {
      if (message.role === "user") return [this.#said(message, turns), ...this.#asidesAfter(keyOf(message))];
      // A live reply has no message id yet, and an imported one has no turn.
      const reply = { ...message, kind: "reply", key: `reply:${message.turn ?? message.id}` };
      return [reply, ...this.#offerFor(messages[index - 1]?.client_id)];
    });
    if (this.#resources && !entries.some(({ kind }) => kind === "resources")) entries.push(this.#card());
    return entries;
  }

  #said(message, turns) {
    const turn = turns.find(({ id }) => id === message.client_id);
    const failedEarlier = message.state === "failed" ? { code: "unanswered" } : null;
    return {
      kind: "said",
      key: `said:${keyOf(message)}`,
      clientId: message.client_id,
      text: message.text,
      stored: turn?.stored ?? true,
      unsent: Boolean(turn && !turn.stored && !turn.inFlight),
      error: turn ? turn.error : failedEarlier,
    };
  }

  #asidesAfter(key) {
    const notices = [...this.#notices]
      .filter(([, notice]) => notice.after === key)
      .map(([name, { text }]) => ({ kind: "notice", key: `notice:${name}`, text }));
    return this.#resources?.after === key ? [...notices, this.#card()] : notices;
  }

  #offerFor(clientId) {
    const items = this.#offers.get(clientId);
    return items ? [{ kind: "offer", key: `offer:${clientId}`, items }] : [];
  }

  #card() {
    const { items } = this.#resources;
    return { kind: "resources", key: `resources:${JSON.stringify(items)}`, items };
  }
}
