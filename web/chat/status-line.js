// The page's one status line. Several things may have news, and the most pressing is shown.
import { byId, setText } from "../common/dom.js";
import { onLanguageChange } from "../common/language.js";

const MOST_PRESSING_FIRST = ["draft", "passing", "connection", "server", "model", "turn"];
const PASSING_MS = 6000;
const reports = new Map();
let passingTimer;

function render() {
  const source = MOST_PRESSING_FIRST.find((name) => reports.get(name));
  setText(byId("status"), source ? reports.get(source)() : "");
}

/** `words` is a function, so that the line follows a change of language. Null withdraws the report. */
export function report(source, words) {
  reports.set(source, words);
  render();
}

export function mention(words) {
  report("passing", words);
  clearTimeout(passingTimer);
  passingTimer = setTimeout(() => report("passing", null), PASSING_MS);
}

onLanguageChange(render);
