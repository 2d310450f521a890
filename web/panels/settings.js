import { currentPerson, erasePerson, leave, updatePerson } from "../account/session.js";
import { api } from "../common/api.js";
import { confirmed, openPanel } from "../common/dialogs.js";
import { byId } from "../common/dom.js";
import { explain, phrase } from "../common/language.js";
import { saveUnsavedPlan } from "./safety-plan.js";

const minor = byId("settings-minor");
const problem = byId("settings-problem");

const reportingFailure = (action) => async () => {
  problem.textContent = "";
  try {
    await action();
  } catch (error) {
    problem.textContent = explain(error);
    minor.checked = currentPerson().minor;
  }
};

async function logOut() {
  await saveUnsavedPlan();
  await api.post("/logout");
  leave();
}

async function erase() {
  if (await confirmed("account")) await erasePerson();
}

function open() {
  byId("settings-name").textContent = phrase("settings.name", { name: currentPerson().name });
  minor.checked = currentPerson().minor;
  problem.textContent = "";
  openPanel(byId("settings"));
}

export function startSettings() {
  byId("open-settings").addEventListener("click", open);
  minor.addEventListener("change", reportingFailure(() => updatePerson({ minor: minor.checked })));
  byId("log-out").addEventListener("click", reportingFailure(logOut));
  byId("erase").addEventListener("click", reportingFailure(erase));
}
