// Core blocks to edit, each with its history of diffs and a way back.

import { client } from "../lib/api.js";
import { fill, h, keyedList, region } from "../lib/dom.js";
import { moment, number } from "../lib/format.js";
import { follow } from "../lib/live.js";
import { badge, button, empty, form, page, toast } from "../parts/controls.js";
import { diff } from "../parts/diff.js";
import { outsideSources } from "../parts/refs.js";

const AUTHORS = { user: "You", assistant: "The agent", runtime: "Background work" };
const REVISIONS = 10;
const CONFLICT =
  "It was changed meanwhile, as its history shows. Your text is kept, but not saved.";
const REMOVED = "The agent no longer has this block. Copy your text if you want to keep it.";

export async function core(place) {
  const [list, cards] = [h(".stack"), new Map()];
  const none = empty("core", "No blocks", "Add one with: pagefault memory set AGENT LABEL TEXT");
  const showCards = keyedList(list, {
    key: ({ id }) => id,
    draw: ({ id }) => cards.get(id).element,
  });

  function cardOf(block) {
    if (!cards.has(block.id))
      cards.set(
        block.id,
        blockCard(place, block, () => refresh()),
      );
    return cards.get(block.id);
  }

  async function load() {
    const blocks = await place.own.get("/blocks");
    const withHistory = async (block) => ({ ...block, ...(await cardOf(block).history(block)) });
    // What was typed into a block outlasts the block.
    const orphans = Object.entries(place.drafts.get("blocks") ?? {})
      .filter(([id]) => !blocks.some((block) => block.id === id))
      .map(([id, { label, version }]) => ({ id, label, version, isGone: true }));
    return [...(await Promise.all(blocks.map(withHistory))), ...orphans];
  }

  const refresh = await follow(place, load, (blocks) => {
    for (const block of blocks) cardOf(block).update(block);
    none.hidden = showCards(blocks).length > 0;
  });
  list.querySelector("textarea")?.toggleAttribute("data-first", true);
  return page(
    "Core memory",
    "Blocks that are always in the prompt. Every edit is kept, whoever made it, and can be undone.",
    none,
    list,
  );
}

function blockCard(place, block, refresh) {
  const { id } = block;
  const routes = client(`inspector/blocks/${id}`, place.signal);
  const history = historyOf(place, routes, refresh, takeBack);
  const [head, clash, size] = [h(".stack"), h("div", { role: "alert" }), h("span.muted.push")];
  const box = h("textarea", { "aria-label": block.label, rows: 5, dir: "auto", oninput: typed });
  const save = h("button.primary", "Save");
  const undo = button("Undo last edit", () => takeBack(block.undoable));
  const discard = button("Discard my text", () => (setDraft(), box.focus(), refresh()), "quiet");
  const showHead = region(head, heading);
  const showClash = region(clash, drawClash);
  /** The text that is not saved, and the version that it is an edit of. */
  let draft = place.drafts.get("blocks")?.[id];
  let isSaving = false;

  // A text area turns every line break into this one.
  const stored = () => block.value?.replace(/\r\n?/g, "\n") ?? "";

  function setDraft(text, version) {
    const isNew = text !== undefined && (text !== stored() || version > block.version);
    draft = isNew ? { text, version, label: block.label } : undefined;
    const all = { ...place.drafts.get("blocks"), [id]: draft };
    place.drafts.set("blocks", Object.values(all).some(Boolean) ? all : undefined);
    show();
  }

  function typed() {
    setDraft(box.value, draft?.version ?? block.version);
  }

  function show() {
    const text = draft?.text ?? stored();
    if (box.value !== text) box.value = text;
    const length = [...text].length;
    fill(size, !block.isGone && `${number(length)} of ${number(block.limit)} characters`);
    size.classList.toggle("over", length > block.limit);
    save.disabled = !draft || Boolean(block.isGone);
    discard.hidden = !draft;
    undo.disabled = !block.undoable;
    fill(undo, `Undo last edit${block.undoable ? ` (v${block.undoable})` : ""}`);
    const isStale = draft?.version < block.version && !isSaving;
    showClash(block.isGone ? REMOVED : isStale && CONFLICT);
  }

  function update(now) {
    block = now;
    [box.ariaLabel, element.ariaLabel] = [block.label, `Block ${block.label}`];
    showHead([block.label, block.read_only, block.description]);
    history.show(block);
    if (draft && block.erasedAt > draft.version) {
      toast(`Something was erased from ${block.label}, so your unsaved copy of it is gone too.`);
      setDraft();
    } else if (draft?.text === stored() && draft.version <= block.version) setDraft();
    else show();
  }

  function drawClash(message) {
    const choices = h(
      ".row",
      button("Merge both", merge),
      button("Replace theirs with mine", () => write(block.version)),
    );
    return message && h(".note.warn.stack", h("p", message), message === CONFLICT && choices);
  }

  async function merge() {
    const asked = draft;
    const { value, version } = await routes.ask("/merge", {
      value: asked.text,
      begun_at: asked.version,
    });
    if (draft !== asked) return toast("You typed meanwhile, so nothing was merged.");
    setDraft(value, version);
    box.focus();
    toast("Merged. Check the text, and then save it.");
  }

  async function write(version) {
    isSaving = true;
    try {
      const saved = await routes.put("", { value: box.value, if_version: version });
      // Whatever was typed while that was on its way is an edit of the new version.
      setDraft(box.value, saved.version);
      toast(`Saved ${block.label}.`);
    } catch (error) {
      if (error.status !== 409) throw error;
      toast(`${block.label} was not saved.`);
    } finally {
      isSaving = false;
      show();
    }
    await refresh();
  }

  // It names the version on screen, since the agent may have edited the block meanwhile.
  async function takeBack(version) {
    const path = `/core-memory/blocks/${encodeURIComponent(block.label)}/undo`;
    await place.api.post(path, { version }).finally(refresh);
    toast(`Took back v${version} of ${block.label}.`);
  }

  const actions = h(".row", save, undo, discard, size);
  const editor = form("stack", () => write(draft.version), head, box, clash, actions);
  const element = h("section.card.block", editor, history.element);
  return { element, update, history: history.load };
}

