// The tree of summaries, which opens level by level down to the original messages.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { empty, inParts, page, unfolding } from "../parts/controls.js";
import { conversationPicker } from "../parts/conversations.js";
import { caption } from "../parts/refs.js";

export async function summaries(place) {
  const [{ summary }, picker] = await Promise.all([
    place.api.get("/working", { conversation: place.conversation }),
    conversationPicker(place),
  ]);
  const advice = "When the window fills, its oldest messages are folded into a summary.";
  return page(
    "Summaries",
    "What stands in for the messages that left the window. Each opens to what it covers.",
    picker,
    summary ? node(place, summary, true) : empty("summaries", "Nothing has been folded", advice),
  );
}

function node(place, item, open = false) {
  const calls = (item.calls ?? []).map((call) => `${call.name}(${call.arguments})`);
  const text = h("p.verbatim", [item.text, ...calls].join("\n").trim());
  if (item.kind !== "summary") return h(".leaf", caption(place, item), text);
  const sources = unfolding("branch", `Covers ${coverage(item)}`, async () => {
    const covered = await place.api.get(`/items/${item.ref}/sources`);
    return inParts(covered, (source) => node(place, source));
  });
  sources.open = open;
  return h(
    ".node",
    h(".card.stack", { "data-section": "summary" }, caption(place, item), text),
    sources,
  );
}

function coverage({ derived_from: refs }) {
  const earlier = refs.filter((ref) => ref.startsWith("s"));
  return [...earlier, count(refs.length - earlier.length, "message")].join(" and ");
}
