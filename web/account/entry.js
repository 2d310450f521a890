// The form that signs up or logs in.
import { api, ApiError } from "../common/api.js";
import { byId } from "../common/dom.js";
import { explain, onLanguageChange, setPhrase } from "../common/language.js";
import { deviceStorage } from "../common/storage.js";

const form = byId("entry");
const submit = byId("entry-submit");
const [name, password, invitation] = ["name", "password", "invitation"].map((field) => byId(`entry-${field}`));
const FIELD_AT_FAULT = {
  name_taken: name,
  bad_name: name,
  weak_password: password,
  bad_login: password,
  invitation_needed: invitation,
};

let signingUp = true;
let byInvitation = false;
let problem = null;

function render() {
  const [mode, otherMode] = signingUp ? ["signUp", "logIn"] : ["logIn", "signUp"];
  setPhrase(byId("entry-title"), `entry.${mode}.title`);
  setPhrase(submit, `entry.${mode}.action`);
  setPhrase(byId("entry-question"), `entry.${mode}.question`);
  setPhrase(byId("entry-switch"), `entry.${otherMode}.action`);
  for (const part of form.querySelectorAll("[data-sign-up]")) part.hidden = !signingUp;
  byId("invitation-field").hidden = !(signingUp && byInvitation);
  password.autocomplete = signingUp ? "new-password" : "current-password";

  byId("entry-problem").textContent = problem ? explain(problem) : "";
  for (const field of [name, password, invitation]) {
    field.setAttribute("aria-invalid", field === FIELD_AT_FAULT[problem?.code]);
  }
}

function sendCredentials() {
  const credentials = { name: name.value.trim(), password: password.value };
  if (!signingUp) return api.post("/login", credentials);

  if (!credentials.name || [...credentials.name].length > 64) throw new ApiError(0, { code: "bad_name" });
  if ([...credentials.password].length < 8) throw new ApiError(0, { code: "weak_password" });
  return api.post("/signup", byInvitation ? { ...credentials, invitation: invitation.value.trim() } : credentials);
}

async function tryToEnter() {
  if (submit.getAttribute("aria-disabled") === "true") return false;
  submit.setAttribute("aria-disabled", "true");
  problem = null;
  render();
  try {
    await sendCredentials();
    return true;
  } catch (error) {
    problem = error;
    render();
    FIELD_AT_FAULT[error.code]?.focus();
    submit.removeAttribute("aria-disabled");
    return false;
  }
}

function readInvitation() {
  const code = new URLSearchParams(location.hash.slice(1)).get("invitation");
  if (code) {
    invitation.value = code;
    signingUp = true;
  }
  render();
}

/** Show the form, and resolve once the person is in, with whether they said they are under 18. */
export function askToEnter(server) {
  byInvitation = server.signup === "invitation";
  signingUp = !deviceStorage.get("returning");
  readInvitation();
  addEventListener("hashchange", readInvitation);
  onLanguageChange(render);
  byId("entry-switch").addEventListener("click", () => {
    signingUp = !signingUp;
    problem = null;
    render();
    name.focus();
  });
  byId("welcome").hidden = false;

  return new Promise((resolve) => {
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      if (!(await tryToEnter())) return;
      deviceStorage.set("returning", true);
      if (location.hash.includes("invitation=")) history.replaceState(null, "", location.pathname);
      const minor = signingUp && byId("entry-minor").checked;
      byId("welcome").hidden = true;
      form.reset();
      resolve({ minor });
    });
  });
}
