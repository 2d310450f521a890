// The person's own safety plan. Each keystroke is kept in the tab until the server has it.
import { currentPerson } from "../account/session.js";
import { api } from "../common/api.js";
import { openPanel } from "../common/dialogs.js";
import { byId, element, setText } from "../common/dom.js";
import { phrase, phrased } from "../common/language.js";
import { tabStorage } from "../common/storage.js";
import { knownLines, lineItems, onLinesChange } from "./crisis-lines.js";

const STEPS = ["warning_signs", "coping", "distractions", "people", "professionals", "safe_surroundings", "reasons"];
const STEP_LIMIT = 4000;
const AUTOSAVE_MS = 1200;
export const GUEST_PLAN = "plan.guest";

const dialog = byId("plan");
const question = byId("guest-plan");
const joined = (...texts) => texts.filter(Boolean).join("\n");
const fieldOf = (step) => byId(`plan-${step}`);
const note = (key) => setText(byId("plan-note"), key ? phrase(key) : "");

// Null until the stored plan has been seen. Words typed before that are added to it, and never replace it.
let stored = null;
let additions = {};
let edits = {};
// Written while logged out, perhaps by someone else. It joins an account's plan only if its owner says so.
let guestWords = tabStorage.get(GUEST_PLAN) ?? {};
let autosaveTimer;
let lastSync = Promise.resolve();

const textOf = (step) => (currentPerson() ? (edits[step] ?? additions[step] ?? stored?.[step]) : guestWords[step]) ?? "";
const hasGuestWords = () => Object.values(guestWords).some((text) => text.trim());
const hasUnsavedWords = () => Object.keys({ ...edits, ...additions }).length > 0;

function keepInTab() {
  tabStorage.set(GUEST_PLAN, hasGuestWords() ? guestWords : null);
  if (currentPerson()) tabStorage.set("plan.unsaved", hasUnsavedWords() ? { edits, additions } : null);
}

function mergeAdditions() {
  for (const [step, text] of Object.entries(additions)) {
    edits[step] = joined(edits[step] ?? stored[step], text);
  }
  additions = {};
}

async function exchangeWithServer() {
  // Read first, so that steps written in another tab are not overwritten.
  stored = await api.get("/safety-plan");
  mergeAdditions();
  keepInTab();
  renderFields();
  if (!hasUnsavedWords()) return;

  const plan = Object.fromEntries(STEPS.map((step) => [step, textOf(step)]));
  await api.put("/safety-plan", plan);
  stored = plan;
  for (const step of STEPS) if (edits[step] === plan[step]) delete edits[step];
  keepInTab();
  if (!hasUnsavedWords()) note("plan.saved");
}

/** Load the plan and save any changes, one exchange at a time. Resolves to whether that worked. */
function sync() {
  clearTimeout(autosaveTimer);
  if (!currentPerson()) return Promise.resolve(false);
  lastSync = lastSync.then(exchangeWithServer).then(
    () => true,
    () => {
      if (STEPS.some((step) => textOf(step).length > STEP_LIMIT)) note("plan.tooLong");
      else if (hasUnsavedWords()) note("plan.unsaved");
      else if (!stored) note("plan.unloaded");
      return false;
    },
  );
  return lastSync;
}

export async function saveUnsavedPlan() {
  if (hasUnsavedWords()) await sync();
}

function typed(step) {
  const text = fieldOf(step).value;
  if (currentPerson()) (stored || step in edits ? edits : additions)[step] = text;
  else guestWords[step] = text;
  keepInTab();
  renderSheet();
  if (text.length >= STEP_LIMIT) note("plan.full");
  else note(currentPerson() ? null : "plan.guest");
  clearTimeout(autosaveTimer);
  autosaveTimer = setTimeout(sync, AUTOSAVE_MS);
}

function buildField(step) {
  const id = `plan-${step}`;
  return element(
    "div",
    { class: "field" },
    phrased("label", `plan.${step}`, { for: id }),
    phrased("p", `plan.${step}.hint`, { id: `${id}-hint`, class: "hint" }),
    element("textarea", { id, rows: 3, dir: "auto", maxlength: STEP_LIMIT, "aria-describedby": `${id}-hint`, oninput: () => typed(step) }),
  );
}

function renderFields() {
  for (const step of STEPS) if (fieldOf(step).value !== textOf(step)) fieldOf(step).value = textOf(step);
  renderSheet();
}

/** A textarea prints only what fits in its box, so paper gets a plain copy. */
function renderSheet() {
  const section = (title, body) => element("section", {}, phrased("h2", title), body);
  byId("plan-sheet").replaceChildren(
    phrased("h1", "plan.title"),
    ...STEPS.map((step) => section(`plan.${step}`, element("p", { class: "words", dir: "auto" }, textOf(step)))),
    section("plan.lines", element("ul", { class: "lines" }, ...lineItems(knownLines().items))),
  );
}

function renderLines() {
  byId("plan-lines").replaceChildren(...lineItems(knownLines().items));
  if (dialog.open) renderSheet();
}

function open() {
  note(currentPerson() ? null : "plan.guest");
  renderLines();
  renderFields();
  openPanel(dialog);
  sync();
  askAboutGuestWords();
}

function askAboutGuestWords() {
  if (!currentPerson() || !hasGuestWords()) return;
  question.returnValue = "";
  question.showModal();
}

/** Esc decides nothing: the words stay in the tab, and the question comes back with the plan. */
function settleGuestWords() {
  if (!question.returnValue) return;
  if (question.returnValue === "add") {
    for (const [step, text] of Object.entries(guestWords)) additions[step] = joined(additions[step], text);
  }
  guestWords = {};
  keepInTab();
  sync();
}

/** Once logged in, save what was left unsaved before a reload, and ask about what a guest wrote. */
export function adoptPlan() {
  const unsaved = tabStorage.get("plan.unsaved");
  edits = { ...unsaved?.edits };
  additions = { ...unsaved?.additions, ...additions };
  keepInTab();
  // Load it now: the plan matters most at a moment when the server may be out of reach.
  sync();
  askAboutGuestWords();
}

export function startSafetyPlan() {
  byId("plan-fields").append(...STEPS.map(buildField));
  document.addEventListener("click", ({ target }) => target.closest("[data-opens-plan]") && open());
  byId("plan-print").addEventListener("click", () => print());
  byId("plan-save").addEventListener("click", async () => (await sync()) && note("plan.saved"));
  dialog.addEventListener("close", () => {
    byId("plan-sheet").replaceChildren();
    saveUnsavedPlan();
  });
  question.addEventListener("close", settleGuestWords);
  addEventListener("online", saveUnsavedPlan);
  // Closing the tab would take the only copy with it.
  addEventListener("beforeunload", (event) => currentPerson() && tabStorage.get("plan.unsaved") && event.preventDefault());
  onLinesChange(renderLines);
}
