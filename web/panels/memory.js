// The memory drawer: see, search, add, correct, forget and pause.
import { currentPerson, updatePerson } from "../account/session.js";
import { api } from "../common/api.js";
import { openPanel } from "../common/dialogs.js";
import { byId } from "../common/dom.js";
import { explain, phrase } from "../common/language.js";
import { checkWords, MemoryList } from "./memory-list.js";
import { showProgress } from "./memory-progress.js";
import { startTransfer } from "./transfer.js";

const SEARCH_RESULTS = 20;
const SEARCH_PAUSE_MS = 300;
const POLL_MS = 2000;
const drawer = byId("memory");
const query = byId("memory-query");
const newFact = byId("memory-new");
const more = byId("memory-more");
const paused = byId("memory-paused");
const note = byId("memory-note");

const tell = (text) => (note.textContent = text);
const listeners = { tell, corrected, forgot };
const [currentFacts, pastFacts, messages, matches] = ["facts", "past", "messages", "matches"].map(
  (name) => new MemoryList(byId(`memory-${name}`), listeners),
);

let chat;
let facts = [];
let said = [];
let pollTimer;
let searchTimer;

/** Wrap a load so that its answer is shown only if it is the latest, and the drawer is still open. */
function latestOnly(ask, show) {
  let latest = 0;
  return async (...given) => {
    const request = ++latest;
    const isWanted = () => request === latest && drawer.open;
    try {
      const answer = await ask(...given);
      if (isWanted()) show(answer, ...given);
    } catch (error) {
      if (isWanted()) tell(explain(error));
    }
  };
}

const loadFacts = latestOnly(() => api.get("/memory"), showFacts);
const loadMessages = latestOnly((before) => api.get("/memory/messages", { before }), showMessages);
const loadMatches = latestOnly((q) => (q ? api.get("/memory/search", { q, k: SEARCH_RESULTS }) : null), showMatches);

function showFacts(overview) {
  facts = overview.facts.map((fact) => ({ ...fact, kind: "fact" }));
  currentFacts.show(facts.filter(({ status }) => status === "current"));
  pastFacts.show(facts.filter(({ status }) => status !== "current"));
  byId("memory-past-fold").hidden = facts.every(({ status }) => status === "current");
  showProgress(overview);
}

/** The progress is on show exactly while work is pending. A failed poll leaves it so, and is tried again. */
async function followFacts() {
  await loadFacts();
  clearTimeout(pollTimer);
  if (drawer.open && !byId("memory-progress").hidden) pollTimer = setTimeout(followFacts, POLL_MS);
}

function showMessages(page, before) {
  said = before ? [...said, ...page.results] : page.results;
  messages.show(said);
  if (before) messages.focus(page.results[0]);
  more.hidden = !page.more;
}

function showMatches(answer) {
  const theirOwn = answer?.results.filter(({ role }) => role !== "assistant") ?? [];
  // A search result lacks the fact's sources, and whether it still holds.
  matches.show(theirOwn.map((result) => facts.find(({ id }) => id === result.id) ?? result));
  byId("memory-found").hidden = !answer;
  byId("memory-kept").hidden = Boolean(answer);
}

function search() {
  clearTimeout(searchTimer);
  return loadMatches(query.value.trim());
}

async function reloadFacts() {
  await followFacts();
  await search();
}

function corrected(memory) {
  said = said.map((each) => (each.id === memory.id ? memory : each));
  messages.show(said);
  chat.corrected(memory.id);
  return reloadFacts();
}

function forgot(memory) {
  chat.forgot(memory.id);
  // The messages that a fact came from leave memory with it.
  if (memory.kind === "fact") return Promise.all([reloadFacts(), loadMessages()]);
  said = said.filter(({ id }) => id !== memory.id);
  messages.show(said);
  return reloadFacts();
}

async function add(event) {
  event.preventDefault();
  const text = newFact.value.trim();
  // Emptied at once, so that a second Enter cannot add it twice.
  newFact.value = "";
  try {
    await api.post("/memory", { text: checkWords("fact", text) });
  } catch (error) {
    newFact.value ||= text;
    tell(explain(error));
    return;
  }
  await followFacts();
  tell(phrase("memory.added"));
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
  for (const list of [currentFacts, pastFacts, messages]) list.clear();
  showMatches(null);
  showProgress({ pending: 0 });
  tell("");
  openPanel(drawer);
  followFacts();
  loadMessages();
}

function imported() {
  chat.refresh();
  if (!drawer.open) return;
  reloadFacts();
  loadMessages();
}

export function startMemory(openChat) {
  chat = openChat;
  startTransfer(imported);
  byId("open-memory").addEventListener("click", open);
  drawer.addEventListener("close", () => clearTimeout(pollTimer));
  paused.addEventListener("change", setPaused);
  newFact.form.addEventListener("submit", add);
  more.addEventListener("click", () => loadMessages(said.at(-1)?.id));
  query.addEventListener("input", () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(search, SEARCH_PAUSE_MS);
  });
  query.form.addEventListener("submit", (event) => {
    event.preventDefault();
    search();
  });
}
