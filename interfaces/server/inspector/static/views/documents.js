// The documents that the agent can search: to upload, to read with their citations, and to remove.

import { server, unlessGone } from "../lib/api.js";
import { h, region } from "../lib/dom.js";
import { count, moment, number } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { follow, unlessChanged } from "../lib/live.js";
import { badge, button, empty, form, page, toast } from "../parts/controls.js";
import { confirm } from "../parts/dialog.js";
import { filters } from "../parts/filters.js";
import { pagedList } from "../parts/paged-list.js";
import { passage } from "../parts/passage.js";
import { uploader } from "../parts/uploads.js";

const PASSAGES = 8;

export const documents = (place) => (place.query.has("open") ? reading(place) : shelf(place));

async function shelf(place) {
  const { wanted, search } = filters(place, ["query"], () => list.restart());
  const advice = "The agent searches what you upload, and cites the page that it used.";
  const watched = h(".stack.folders");
  const [archives, limits, list] = await Promise.all([
    place.api.get("/archives"),
    server.get("inspector/limits"),
    pagedList(place, {
      load: ({ offset, limit }) => place.api.get("/documents", { ...wanted, offset, limit }),
      key: (document) => document.ref,
      draw: (document) => row(place, document, () => list.refresh()),
      none: empty("documents", "No documents to show", advice),
      size: 30,
      list: h("ul.card.rows", { "aria-label": "Documents" }),
    }),
    place.may.everything &&
      follow(place, () => place.own.get("/folders"), region(watched, drawFolders)),
  ]);
  const writable = archives.filter((each) => !each.read_only).map((each) => each.name);
  return page(
    "Documents",
    "Files that the agent can search and read, in its own archive and in shared ones.",
    uploader(place, writable, limits.upload_bytes),
    watched,
    h(".row.toolbar", search("Filter", "Part of a name")),
    list.element,
  );
}

const drawFolders = (folders) =>
  folders.length > 0 &&
  h("ul.card.rows", { "aria-label": "Watched folders" }, folders.map(drawFolder));

const drawFolder = ({ path, archive, files, problem, skipped, more_skipped: more }) =>
  h(
    "li",
    h("p.mono", path),
    h(
      ".caption",
      problem ? badge("Cannot be read", "bad") : badge("Watched", "good"),
      h("span", count(files, "file")),
      archive && badge(`Shared: ${archive}`),
    ),
    problem && h("p.muted", problem),
    skipped.map(({ name, reason }) => h("p.muted", `Not read: ${name}. ${reason}`)),
    more > 0 && h("p.muted", `And ${number(more)} more.`),
  );

const about = (document) =>
  h(
    ".caption",
    h("span.mono", document.ref),
    h("span", count(document.chunks, "passage")),
    h("time", moment(document.stored_at)),
    document.archive && badge(`Shared: ${document.archive}`),
    document.read_only && badge("Read-only", "warn"),
  );

const row = (place, document, refresh) =>
  h(
    "li.document",
    { "data-section": "pages" },
    h("span.mark", icon("documents")),
    h(
      "div",
      h("a", { href: place.link("documents", { open: document.ref }) }, document.name),
      about(document),
    ),
    removal(place, document, refresh),
  );

function removal(place, document, refresh, onRemoved) {
  async function work() {
    const seen = { if_version: document.version };
    await unlessChanged(() => place.api.delete(`/documents/${document.ref}`, seen), refresh);
    toast(`Removed ${document.name}.`);
    onRemoved?.();
  }
  const who = document.archive ? `Every agent that shares ${document.archive}` : "The agent";
  const ask = () =>
    confirm(
      place,
      { title: `Remove ${document.name}?`, action: "Remove", danger: true, work, onStale: toast },
      h("p", `${who} will no longer find it. What was said or learned from it stays.`),
    );
  return !document.read_only && button("Remove", ask, "quiet", `Remove ${document.name}`);
}

async function reading(place) {
  const open = place.query.get("open");
  const sought = parseInt(place.query.get("passage"));
  const at = Math.max(1, parseInt(place.query.get("page")) || Math.ceil(sought / PASSAGES) || 1);
  const element = h(".page.stack.reading");
  const back = () => h("a.back", { href: place.link("documents") }, "← Documents");

  const stretch = { limit: PASSAGES, offset: (at - 1) * PASSAGES };
  const load = () => unlessGone(place.api.get(`/documents/${encodeURIComponent(open)}`, stretch));

  function draw(found) {
    if (!found) return [back(), empty("documents", "No such document", "It has been removed.")];
    const { document, passages } = found;
    const leave = () => (location.hash = place.link("documents"));
    return [
      back(),
      h("header", h("h1", document.name), about(document)),
      h(
        ".row",
        h("a", { href: place.link("graph", { document: document.ref }) }, "See it in the graph"),
        h(
          "span.push",
          removal(place, document, () => refresh(), leave),
        ),
      ),
      passages.length > 0 &&
        h(
          "article.card.rows",
          passages.map((each, index) =>
            Object.assign(passage(place, each), {
              ariaCurrent: stretch.offset + index + 1 === sought ? "true" : null,
            }),
          ),
        ),
      pager(place, open, at, Math.ceil(document.chunks / PASSAGES)),
    ];
  }

  const refresh = await follow(place, load, region(element, draw));
  requestAnimationFrame(() =>
    element.querySelector("[aria-current]")?.scrollIntoView({ block: "center" }),
  );
  return element;
}

function pager(place, open, at, pages) {
  const turnTo = (page) => (location.hash = place.link("documents", { open, page }));
  const step = (label, page) =>
    Object.assign(
      button(label, () => turnTo(page)),
      { disabled: page < 1 || page > pages },
    );
  const box = { type: "number", name: "page", min: 1, max: pages, value: at, required: true };
  return (
    Math.max(at, pages) > 1 &&
    form(
      "row.pager",
      ({ page }) => turnTo(page),
      step("Previous", Math.min(at - 1, pages)),
      h("label.page-number", "Part", h("input", box), `of ${number(pages)}`),
      step("Next", at + 1),
    )
  );
}
