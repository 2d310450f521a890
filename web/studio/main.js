// The studio, from logging in to its four views.
import { api, onUnauthorized } from "../common/api.js";
import { startDialogs } from "../common/dialogs.js";
import { byId } from "../common/dom.js";
import { translatePage } from "../common/language.js";
import { address, announce, setAddress } from "../review/page.js";
import { TestChat } from "./chat.js";
import { Comparisons } from "./comparisons.js";
import { Editor } from "./editor.js";
import { whoIsHere } from "./entry.js";
import { startLibrary } from "./library.js";
import { complain, on } from "./page.js";
import { startPublishing } from "./publishing.js";
import { Versions } from "./versions.js";
import { Workbench } from "./workbench.js";

async function startStudio(developer) {
  const bench = new Workbench(developer);
  const views = { edit: new Editor(bench), versions: new Versions(bench), chat: new TestChat(bench), compare: new Comparisons(bench) };
  const tabs = [...byId("views").children];
  const show = () => {
    const current = tabs.find(({ value }) => value === address().get("view")) ?? tabs[0];
    for (const tab of tabs) {
      tab.setAttribute("aria-current", tab === current);
      byId(`${tab.value}-view`).hidden = tab !== current;
    }
    views[current.value].show?.().catch(complain);
  };
  const go = (view, focused) => {
    setAddress({ view }, { push: true });
    announce("");
    show();
    if (focused) byId(focused).focus();
  };
  startLibrary(bench, () => go("edit", "source"));
  startPublishing(bench, () => {
    views.versions.chooseDraftAgainstPublished();
    go("versions", "diff-title");
  });
  for (const tab of tabs) tab.addEventListener("click", () => go(tab.value));

  const followAddress = () => bench.open(address().get("persona")).then(show);
  await followAddress();
  for (const part of document.querySelectorAll("[data-for-developers]")) part.hidden = false;
  addEventListener("hashchange", () => followAddress().catch(complain));
  // The file may have been edited in another window.
  addEventListener("focus", () => bench.refresh().catch(complain));
}

async function start() {
  const { name, role } = await whoIsHere();
  onUnauthorized(() => location.reload());
  on(byId("log-out"), "click", () => api.post("/logout").then(() => location.reload()));
  byId("log-out").hidden = false;
  if (["developer", "admin"].includes(role)) return startStudio(name);
  byId("refusal-text").textContent = `You are logged in as ${name}, with the role “${role}”, which cannot change personas. Log out to use a developer’s account.`;
  byId("refusal").hidden = false;
}

// The studio is in English, whatever language the chat page is in.
document.documentElement.lang = "en";
startDialogs();
translatePage();
start().catch(complain);
