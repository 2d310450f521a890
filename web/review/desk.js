// Joins the queue, the open turn and its form, and keeps them live.
import { api } from "../common/api.js";
import { byId, isBusy, whileBusy } from "../common/dom.js";
import { explain } from "../common/language.js";
import { Autosave, itemPath } from "./autosave.js";
import { Form } from "./form.js";
import { address, announce, complain, setAddress } from "./page.js";
import { Queue } from "./queue.js";
import { scrollToReply, showHeading, showSheet } from "./sheet.js";
import { STAGES } from "./wording.js";

const PULSE_MS = 2000;
const GONE = "That turn is not in the queue. The person may have erased or withdrawn it.";
const UNREACHABLE = "Can’t reach the server. Trying again…";
const view = byId("queue-view");

export class Desk {
  form = new Form(() => this.#edited());
  #queue = new Queue(() => this.show({ takesFocus: false }));
  #autosave = new Autosave({
    saved: (saved) => this.#draftSaved(saved),
    failed: (error) => announce(`The draft is not saved yet. ${explain(error)}`),
  });
  #sheet = null;
  /** How far this operator's own rating of the open turn has got, whether or not the turn is resolved. */
  #stage = "pending";
  #undoable = [];
  #waitsForKey = false;
  /** Counts what the operator does, so that an answer fetched in the background can be told to be stale. */
  #acts = 0;
  #acting = Promise.resolve();

  constructor() {
    this.#keepLive();
  }

  get isBusy() {
    return isBusy(view);
  }

  get #turn() {
    return this.#sheet?.item.turn;
  }

  saveDraft() {
    return this.#autosave.flush();
  }

  // What the operator does

  /** Follow the address. Unlike a key, this waits for whatever is under way. */
  async show({ takesFocus = true } = {}) {
    while (this.isBusy) await this.#acting;
    return this.#act(async () => {
      await this.#queue.followAddress();
      await this.#open(address().get("turn") ?? this.#queue.upNext(), takesFocus);
    });
  }

  step(step) {
    return this.#act(async () => {
      const turn = await this.#queue.beside(this.#turn, step);
      if (!turn) return announce(step > 0 ? "This is the last turn." : "This is the first turn.");
      await this.#open(turn);
      announce(`Turn ${this.#queue.positionOf(this.#turn)}`);
    });
  }

  submit() {
    return this.#actOnTurn(async () => {
      if (await this.#submitted()) await this.#advance("Saved");
    });
  }

  reveal() {
    return this.#actOnTurn(async () => {
      if (!(await this.#submitted())) return;
      this.#queue.markHandled(this.#turn);
      await this.#queue.refresh();
      await this.#open(this.#turn);
      announce(`Saved, ${this.#queue.progress}. The verdicts are under each point.`);
    });
  }

  skip() {
    return this.#actOnTurn(async () => {
      if (this.#sheet.item.stage === "done") return announce("This turn is already done.");
      await this.#moveTo("skipped");
      await this.#advance("Skipped");
    });
  }

  resolve() {
    return this.#actOnTurn(async () => {
      const [turn, stage, wasResolved] = [this.#turn, this.#stage, this.#sheet.item.resolved];
      const submits = !wasResolved && this.form.hasScores && stage !== "done";
      if (submits) await this.#autosave.write(turn, this.#rating("done"));
      await api.put(`${itemPath(turn)}/resolution`, { resolved: !wasResolved });
      this.#undoable.push({ turn, stage: submits && stage, resolved: wasResolved });
      await (wasResolved ? this.#returnTo(turn, "Reopened.") : this.#advance("Resolved"));
    });
  }

  undo() {
    return this.#act(async () => {
      const earlier = { done: "draft", skipped: this.form.isEmpty ? "pending" : "draft" }[this.#stage];
      const last = this.#undoable.pop() ?? (this.#sheet && earlier && { turn: this.#turn, stage: earlier });
      if (!last) return announce("There is nothing to undo.");
      if ("resolved" in last) await api.put(`${itemPath(last.turn)}/resolution`, { resolved: last.resolved });
      if (last.stage) await this.#autosave.write(last.turn, { stage: last.stage });
      await this.#returnTo(last.turn, "Undone.");
    });
  }

  /** One at a time, and only once the draft is safe. */
  #act(work) {
    if (this.isBusy) return this.#acting;
    this.#acts += 1;
    const attempt = async () => {
      await this.saveDraft();
      await work();
    };
    this.#acting = whileBusy(view, attempt).catch((error) => (error.status === 404 ? announce(GONE) : complain(error)));
    return this.#acting;
  }

  #actOnTurn(work) {
    return this.#act(() => this.#sheet && work());
  }

  async #submitted() {
    if (!this.form.hasScores) announce("Score at least one point first, or skip this turn.");
    else if (this.#stage !== "done") await this.#moveTo("done");
    return this.form.hasScores;
  }

  #rating(stage) {
    return { stage, ...this.form.values, edition: this.#sheet.edition };
  }

  async #moveTo(stage) {
    await this.#autosave.write(this.#turn, this.#rating(stage));
    this.#undoable.push({ turn: this.#turn, stage: this.#stage });
    this.#stage = stage;
  }

  async #advance(what) {
    this.#queue.markHandled(this.#turn);
    await this.#queue.refresh();
    await this.#open(this.#queue.upNext());
    announce(`${what}, ${this.#queue.progress}`);
  }

  async #returnTo(turn, message) {
    this.#queue.takeBack(turn);
    await this.#queue.refresh();
    await this.#open(turn);
    announce(message);
  }

  #edited() {
    const staysDone = this.#stage === "done" && this.form.hasScores;
    if (!staysDone) this.#stage = this.form.isEmpty ? "pending" : "draft";
    this.#autosave.draft(this.#turn, this.#rating(this.#stage));
  }

  #draftSaved({ item }) {
    if (item.turn !== this.#turn) return;
    const hasMoved = item.stage !== this.#sheet.item.stage;
    this.#sheet.item = item;
    // A draft changes this operator's counts, and not the queue's revision.
    if (hasMoved && !this.isBusy) this.#queue.revision = null;
    this.#drawHeading();
  }

  // The open turn

  async #fetch(turn) {
    try {
      return await api.get(itemPath(turn));
    } catch (error) {
      if (error.status !== 404) throw error;
      announce(GONE);
      this.#queue.drop(turn);
      return null;
    }
  }

  async #open(turn, takesFocus = true) {
    const sheet = turn ? await this.#fetch(turn) : null;
    // What was typed while it loaded belongs to the turn that is being left.
    await this.saveDraft();
    this.#sheet = sheet;
    this.#waitsForKey = Boolean(turn) && !sheet;
    this.#stage = sheet?.rating?.stage ?? "pending";
    this.#queue.hold(this.#turn);
    setAddress({ turn: this.#turn });
    this.form.fill(sheet?.rating);
    this.#draw();
    if (sheet) scrollToReply();
    if (!takesFocus) return;
    if (sheet) this.form.move(0);
    else byId("empty").focus();
    // On a narrow screen the focus has scrolled past the conversation.
    scrollTo(0, 0);
  }

  #draw() {
    showSheet(this.#sheet);
    for (const button of document.querySelectorAll("[data-needs-item]")) button.hidden = !this.#sheet;
    byId("empty").hidden = Boolean(this.#sheet);
    this.#drawHeading();
  }

  #drawHeading() {
    if (this.#sheet) return showHeading(this.#sheet, this.#queue.positionOf(this.#turn));
    const where = `${STAGES[this.#queue.stage]}${this.#queue.isFiltered ? ", with these filters" : ""}`;
    byId("empty").textContent = this.#queue.upNext() ? "Press → for the next turn." : `No more turns in ${where}. New ones appear here as they come.`;
  }

  // Staying live

  async #keepLive() {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, PULSE_MS));
      if (document.hidden || view.hidden || this.isBusy) continue;
      try {
        await this.#catchUp();
        if (byId("status").textContent === UNREACHABLE) announce("");
      } catch {
        announce(UNREACHABLE);
      }
    }
  }

  async #catchUp() {
    const acts = this.#acts;
    const { revision, turn_revision } = await api.get("/review/pulse", { turn: this.#turn });
    if (acts !== this.#acts) return;
    if (revision !== this.#queue.revision && (await this.#queue.refresh())) announce("A safety turn has joined the queue.");
    if (acts !== this.#acts) return;
    this.#drawHeading();
    if (!this.#sheet) return this.#queue.upNext() && !this.#waitsForKey && this.#act(() => this.#open(this.#queue.upNext(), false));
    if (turn_revision === this.#sheet.revision) return;
    const sheet = await this.#fetch(this.#turn);
    if (acts === this.#acts) await this.#changedElsewhere(sheet);
  }

  async #changedElsewhere(sheet) {
    if (!sheet) {
      this.#autosave.discard();
      // The next turn waits for a key, because one meant for this turn would rate it.
      return this.#act(() => this.#open(this.#turn));
    }
    const wasErased = sheet.edition !== this.#sheet.edition;
    this.#sheet = sheet;
    this.#draw();
    if (!wasErased) return;
    this.form.fillWords(sheet.rating);
    this.#autosave.draft(this.#turn, this.#rating(this.#stage));
    announce("The person has erased some words, so notes that may quote them were cleared.");
  }
}
