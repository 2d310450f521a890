// The form in Settings that changes the password.
import { api } from "../common/api.js";
import { byId, isBusy, whileBusy } from "../common/dom.js";
import { explain, phrase } from "../common/language.js";
import { currentPerson } from "./session.js";

const [form, current, chosen, note, problem] = ["form", "current", "new", "note", "problem"].map((part) => byId(`password-${part}`));
const FIELD_AT_FAULT = { wrong_password: current, weak_password: chosen };

function show(error) {
  note.textContent = "";
  problem.textContent = error ? explain(error) : "";
  for (const field of [current, chosen]) field.setAttribute("aria-invalid", field === FIELD_AT_FAULT[error?.code]);
  FIELD_AT_FAULT[error?.code]?.focus();
}

async function change() {
  show(null);
  try {
    await api.post("/password", { current_password: current.value, password: chosen.value });
  } catch (error) {
    return show(error);
  }
  form.reset();
  note.textContent = phrase("password.changed");
}

export function startPasswordForm(dialog) {
  // Tells a password manager which of its entries to update.
  byId("password-owner").defaultValue = currentPerson().name;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!isBusy(form)) whileBusy(form, change);
  });
  dialog.addEventListener("close", () => {
    form.reset();
    show(null);
    byId("password-fold").open = false;
  });
}
