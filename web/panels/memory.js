// The memory drawer: see, search, correct, forget and pause.
import { currentPerson, updatePerson } from "../account/session.js";
import { isTooLong } from "../chat/composer.js";
import { api, ApiError } from "../common/api.js";
import { shortDate } from "../common/dates.js";
import { confirmed, openPanel } from "../common/dialogs.js";
import { byId, element } from "../common/dom.js";
import { button, explain, phrase, phrased } from "../common/language.js";

const SEARCH_RESULTS = 20;
const SEARCH_PAUSE_MS = 300;
const list = byId("memories");
const query = byId("memory-query");
const more = byId("memory-more");
const paused = byId("memory-paused");
const note = byId("memory-note");

let chat;
let oldestShown = null;
let latestRequest = 0;
let searchTimer;

const pathOf = (memory) => `/messages/${encodeURIComponent(memory.id)}`;
const tell = (text) => (note.textContent = text);

async function load({ before = null } = {}) {
  clearTimeout(searchTimer);
  const request = ++latestRequest;
  const q = query.value.trim();
  try {
    const page = await (q ? api.get("/memory/search", { q, k: SEARCH_RESULTS }) : api.get("/memory/messages", { before }));
    if (request !== latestRequest) return;
    const items = page.results.filter(({ role, kind }) => role !== "assistant" && kind === "message").map(buildItem);
    if (before === null) list.replaceChildren();
    list.append(...items);
    if (before !== null) items[0]?.querySelector("button").focus();
    oldestShown = page.results.at(-1)?.id ?? null;
    more.hidden = !page.more;
    tell(list.children.length ? "" : phrase(q ? "memory.noMatch" : "memory.empty"));
  } catch (error) {
    if (request === latestRequest) tell(explain(error));
  }
}

function buildItem(memory) {
  const item = element("li");
  showMemory(item, memory);
  return item;
}

function showMemory(item, memory) {
  const id = `memory-text-${memory.id}`;
  const buttons = [
    button("memory.correct", () => showEditor(item, memory), "link"),
    button("memory.forget", () => forget(item, memory), "link"),
  ];
  for (const each of buttons) each.setAttribute("aria-describedby", id);
  item.replaceChildren(
    element("p", { id, class: "words", dir: "auto" }, memory.text),
    element("div", { class: "actions" }, element("time", { class: "hint" }, shortDate(memory.created_at)), ...buttons),
  );
}

function showEditor(item, memory) {
  const id = `memory-edit-${memory.id}`;
  const field = element("textarea", { id, rows: 3, dir: "auto" }, memory.text);
  const problem = element("p", { class: "problem", role: "alert" });
  const finish = () => {
    showMemory(item, memory);
    item.querySelector("button").focus();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    correct(memory, field.value.trim()).then(finish, (error) => (problem.textContent = explain(error)));
  };
  item.replaceChildren(
    element(
      "form",
      { class: "stack", onsubmit },
      element("div", { class: "field" }, phrased("label", "memory.correction", { for: id }), field),
      problem,
      element("div", { class: "actions" }, phrased("button", "action.save", { class: "button primary" }), button("action.cancel", finish)),
    ),
  );
  field.focus();
}

async function correct(memory, text) {
  if (!text) throw new ApiError(0, { code: "empty_message" });
  if (isTooLong(text)) throw new ApiError(0, { code: "message_too_long" });
  await api.patch(pathOf(memory), { text });
  memory.text = text;
  tell(phrase("memory.corrected"));
  chat.refresh();
}

async function forget(item, memory) {
  if (!(await confirmed("memory", memory.text))) return;
  try {
    await api.delete(pathOf(memory));
  } catch (error) {
    if (error.status !== 404) {
      tell(explain(error));
      note.focus();
      return;
    }
  }
  const neighbour = item.nextElementSibling ?? item.previousElementSibling;
  item.remove();
  tell(phrase("memory.forgotten"));
  (neighbour?.querySelector("button") ?? note).focus();
  chat.forgot(memory.id);
}

async function setPaused() {
  try {
    await updatePerson({ memory_paused: paused.checked });
  } catch (error) {
    paused.checked = currentPerson().memory_paused;
    tell(explain(error));
  }
}

function open() {
  paused.checked = currentPerson().memory_paused;
  query.value = "";
  more.hidden = true;
  list.replaceChildren();
  tell("");
  openPanel(byId("memory"));
  load();
}

export function startMemory(openChat) {
  chat = openChat;
  byId("open-memory").addEventListener("click", open);
  paused.addEventListener("change", setPaused);
  more.addEventListener("click", () => load({ before: oldestShown }));
  query.addEventListener("input", () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(load, SEARCH_PAUSE_MS);
  });
  query.form.addEventListener("submit", (event) => {
    event.preventDefault();
    load();
  });
}
