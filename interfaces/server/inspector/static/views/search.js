// One query over recall and archival memory, side by side.

import { h } from "../lib/dom.js";
import { button, empty, field, form, loader, page } from "../parts/controls.js";
import { caption } from "../parts/refs.js";

const PAGE = 10;
const EXCERPT = 500;
const TIERS = {
  recall: ["Recall", "Every message and summary"],
  archival: ["Archival", "Notes, documents, facts and episodes"],
};

export async function search(place) {
  const tiers = Object.keys(TIERS).map((tier) => results(place, tier));
  const run = (filters) => Promise.all(tiers.map(({ show }) => show(filters)));
  await run({ query: "" });
  return page(
    "Search",
    "Everything on disk, found as the agent finds it. With no query, the newest comes first.",
    form(
      "row.fields",
      run,
      field("Query", "query", {
        type: "search",
        "data-first": true,
        placeholder: "Words, or a question",
      }),
      field("After", "after", { type: "date" }),
      field("Before", "before", { type: "date" }),
      h("button.primary", "Search"),
    ),
    h(
      ".columns",
      tiers.map(({ element }) => element),
    ),
  );
}

function results(place, tier) {
  const [title, about] = TIERS[tier];
  const list = h(".stack");

  async function load(filters, offset = 0) {
    const hits = await place.api.get(`/${tier}`, { ...filters, offset, limit: PAGE });
    if (!hits.length && !offset) {
      if (!Object.values(filters).some(Boolean)) return empty("search", "Nothing here yet", about);
      return empty("search", "Nothing found", "Try other words, or a wider span of time.");
    }
    const showMore = async () => more.replaceWith(...(await load(filters, offset + PAGE)));
    const more = button("Show more", showMore, "more");
    const cards = hits.map((hit) =>
      h("article.card.hit", caption(place, hit), h("p.verbatim", marked(hit.text, filters.query))),
    );
    return hits.length === PAGE ? [...cards, more] : cards;
  }

  const heading = h(".eyebrow", h("h2", title), h("span.push", about));
  return {
    element: h("section.stack", { "aria-label": title }, heading, list),
    show: loader(list, load),
  };
}

/** The stretch of text around the first of the query's words, with each of them marked. */
function marked(text, query) {
  const terms = query.match(/[\p{L}\p{N}]{3,}/gu) ?? [];
  const pattern = new RegExp(terms.length ? `(${terms.join("|")})` : "(?!)", "iu");
  const start = text.length > EXCERPT ? Math.max(text.search(pattern) - EXCERPT / 4, 0) : 0;
  const pieces = text.slice(start, start + EXCERPT).split(pattern);
  const shown = pieces.map((piece, index) => (index % 2 ? h("mark", piece) : piece));
  return [start > 0 && "… ", shown, start + EXCERPT < text.length && " …"];
}
