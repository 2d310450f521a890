// What the studio's views share beyond the review console's helpers.
import { byId, isBusy, whileBusy } from "../common/dom.js";
import { explain } from "../common/language.js";
import { announce } from "../review/page.js";

export const RETRY_MS = 2000;
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const shortVersion = (version) => version.slice(0, 6);

/** The server's own words, which tell a developer more than the chat page's. */
export const causeOf = (error) => error.message || explain(error);
export const complain = (error) => announce(causeOf(error));

/** Runs the work once at a time, and reports its failure. */
export function on(node, type, work, onFailure = complain) {
  node.addEventListener(type, (event) => {
    event.preventDefault();
    if (!isBusy(node)) whileBusy(node, work).catch(onFailure);
  });
}

export function confirmed(title, text, action) {
  const dialog = byId("confirm");
  byId("confirm-title").textContent = title;
  byId("confirm-text").textContent = text;
  byId("confirm-yes").textContent = action;
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}
