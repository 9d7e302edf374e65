// Facts on a timeline: when each held, what took its place, and the user's own changes.

import { h } from "../lib/dom.js";
import { day } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { button, choice, empty, page, toast } from "../parts/controls.js";
import { endOf, statement } from "../parts/fact.js";
import { addFact, change, correctFact, endFact } from "../parts/fact-forms.js";
import { filters } from "../parts/filters.js";
import { pagedList } from "../parts/paged-list.js";

const DAY = 86_400_000;
const PAGE = 30;
const TIMES = [
  ["", "All"],
  ["current", "Current"],
  ["planned", "Planned"],
  ["past", "Past"],
];

export async function facts(place) {
  const { wanted, set, search } = filters(place, ["query", "when"], () => list.restart());
  const advice = "The agent draws facts from conversations that have gone quiet. You can add one.";
  const list = await pagedList(place, {
    load: async ({ last, limit }) =>
      onTimeline(await place.api.get("/facts/latest", { ...wanted, before: last?.ref, limit })),
    key: (fact) => fact.ref,
    draw: (fact) => row(place, fact, () => list.refresh()),
    none: empty("facts", "No facts to show", advice),
    size: PAGE,
    list: h("ul.card.rows", { "aria-label": "Facts" }),
  });
  return page(
    "Facts",
    "What the agent holds to be true, and when. Your changes reach its next turn.",
    h(
      ".row.toolbar",
      search("Filter", "Filter"),
      choice("Show", TIMES, wanted.when, (when) => set({ when })),
      button([icon("plus"), "Add a fact"], () => addFact(place), "primary"),
    ),
    list.element,
  );
}

/** Gives each fact its stretch of one scale, and the first that scale's dates. */
function onTimeline(facts) {
  // By the day, so that the drawing stays the same from one poll to the next.
  const tomorrow = Math.ceil(Date.now() / DAY) * DAY;
  const times = facts.slice(0, PAGE).flatMap((fact) => [fact.held_from, endOf(fact) ?? []].flat());
  const start = Math.min(...times.map(Date.parse), tomorrow - DAY);
  const length = Math.max(Math.max(...times.map(Date.parse), tomorrow) - start, 7 * DAY) * 1.05;
  const along = (when) => (Date.parse(when) - start) / length;
  return facts.map((fact, index) => {
    const from = along(fact.held_from);
    const until = fact.kind === "event" ? from : endOf(fact) ? along(endOf(fact)) : 1;
    const axis = index === 0 && [day(start), day(start + length / 2), "onward"];
    return { ...fact, from, until: Math.max(from, until), axis };
  });
}

function row(place, fact, refresh) {
  const action = (label, work) => button(label, work, "quiet", `${label}: ${fact.text}`);
  const direct = (verb, done) => async () => {
    await change(place, fact, verb, {}, refresh);
    toast(done);
  };
  const ticks = fact.axis && fact.axis.map((text) => h("span", text));
  const isOpen = ["current", "planned", "event"].includes(fact.status);
  const canEnd = fact.status === "current" && !fact.ended;
  return h(
    "li.fact",
    { "data-status": fact.status },
    ticks && h(".axis", { "aria-hidden": "true" }, ticks),
    statement(place, fact),
    h(".track", h("i", { "--from": fact.from, "--until": fact.until })),
    h(
      ".actions",
      fact.status !== "withdrawn" && action("Correct", () => correctFact(place, fact, refresh)),
      canEnd && action("End", () => endFact(place, fact, refresh)),
      isOpen && !canEnd && action("Withdraw", direct("withdraw", "Withdrawn.")),
      fact.superseded_by && action("Restore", direct("restore", "Restored.")),
    ),
  );
}
