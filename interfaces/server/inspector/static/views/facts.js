// Facts on a timeline: when each held, and what took its place.

import { fill, h } from "../lib/dom.js";
import { day, words } from "../lib/format.js";
import { button, empty, field, inParts, page } from "../parts/controls.js";
import { refButton } from "../parts/refs.js";

const DAY = 86_400_000;

export async function facts(place) {
  const chart = h(".stack");
  const oninput = ({ target }) => draw(target.value);
  const filter = field("Filter", "filter", {
    type: "search",
    placeholder: "A name or a word",
    oninput,
  });
  let all;

  async function reload() {
    all = await place.api.get("/facts", { past: true });
    filter.hidden = !all.length;
    draw(filter.control.value);
  }

  function draw(wanted) {
    const shown = all.filter(({ text }) => text.toLowerCase().includes(wanted.toLowerCase()));
    const advice = "The agent draws facts from its conversations once they have gone quiet.";
    if (shown.length) fill(chart, timeline(place, shown, reload));
    else if (all.length) fill(chart, empty("facts", "No fact matches", "Try a shorter word."));
    else fill(chart, empty("facts", "No facts yet", advice));
  }

  await reload();
  const about = "What the agent holds to be true, and when. A newer fact ends the one it replaces.";
  return page("Facts", about, filter, chart);
}

function span({ kind, held_from: from, held_until: until }) {
  if (until && Date.parse(until) < Date.parse(from)) return "withdrawn";
  if (kind === "event") return "event";
  if (until) return `${day(from)} to ${day(until)}`;
  return `${Date.parse(from) > Date.now() ? "planned from" : "since"} ${day(from)}`;
}

function timeline(place, facts, onChanged) {
  const times = facts
    .flatMap((fact) => [fact.held_from, fact.held_until ?? []].flat())
    .map(Date.parse);
  const start = times.reduce((a, b) => Math.min(a, b));
  const latest = times.reduce((a, b) => Math.max(a, b), Date.now());
  const length = Math.max(latest - start, DAY) * 1.05;
  const along = (when) => (Date.parse(when) - start) / length;

  function row(fact) {
    const { held_from: from, held_until: until } = fact;
    const restore = () => place.api.post(`/facts/${fact.ref}/restore`).then(onChanged);
    const relation = `${fact.ended ? "no longer " : ""}${words(fact.relation)} `;
    const isEvent = fact.kind === "event";
    const end = Math.max(along(from), until ? along(until) : isEvent ? along(from) + 0.01 : 1);
    return h(
      fact.superseded_by ? ".fact.past" : ".fact",
      h(
        "div",
        isEvent ? h("p", fact.text) : h("p", h("span.muted", relation), h("strong", fact.value)),
        h(
          ".caption",
          refButton(place, fact.ref),
          span(fact),
          fact.superseded_by && button("Restore", restore, "link"),
        ),
      ),
      h(".track", h("i", { "--from": along(from), "--until": end })),
    );
  }

  const ticks = () =>
    [day(start), day(start + length / 2), "onward"].map((text) => h("span", text));
  const subject = ([name, about]) => {
    const ordered = [...Map.groupBy(about, (fact) => fact.relation).values()].flat();
    return h("section.card", h(".fact", h("h2", name), h(".axis", ticks())), inParts(ordered, row));
  };
  return inParts([...Map.groupBy(facts, (fact) => fact.subject)], subject, 20);
}
