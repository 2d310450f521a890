// The switch that starts a conversation off the record. Like the draft, it outlasts a reload.
import { byId } from "../common/dom.js";
import { tabStorage } from "../common/storage.js";

const choice = byId("off-record");

export const startsOffRecord = () => choice.checked;

export function setStartsOffRecord(wanted) {
  choice.checked = wanted;
  tabStorage.set("offRecord", wanted || null);
}

export function startOffRecord(changed) {
  choice.checked = Boolean(tabStorage.get("offRecord"));
  choice.addEventListener("change", () => {
    setStartsOffRecord(choice.checked);
    changed();
  });
}

export function markOffRecord(marked) {
  byId("off-record-note").hidden = !marked;
}
