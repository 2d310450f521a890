// The greeting and starters of an empty conversation.
import { currentPerson } from "../account/session.js";
import { byId, setText } from "../common/dom.js";
import { phrase } from "../common/language.js";

function partOfDay(hour = new Date().getHours()) {
  if (hour < 5 || hour >= 23) return "night";
  if (hour < 12) return "morning";
  return hour < 19 ? "afternoon" : "evening";
}

export function showOpening(shown) {
  byId("opening").hidden = !shown;
  const { call_me, name } = currentPerson();
  if (shown) setText(byId("greeting"), phrase(`opening.${partOfDay()}`, { name: call_me ?? name }));
}

export function onStarter(listener) {
  for (const starter of byId("starters").children) starter.addEventListener("click", () => listener(starter.textContent));
}
