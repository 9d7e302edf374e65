// Core blocks to edit, each with its history of diffs and a way back.

import { server } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment, number } from "../lib/format.js";
import { badge, button, empty, form, inParts, page, toast } from "../parts/controls.js";
import { diff } from "../parts/diff.js";

const AUTHORS = { user: "You", assistant: "The agent", runtime: "Background work" };

export async function core(place) {
  const blocks = await server.get(`inspector/agents/${place.agent.id}/blocks`);
  const cards = await Promise.all(blocks.map((block) => blockCard(place.api, block)));
  const advice = "Add one with: pagefault memory set AGENT LABEL TEXT";
  return page(
    "Core memory",
    "Blocks that are always in the prompt. Every edit is kept, whoever made it, and can be undone.",
    cards.length ? cards : empty("core", "No blocks", advice),
  );
}

async function blockCard(api, block) {
  const path = `/core-memory/blocks/${encodeURIComponent(block.label)}`;
  const size = h("span.muted.push");
  const history = h(".history.stack", { tabindex: 0, role: "group", "aria-label": "History" });
  const save = h("button.primary", "Save");
  const box = h("textarea", { "aria-label": block.label, rows: 5, oninput: measure });
  let standing, latest;

  function measure() {
    const length = [...box.value].length;
    fill(size, `${number(length)} of ${number(block.limit)} characters`);
    size.classList.toggle("over", length > block.limit);
    save.disabled = box.value === standing.value;
  }

  async function reload({ keepText = false } = {}) {
    const revisions = (await api.get(`${path}/history`)).reverse();
    standing = revisions[0];
    if (!keepText) box.value = standing.value;
    latest = revisions.find((revision) => revision.can_undo && !revision.undoes);
    undo.disabled = !latest;
    fill(undo, latest ? `Undo last edit (v${latest.version})` : "Undo last edit");
    const draw = (revision) => drawRevision(revision, takeBack);
    fill(history, inParts(revisions, draw, 10));
    measure();
  }

  async function submit() {
    try {
      const edit = { value: box.value, if_version: standing.version };
      await server.put(`inspector/blocks/${block.id}`, edit);
    } catch (error) {
      if (error.status !== 409) throw error;
      await reload({ keepText: true });
      throw new Error("It was changed meanwhile, as its history shows. Save again to overwrite.");
    }
    await reload();
    toast(`Saved ${block.label}.`);
  }

  // It names the version on screen, since the agent may have edited the block meanwhile.
  async function takeBack({ version }) {
    const keepText = box.value !== standing.value;
    try {
      await api.post(`${path}/undo`, { version });
    } finally {
      await reload({ keepText });
    }
    toast(`Took back v${version} of ${block.label}.`);
  }

  const undo = button("Undo last edit", () => takeBack(latest));

  await reload();
  const editor = form(
    "stack",
    submit,
    h(".row", h("h2.mono", block.label), block.read_only && badge("The agent may only read it")),
    block.description && h("p.muted", block.description),
    box,
    h(".row", save, undo, size),
  );
  return h("section.card.block", { "aria-label": `Block ${block.label}` }, editor, history);
}

function drawRevision(revision, takeBack) {
  return h(
    ".revision",
    h(
      ".caption",
      h("span.mono", `v${revision.version}`),
      h("strong", AUTHORS[revision.author] ?? revision.author),
      h("time", moment(revision.created_at)),
      revision.source && badge(revision.source),
      revision.outside_sources.map((source) => badge(`from ${source}`, "warn")),
      revision.undoes && badge(`takes back v${revision.undoes}`),
      revision.can_undo &&
        button(`Take back v${revision.version}`, () => takeBack(revision), "quiet.push"),
    ),
    diff(revision.diff),
  );
}
