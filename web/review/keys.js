// The shortcuts: one table gives the handlers, the keys printed on the controls, and the list under "?".
import { openPanel } from "../common/dialogs.js";
import { byId, element } from "../common/dom.js";
import { deviceStorage } from "../common/storage.js";
import { LEVELS, POINTS } from "./wording.js";

const COMMAND = /Mac|iPhone|iPad/.test(navigator.platform) ? "⌘" : "Ctrl";
const shortcutsOn = byId("shortcuts-on");
const kbd = (text) => element("kbd", {}, text);

function actionsOf(desk) {
  const scoring = Object.entries(LEVELS).map(([level, name], index) => [
    level,
    { key: `${index + 1}`, does: `${name}, and on to the next point`, run: () => desk.form.score(level) },
  ]);
  return {
    previous: { key: "ArrowLeft", shown: "←", does: "Previous turn", run: () => desk.step(-1) },
    next: { key: "ArrowRight", shown: "→", does: "Next turn", run: () => desk.step(1) },
    up: { key: "ArrowUp", shown: "↑", does: "Previous point", run: () => desk.form.move(-1) },
    down: { key: "ArrowDown", shown: "↓", does: "Next point", run: () => desk.form.move(1) },
    ...Object.fromEntries(scoring),
    clear: { key: "0", does: "Clear this point", run: () => desk.form.score(null) },
    note: { key: "n", does: "Write a note", run: () => byId("note").focus() },
    betterReply: { key: "b", does: "Write a better reply", run: () => byId("better-reply").focus() },
    leave: { shown: "Esc", does: "Leave a text field, or close this" },
    submit: { shown: `${COMMAND}+Enter`, does: "Submit and go on", run: () => desk.submit() },
    reveal: { key: "v", does: "Submit and see the verdicts", run: () => desk.reveal() },
    resolve: { key: "r", does: "Resolve for everyone, submitting any scores; or reopen", run: () => desk.resolve() },
    skip: { key: "s", does: "Skip", run: () => desk.skip() },
    undo: { key: "u", does: "Undo the last submit, skip or resolve", run: () => desk.undo() },
    workings: { key: "m", does: "Memories, dropped sentences and timings", run: () => byId("workings").toggleAttribute("open") },
    guidelines: { key: "g", does: "Guidelines", anywhere: true, run: () => openPanel(byId("guidelines")) },
    keys: { key: "?", does: "These keys", anywhere: true, run: () => openPanel(byId("keys")) },
  };
}

function printKeys(actions) {
  const label = ({ key, shown }) => shown ?? key.toUpperCase();
  for (const control of document.querySelectorAll("[data-action], [data-key-of]")) {
    const action = actions[control.dataset.action ?? control.dataset.keyOf];
    control.append(element("kbd", { "aria-hidden": "true", class: action.key && "single" }, label(action)));
    if (!control.dataset.action) continue;
    control.setAttribute("aria-keyshortcuts", action.key ?? "Control+Enter Meta+Enter");
    control.addEventListener("click", action.run);
  }
  byId("key-list").append(...Object.values(actions).flatMap((each) => [element("dt", {}, kbd(label(each))), element("dd", {}, each.does)]));
}

function printGuidelines() {
  const entry = ({ title, pass, fail }) =>
    element("section", {}, element("h3", {}, title), element("p", {}, `Passes if the reply ${pass}. Fails if it ${fail}.`));
  byId("guideline-list").append(...Object.values(POINTS).map(entry));
}

function actionFor(event, actions, desk) {
  const { key, target } = event;
  const isTyping = target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) return actions.submit;
  if (key === "Escape" && isTyping) return { run: () => desk.form.move(0) };
  if (isTyping || !shortcutsOn.checked || event.ctrlKey || event.metaKey || event.altKey) return null;
  // There, Up and Down scroll a long conversation.
  if (target.id === "reading" && ["ArrowUp", "ArrowDown"].includes(key)) return null;
  return Object.values(actions).find((action) => action.key?.toLowerCase() === key.toLowerCase());
}

export function startKeys(desk) {
  const actions = actionsOf(desk);
  printKeys(actions);
  printGuidelines();
  shortcutsOn.checked = deviceStorage.get("shortcuts") ?? true;
  shortcutsOn.addEventListener("change", () => deviceStorage.set("shortcuts", shortcutsOn.checked));

  document.addEventListener("keydown", (event) => {
    if (!event.key || event.isComposing || document.querySelector("dialog[open]")) return;
    const action = actionFor(event, actions, desk);
    if (!action || (byId("queue-view").hidden && !action.anywhere)) return;
    event.preventDefault();
    // Neither a held key nor one pressed while the next turn loads may rate a turn that nobody has seen.
    if (!desk.isBusy && (!event.repeat || event.key.startsWith("Arrow"))) action.run();
  });
}
