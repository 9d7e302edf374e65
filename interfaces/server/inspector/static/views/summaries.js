// The tree of summaries, which opens level by level down to the original messages.

import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { follow } from "../lib/live.js";
import { button, empty, page, unfolding } from "../parts/controls.js";
import { conversationPicker } from "../parts/conversations.js";
import { inConversation } from "../parts/in-conversation.js";
import { caption } from "../parts/refs.js";

const PAGE = 50;

export const summaries = (place) => inConversation(place, draw);

async function draw(place, { id: conversation }) {
  const tree = h("div");
  const advice = "When the window fills, its oldest messages are folded into a summary.";
  // An erasure may change any level, so the tree is then opened afresh.
  const load = async () => {
    const { summary } = await place.api.get("/working", { conversation });
    return { summary, erasures: place.agent.erasures };
  };
  await follow(place, load, ({ summary }) =>
    fill(
      tree,
      summary ? node(place, summary, true) : empty("summaries", "Nothing has been folded", advice),
    ),
  );
  return page(
    "Summaries",
    "What stands in for the messages that left the window. Each opens to what it covers.",
    conversationPicker(place),
    tree,
  );
}

function node(place, item, open = false) {
  const calls = (item.calls ?? []).map((call) => `${call.name}(${call.arguments})`);
  const text = h("p.verbatim", [item.text, ...calls].join("\n").trim());
  if (item.kind !== "summary") {
    // A long one scrolls, which the keyboard must be able to do.
    if (item.text.length > 400) text.tabIndex = 0;
    return h(".leaf", caption(place, item), text);
  }
  const sources = unfolding("branch", `Covers ${coverage(item)}`, () => covered(place, item));
  sources.open = open;
  return h(
    ".node",
    h(".card.stack", { "data-section": "summary" }, caption(place, item), text),
    sources,
  );
}

async function covered(place, summary, offset = 0) {
  const items = await place.api.get(`/items/${summary.ref}/sources`, { offset, limit: PAGE + 1 });
  async function showMore() {
    const rest = await covered(place, summary, offset + PAGE);
    more.replaceWith(...rest);
    rest[0]?.querySelector("button")?.focus();
  }
  const more = button("Show more", showMore, "more");
  const nodes = items.slice(0, PAGE).map((item) => node(place, item));
  if (items.length > PAGE) return [...nodes, more];
  const erased = summary.derived_from.length - offset - items.length;
  return erased > 0 ? [...nodes, h("p.caption", `${erased} of them no longer stored.`)] : nodes;
}

function coverage({ derived_from: refs }) {
  const earlier = refs.filter((ref) => ref.startsWith("s"));
  return [...earlier, count(refs.length - earlier.length, "message")].join(" and ");
}
