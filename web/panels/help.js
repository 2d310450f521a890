// The human help dialog. It opens at once with what is known, and never waits for the network.
import { currentPerson, updatePerson } from "../account/session.js";
import { openPanel } from "../common/dialogs.js";
import { byId, setText } from "../common/dom.js";
import { explain, language, onLanguageChange, phrase } from "../common/language.js";
import { tabStorage } from "../common/storage.js";
import { knownLines, lineItems, loadLines, onLinesChange } from "./crisis-lines.js";

const picker = byId("help-country");
const note = byId("help-note");
// A choice that is not saved to an account: made while logged out, or while saving failed.
let unsavedCountry = tabStorage.get("country");

function countryOptions(codes) {
  const names = new Intl.DisplayNames(language(), { type: "region" });
  return codes.map((code) => new Option(names.of(code), code)).sort((a, b) => a.text.localeCompare(b.text, language()));
}

function render() {
  const { country, countries, items } = knownLines();
  byId("help-lines").replaceChildren(...lineItems(items));
  const codes = [...new Set([...countries, country].filter(Boolean))];
  picker.replaceChildren(new Option(phrase("help.automatic"), ""), ...countryOptions(codes));
  picker.value = country ?? "";
  picker.parentElement.hidden = codes.length === 0;
}

function holdCountry(country) {
  unsavedCountry = country;
  tabStorage.set("country", country);
}

async function refresh() {
  const outcome = await loadLines(unsavedCountry);
  setText(note, outcome === "fresh" ? "" : phrase(`help.${outcome}`));
}

async function chooseCountry() {
  const country = picker.value || null;
  let problem = null;
  holdCountry(country);
  if (currentPerson()) await updatePerson({ country }).then(() => holdCountry(null), (error) => (problem = error));
  await refresh();
  // The picker always names the country whose numbers are on show, even if the new ones did not load.
  picker.value = knownLines().country ?? "";
  if (problem && !note.textContent) setText(note, explain(problem));
}

function open() {
  openPanel(byId("help"));
  refresh();
}

/** A country chosen before signing up still holds afterwards. */
export async function adoptCountry() {
  if (unsavedCountry && !currentPerson().country) {
    await updatePerson({ country: unsavedCountry }).catch(() => {}); // It then holds for this tab alone.
  }
  if (currentPerson().country) holdCountry(null);
  await refresh();
}

export function startHelp() {
  byId("open-help").addEventListener("click", open);
  picker.addEventListener("change", chooseCountry);
  onLinesChange(render);
  onLanguageChange(() => {
    render();
    refresh();
  });
  render();

  // The safety page links here. Otherwise load now, in case the server is gone when the lines are needed.
  if (location.hash !== "#help") return void refresh();
  history.replaceState(null, "", location.pathname);
  open();
}
