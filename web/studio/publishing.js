// The state of the draft, and its two ways out: publishing and discarding.
import { byId, setText } from "../common/dom.js";
import { announce } from "../review/page.js";
import { confirmed, on, shortVersion } from "./page.js";

function draftState({ draft, drafts, id, version }) {
  if (!draft) return version ? `${shortVersion(version)} is in use` : "Not in use";
  return drafts.survivesReload(id) ? "Draft kept in this browser" : "This browser cannot keep the draft. Keep the page open.";
}

function staleness({ draft: { base }, id, version }) {
  const now = version ? `${id} is now at ${shortVersion(version)}` : `${id} has been removed`;
  return `Your draft began ${base ? `from ${shortVersion(base)}` : "as a new persona"}, and ${now}. The draft is kept. Publishing it replaces that change, which stays in the history.`;
}

export function startPublishing(bench, showDiff) {
  const publish = async (base) => {
    if (!bench.draft) return announce("There is no draft to publish.");
    const { id } = bench;
    try {
      announce(`Published. ${id} is at ${shortVersion(await bench.publish(base))}, from everyone’s next message.`);
    } catch (error) {
      if (!bench.isStale || error.status !== 409) throw error;
      announce("Not published: the persona has changed. Your draft is kept.");
      byId("stale-diff").focus();
    }
  };
  on(byId("publish"), "click", () => publish());
  on(byId("stale-publish"), "click", async () => {
    await publish(bench.version);
    if (!bench.isStale) byId("publish").focus();
  });
  on(byId("discard"), "click", async () => {
    if (!bench.draft || !(await confirmed("Discard this draft?", "It cannot be brought back.", "Discard"))) return;
    await bench.discard();
    announce("The draft is discarded.");
  });
  byId("stale-diff").addEventListener("click", showDiff);

  bench.onChange(() => {
    setText(byId("draft-state"), draftState(bench));
    for (const button of ["publish", "discard"]) byId(button).setAttribute("aria-disabled", !bench.draft);
    byId("stale").hidden = !bench.isStale;
    if (bench.isStale) setText(byId("stale-text"), staleness(bench));
  });
}