const heading = ([label, isReadOnly, description]) => [
  h(".row", h("h2.mono", label), isReadOnly && badge("The agent may only read it")),
  description && h("p.muted", description),
];

/** One page of a block's revisions, which is fetched again only when the block has changed. */
function historyOf(place, routes, refresh, takeBack) {
  const element = h(".history.stack", { tabindex: 0, role: "group", "aria-label": "History" });
  let trail = [];
  let known = {};

  async function load({ version }) {
    const before = trail.at(-1);
    const key = [version, place.agent.erasures, before].join();
    if (key === known.key) return known.page;
    const fetchBelow = (before) => routes.get("/history", { before, limit: REVISIONS + 1 });
    const newest = await fetchBelow(version + 1);
    const page = {
      before,
      revisions: before ? await fetchBelow(before) : newest,
      undoable: newest.find((each) => each.can_undo && !each.undoes)?.version,
      erasedAt: newest.find((each) => each.source === "erasure")?.version,
    };
    known = { key, page };
    return page;
  }

  async function turnTo(next) {
    trail = next;
    await refresh();
    element.scrollTop = 0;
  }

  const show = region(element, ({ before, revisions }) => [
    before && button("Newer edits", () => turnTo(trail.slice(0, -1)), "more"),
    revisions.slice(0, REVISIONS).map((each) => drawRevision(place, each, takeBack)),
    revisions.length > REVISIONS &&
      button("Older edits", () => turnTo([...trail, revisions[REVISIONS - 1].version]), "more"),
  ]);
  return { element, load, show: ({ before, revisions = [] }) => show({ before, revisions }) };
}

function drawRevision(place, revision, takeBack) {
  const { version } = revision;
  return h(
    ".revision",
    h(
      ".caption",
      h("span.mono", `v${version}`),
      h("strong", AUTHORS[revision.author] ?? revision.author),
      h("time", moment(revision.created_at)),
      revision.source && badge(revision.source),
      outsideSources(place, revision),
      revision.undoes && badge(`takes back v${revision.undoes}`),
      revision.can_undo && button(`Take back v${version}`, () => takeBack(version), "quiet.push"),
    ),
    diff(revision.diff),
  );
}
