// The live map of a window: a grid of its tokens, what each section holds, and what has moved.

import { fill, h, keyedList } from "../lib/dom.js";
import { number, percent, sum } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { refButton } from "./refs.js";
import { sectionsOf, swatch } from "./sections.js";

const CELLS = 240;
const MOVES_KEPT = 5;
const REFS_SHOWN = 7;
const GAP = "…";
const ARRIVALS = { pages: "Paged in", recalled: "Recalled", summary: "Summarized as" };

export function windowMap(place) {
  const usage = h("p.usage");
  const scale = h("span.push");
  const cells = Array.from({ length: CELLS }, (_, index) => h("i", { "--index": index }));
  const grid = h(".cells", { role: "img" }, cells);
  const list = h("ul.sections");
  const moves = h("ol.moves", { "aria-live": "polite" });
  const rows = new Map();
  let before = null;

  const highlight = (name) => {
    for (const cell of cells)
      cell.classList.toggle("faded", !!name && cell.dataset.section !== name);
  };

  function logMove(section, direction, text, refs) {
    if (!refs.length) return;
    const shown = refs.slice(0, 3).map((ref) => refButton(place, ref));
    const others = refs.length > 3 && h("span.muted", `and ${refs.length - 3} more`);
    moves.prepend(h("li", { "data-section": section }, icon(direction), text, shown, others));
    moves.children[MOVES_KEPT]?.remove();
  }

  function logMoves(now) {
    const gone = before.refs.filter((ref) => !now.refs.includes(ref));
    logMove("system", "out", "Paged out", gone);
    for (const [name, text] of Object.entries(ARRIVALS)) {
      const isNew = (ref) => !before.section_refs[name].includes(ref);
      logMove(name, "in", text, now.section_refs[name].filter(isNew));
    }
  }

  function update(context) {
    const sections = sectionsOf(context);
    const share = percent(context.used / context.window);
    const total = ` of ${number(context.window)} tokens`;
    fill(usage, h("strong", number(context.used)), total, h("span.push", share));
    fill(scale, `1 square ≈ ${number(context.window / CELLS)} tokens`);
    grid.ariaLabel = `The window is ${share} full`;
    cellSections(sections).forEach((name, index) => (cells[index].dataset.section = name));
    for (const section of sections) {
      if (!rows.has(section.name))
        rows.set(section.name, sectionRow(place, list, section, highlight));
      rows.get(section.name)(section.tokens, context.section_refs[section.name] ?? []);
    }
    if (before) logMoves(context);
    before = context;
  }

  const unfold = () => (details.ariaExpanded = details.ariaExpanded === "false");
  const details = h("button.quiet", { "aria-expanded": "false", onclick: unfold }, "Details");
  const element = h(
    "aside.window",
    { "aria-label": "The context window" },
    h(".eyebrow", h("h2", "In the window"), scale),
    usage,
    details,
    grid,
    list,
    h(".eyebrow", h("h2", "To and from disk")),
    moves,
    h("p.muted.until-moved", "Pages that come and go will show here. What leaves is never lost."),
  );
  return { element, update };
}

/** Each cell's section. One that holds anything gets a cell, at the cost of the largest. */
function cellSections(sections) {
  const perCell = sum(sections, ({ tokens }) => tokens) / CELLS;
  const sizes = sections.map(({ tokens }) => tokens && Math.max(Math.round(tokens / perCell), 1));
  sizes[sizes.indexOf(Math.max(...sizes))] += CELLS - sum(sizes, (size) => size);
  return sections.flatMap(({ name }, index) => Array(sizes[index]).fill(name));
}

function sectionRow(place, list, { name, label }, highlight) {
  const amount = h("b");
  const others = h("span.muted");
  const held = h("span.held");
  const showRefs = keyedList(held, {
    key: (ref) => ref,
    draw: (ref) => (ref === GAP ? h("span.muted", GAP) : refButton(place, ref)),
    remove: (element) => {
      element.classList.add("leaving");
      const ended = element.getAnimations().map((animation) => animation.finished);
      Promise.allSettled(ended).then(() => element.remove());
    },
  });
  const pointing = { onpointerenter: () => highlight(name), onpointerleave: () => highlight() };
  const parts = [swatch(name), h("span", label), h(".refs", held, others), amount];
  const row = list.appendChild(h("li", { "data-section": name, ...pointing }, parts));
  return (tokens, refs) => {
    row.classList.toggle("unused", !tokens);
    fill(amount, number(tokens));
    const isRun = name === "messages" && refs.length > 2;
    fill(others, !isRun && refs.length > REFS_SHOWN && `+${refs.length - REFS_SHOWN}`);
    showRefs(isRun ? [refs[0], GAP, refs.at(-1)] : refs.slice(-REFS_SHOWN));
  };
}
