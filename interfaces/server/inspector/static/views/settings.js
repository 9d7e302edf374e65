// How an agent is set up, what it reaches, and its deletion.

import { h } from "../lib/dom.js";
import { dropDrafts } from "../lib/drafts.js";
import { bullets, button, field, page, section, toast } from "../parts/controls.js";
import { confirm, dialog } from "../parts/dialog.js";
import { reachSections } from "../parts/reach.js";
import { settingsForm } from "../parts/settings-form.js";

export async function settings(place) {
  const parts = await Promise.all([settingsForm(place), reachSections(place)]);
  const deletion = section(
    "Delete",
    "This cannot be undone.",
    h(
      ".row",
      h("p", "Erase the agent with all its memory, chats and jobs."),
      button("Delete agent…", () => askToDelete(place), "danger.push"),
    ),
  );
  return page("Settings", "How the agent is set up, and what it may reach.", parts, deletion);
}

function askToDelete(place) {
  const { id, name } = place.agent;

  async function work({ typed }) {
    if (typed.trim() !== name.trim())
      throw new Error("That is not its name, so nothing was deleted.");
    const here = location.hash;
    const { remains } = await place.api.delete("");
    dropDrafts(id);
    // The view may be gone though the reader has not moved, if a poll saw the deletion first.
    if (location.hash === here) location.replace("#/");
    toast(`Deleted ${name}.`);
    if (remains.length) dialog({}, `What remains of ${name}`, h(".note.warn", bullets(remains)));
  }

  return confirm(
    place,
    { title: `Delete ${name}?`, action: "Delete for good", danger: true, work },
    h("p.muted", "All its memory is erased, except blocks and archives that other agents share."),
    place.may.everything &&
      h("p", h("a", { href: place.link("transfer") }, "Export it first"), " to keep a copy."),
    field("Type its name to confirm", "typed", {
      required: true,
      autofocus: true,
      autocapitalize: "off",
    }),
  );
}
