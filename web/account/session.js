// Who is logged in. The cookie is HttpOnly, so the page never holds a token.
import { api, onUnauthorized } from "../common/api.js";
import { byId } from "../common/dom.js";
import { deviceStorage, tabStorage } from "../common/storage.js";

const NEVER = new Promise(() => {});
let person = null;
let erasing = false;
const listeners = [];

export const currentPerson = () => person;
export const onPersonChange = (listener) => listeners.push(listener);

function remember(profile) {
  person = profile;
  byId("paused-note").hidden = !person.memory_paused;
  for (const listener of listeners) listener();
}

export async function loadPerson() {
  remember(await api.get("/me"));
  // Another tab may have logged in as someone else since these drafts were written.
  const owner = tabStorage.get("owner");
  if (owner !== null && owner !== person.name) return leave();
  tabStorage.set("owner", person.name);
  onUnauthorized(() => leave());
}

export async function updatePerson(changes) {
  const profile = await api.patch("/me", changes);
  remember({ ...person, ...changes, ...profile });
}

export async function erasePerson() {
  erasing = true;
  try {
    await api.delete("/me");
  } finally {
    erasing = false;
  }
  deviceStorage.clear({ except: ["theme", "language"] });
  leave("erased");
}

/** Reloading is the surest way to leave none of a person's words in the page. Never resolves. */
export function leave(farewell = "loggedOut") {
  // Erasing closes the socket, and a reload at that moment would cut the request short.
  if (erasing) return NEVER;
  tabStorage.clear();
  tabStorage.set("farewell", farewell);
  tabStorage.seal();
  history.replaceState(null, "", location.pathname);
  location.reload();
  return NEVER;
}

/** Why the last page was left, if it was. It is told once. */
export function takeFarewell() {
  const farewell = tabStorage.get("farewell");
  tabStorage.set("farewell", null);
  return farewell;
}
