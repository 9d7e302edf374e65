// Takes files by picker or drop, sends them one at a time, and says what became of each.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { badge, button, field, toast } from "./controls.js";
import { acceptDrops, fileInput } from "./files.js";

const MB = 1_000_000;
const OUTCOMES = {
  added: ["Added", "good"],
  replaced: ["Replaced", "good"],
  unchanged: ["Unchanged"],
};

/** `archives` are the names of the shared ones that the agent may write to. */
export function uploader(place, archives, mostBytes) {
  const outcomes = h("ul.rows.uploads", { "aria-label": "Uploads", "aria-live": "polite" });
  const target = field("Into", "archive", {}, "select");
  const option = (name) => h("option", { value: name }, name || "Its own archive");
  fill(target.control, ["", ...archives].map(option));
  let queue = Promise.resolve();

  function take(files) {
    for (const file of files) {
      const { element, send } = upload(place, file, target.control.value, mostBytes);
      outcomes.append(element);
      queue = queue.then(send);
    }
  }

  const picker = fileInput(take, { multiple: true, hidden: true });
  const zone = h(
    ".drop",
    icon("in"),
    h("div", h("h2", "Drop files here"), h("p.muted", hint(mostBytes))),
    archives.length > 0 && target,
    button("Choose files", () => picker.click(), "primary"),
    picker,
  );
  acceptDrops(place, zone, take);
  return h("section.card.uploader", { "aria-label": "Upload" }, zone, outcomes);
}

const hint = (bytes) => `Up to ${bytes / MB} MB each. A file replaces the document of its name.`;

function upload(place, file, archive, mostBytes) {
  const stop = new AbortController();
  const bar = h("progress", { value: 0, "aria-label": `Sending ${file.name}` });
  const cancel = button("Cancel", () => (stop.abort(), show(["Cancelled"])), "quiet");
  const state = h("span.muted", "Waiting");
  const element = h("li", h("span.name", file.name), bar, state, cancel);

  function show(outcome, notes = []) {
    const noted = notes.map((note) => h("p.muted", note));
    fill(element, h("span.name", file.name), badge(...outcome), noted);
  }

  function onProgress(share) {
    bar.value = share;
    fill(state, share < 1 ? "Sending" : "Reading");
    if (share < 1) return;
    // The server has it all, and will store it whatever the page does.
    bar.removeAttribute("value");
    cancel.remove();
  }

  async function send() {
    try {
      await check(file, mostBytes);
      const options = { query: { name: file.name, archive }, onProgress, signal: stop.signal };
      const { outcome, unread } = await place.api.upload("/documents", file, options);
      const notes = unread.map(({ name, reason }) => `Not read: ${name}. ${reason}`);
      show(OUTCOMES[outcome], notes);
    } catch (error) {
      if (stop.signal.aborted) return;
      show(["Skipped", "bad"], [error.message]);
      if (place.signal.aborted) toast(`Skipped ${file.name}. ${error.message}`);
    }
  }

  return { element, send };
}

/** A browser would send all of a file that is too large before it read the refusal. */
async function check(file, mostBytes) {
  if (file.size > mostBytes)
    throw new Error(`It is over the limit of ${mostBytes / MB} MB. Split it.`);
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => Promise.reject(new Error("It is a folder, or cannot be opened. Choose files.")));
}
