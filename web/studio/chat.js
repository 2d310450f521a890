// One message to two versions. The server holds the chat, and this follows it sentence by sentence.
import { api } from "../common/api.js";
import { arrange, byId, element } from "../common/dom.js";
import { announce } from "../review/page.js";
import { complain, on, pause, RETRY_MS } from "./page.js";
import { Pickers } from "./pickers.js";
import { replyCard } from "./reply.js";

const SIDES = ["A", "B"];
const NEAR_THE_END_PX = 120;

export class TestChat {
  #pickers;
  #view = { revision: 0, answering: false, exchanges: [] };
  // Goes up when the developer changes the chat, so that an answer that was already on its way is ignored.
  #epoch = 0;
  #rows = [];

  constructor(bench) {
    this.#pickers = new Pickers(bench, "chat");
    on(byId("composer"), "submit", () => this.#send());
    on(byId("reset"), "click", () => this.#reset());
    byId("message").addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      byId("composer").requestSubmit();
    });
  }

  async show() {
    const epoch = this.#epoch;
    const view = await api.get("/studio/chat");
    if (epoch === this.#epoch) this.#follow(view);
  }

  async #send() {
    const field = byId("message");
    const text = field.value;
    const view = await api.post("/studio/chat", { text, ...this.#pickers.pair });
    if (field.value.startsWith(text)) field.value = field.value.slice(text.length);
    const hadExpired = view.exchanges.length <= this.#view.exchanges.length;
    announce(hadExpired ? "The earlier test chat had ended, so this is a new one." : "");
    this.#follow(view);
    byId("composer").scrollIntoView({ block: "nearest" });
  }

  async #reset() {
    this.#epoch++;
    this.#follow(await api.delete("/studio/chat"));
    announce("The test chat is reset.");
  }

  async #follow(first) {
    const epoch = ++this.#epoch;
    this.#render(first);
    while (this.#view.answering) {
      const view = await api.get("/studio/chat", { after: this.#view.revision }).catch(complain);
      if (!view) await pause(RETRY_MS);
      if (epoch !== this.#epoch) return;
      if (view) this.#render(view);
      if (!this.#view.answering) announce(this.#ending());
    }
  }

  #ending() {
    const replies = this.#view.exchanges.at(-1)?.replies;
    if (!replies) return "The test chat ended before its replies.";
    return replies.some(({ problem }) => problem) ? "A reply failed." : "Both have replied.";
  }

  /** Only a reply that has changed is drawn again, so the others keep their focus and stay unfolded. */
  #render(view) {
    const wasAtTheEnd = document.documentElement.scrollHeight - scrollY - innerHeight < NEAR_THE_END_PX;
    this.#view = view;
    this.#rows = view.exchanges.map(({ message, replies }, at) => {
      const row = this.#rows[at]?.message === message ? this.#rows[at] : this.#newRow(message);
      row.cards = replies.map((reply, side) => {
        const drawn = JSON.stringify(reply);
        return row.cards[side]?.drawn === drawn ? row.cards[side] : { drawn, node: replyCard(SIDES[side], reply) };
      });
      arrange(row.pair, row.cards.map(({ node }) => node));
      return row;
    });
    arrange(byId("exchanges"), this.#rows.map(({ node }) => node));
    if (wasAtTheEnd && this.#rows.length) byId("composer").scrollIntoView({ block: "nearest" });
  }

  #newRow(message) {
    const said = element("p", { class: "from-person words", dir: "auto" }, element("span", { class: "unseen" }, "You: "), message);
    const pair = element("div", { class: "pair" });
    return { message, pair, cards: [], node: element("div", { class: "pane" }, said, pair) };
  }
}
