import { api } from "../common/api.js";
import { daysAgo } from "../common/dates.js";
import { confirmed } from "../common/dialogs.js";
import { byId, element, icon } from "../common/dom.js";
import { explain, language, onLanguageChange, phrase, phrased } from "../common/language.js";
import { addressOf } from "./address.js";
import { closeMenu } from "./menu.js";
import { mention } from "./status-line.js";

const container = byId("conversations");

function periodOf({ updated_at }) {
  const days = daysAgo(updated_at);
  if (days < 1) return "today";
  return days <= 7 ? "week" : "earlier";
}

export class ConversationList {
  #conversations = null;
  #current = null;
  #drawn = "";
  #latestRequest = 0;
  #deleted;

  constructor({ deleted }) {
    this.#deleted = deleted;
    onLanguageChange(() => this.#render());
  }

  async refresh() {
    const request = ++this.#latestRequest;
    // The status line already tells of a lost connection, and reconnecting refreshes the list.
    const answer = await api.get("/conversations").catch(() => null);
    if (!answer || request !== this.#latestRequest) return;
    this.#conversations = answer.conversations;
    this.#render();
  }

  markCurrent(id) {
    this.#current = id;
    this.#render();
  }

  #render() {
    if (!this.#conversations) return;
    const rows = this.#conversations.map((row) => ({ id: String(row.id), title: row.title, offRecord: row.off_record, period: periodOf(row) }));
    // Redrawing an unchanged list would swallow the click that brought the tab into focus.
    const drawing = JSON.stringify([rows, this.#current, language()]);
    if (drawing === this.#drawn) return;
    this.#drawn = drawing;

    const focused = container.contains(document.activeElement) && document.activeElement.id;
    const groups = [...new Set(rows.map((row) => row.period))].flatMap((period) => [
      phrased("p", `list.${period}`, { class: "hint" }),
      element("ul", {}, ...rows.filter((row) => row.period === period).map((row) => this.#item(row))),
    ]);
    container.replaceChildren(...(rows.length ? groups : [phrased("p", "list.empty", { class: "hint" })]));
    if (focused) (byId(focused) ?? byId("new-conversation")).focus({ preventScroll: true });
  }

  #item({ id, title, offRecord }) {
    title ||= phrase("list.untitled");
    const link = { id: `open-${id}`, href: addressOf(id), "aria-current": id === this.#current ? "page" : null, onclick: closeMenu };
    const remove = {
      id: `delete-${id}`,
      type: "button",
      class: "button quiet round",
      "aria-label": phrase("list.delete", { title }),
      onclick: () => this.#delete(id, title),
    };
    const mark = offRecord && phrased("small", "list.offRecord");
    return element("li", {}, element("a", link, title, mark), element("button", remove, icon("bin")));
  }

  async #delete(id, title) {
    if (!(await confirmed("conversation", title))) return;
    try {
      await api.delete(`/conversations/${encodeURIComponent(id)}`);
    } catch (error) {
      if (error.status !== 404) {
        closeMenu();
        mention(() => explain(error));
        return;
      }
    }
    this.#deleted(id);
    mention(() => phrase("list.deleted"));
    await this.refresh();
  }
}
