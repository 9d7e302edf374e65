// One query over messages, summaries and archival memory.

import { address } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { day } from "../lib/format.js";
import { badge, field, form, page } from "../parts/controls.js";
import { bounds, checkOrder, dayFields } from "../parts/days.js";
import { enlargeable } from "../parts/dialog.js";
import { filters } from "../parts/filters.js";
import { marked } from "../parts/marked.js";
import { pagedList } from "../parts/paged-list.js";
import { caption, refButton } from "../parts/refs.js";

const TIERS = {
  messages: { title: "Messages", about: "Of every conversation", size: 10 },
  archival: { title: "Archival", about: "Notes, documents, facts and episodes", size: 10 },
  summaries: { title: "Summaries", about: "The latest, and those of the best matches", size: 4 },
};
const STATUSES = {
  current: ["Current", "good"],
  planned: ["Planned", "warn"],
  superseded: ["Superseded", "warn"],
  expired: ["Expired", "warn"],
  withdrawn: ["Withdrawn", "warn"],
};

export async function search(place) {
  const restart = () => Promise.all(tiers.map((tier) => tier.restart()));
  const { wanted, set } = filters(place, ["query", "from", "to"], restart);
  const tiers = await Promise.all(Object.keys(TIERS).map((tier) => results(place, tier, wanted)));
  const [messages, archival, summaries] = tiers.map(({ element }) => element);
  const box = { type: "search", "data-first": true, placeholder: "Words, or a question" };
  return page(
    "Search",
    `What the agent was told and has stored, even if it no longer holds. With no query, the newest
      comes first. Dates are in ${place.agent.settings.timezone}.`,
    form(
      "row.fields",
      (fields) => (checkOrder(fields), set(fields)),
      field("Query", "query", { ...box, maxlength: 1000, value: wanted.query }),
      dayFields(wanted),
      h("button.primary", "Search"),
    ),
    h(".columns", messages, h(".stack.tiers", archival, summaries)),
  );
}

async function results(place, tier, wanted) {
  const { title, about, size } = TIERS[tier];
  const none = h("p.note");
  let known = { hits: [] };

  // A search may cost a call to an embedder, so it is repeated only if memory has changed.
  async function load({ offset, limit }) {
    const asked = { query: wanted.query, ...bounds(wanted), offset, limit };
    const last = known;
    const refs = last.hits.map(({ ref }) => ref);
    const { version, statuses } = await place.own.ask("/search/standing", { refs });
    const key = JSON.stringify([asked, version]);
    if (key !== last.key || last.hits.some(({ ref, status }) => statuses[ref] !== status))
      known = { key, hits: await place.own.get(`/search/${tier}`, asked) };
    else known = last;
    const isNarrowed = Object.values(wanted).some(Boolean);
    none.textContent = isNarrowed ? "Nothing found." : "Nothing here yet.";
    return known.hits;
  }

  const draw = (hit) => card(place, hit);
  const list = await pagedList(place, { load, key: (hit) => hit.ref, draw, none, size });
  const heading = h(".eyebrow", h("h2", title), h("span.push", about));
  const element = h("section.stack", { "aria-label": title }, heading, list.element);
  async function restart() {
    element.ariaBusy = "true";
    await list.restart().finally(() => (element.ariaBusy = null));
  }
  return { element, restart };
}

function card(place, hit) {
  const line = caption(place, hit);
  const until = hit.status === "superseded" && hit.held_until;
  if (STATUSES[hit.status]) line.append(badge(...STATUSES[hit.status]));
  if (until) line.append(h("span", `held until ${day(until)}`));
  const pictures = Array.from({ length: hit.pictures }, (_, n) => picture(place, hit.ref, n + 1));
  const step = ({ ref, source, name }) =>
    h("span", refButton(place, ref), source && ` (${source})`, ` by “${name}”`);
  return h(
    "article.card.hit",
    line,
    marked(hit.text, hit.marks),
    pictures.length > 0 && h(".row", pictures),
    hit.via.length > 0 &&
      h(
        ".caption.via",
        hit.via.map((each, index) => [h("span", index ? "then" : "Reached from"), step(each)]),
      ),
    wayIn(place, hit),
  );
}

function wayIn({ link }, { message, conversation, document, passage, source }) {
  const way = (href, label, where) => h(".caption", h("a", { href }, label), h("span", where));
  if (message) return way(link("chat", { at: message }), "Show in Chat", conversation);
  if (document)
    return way(link("documents", { open: document, passage }), "Show in its document", source);
  return conversation && way(link("summaries", { conversation }), "Show Summaries", conversation);
}

function picture(place, ref, number) {
  const src = address(`v1/agents/${place.agent.id}/pictures/${ref}`, { number });
  return enlargeable(place, "button.thumbnail", { src, alt: `Picture ${number} of ${ref}` });
}
