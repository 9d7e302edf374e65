// Entities and documents, one node at a time. Each step is an address, so Back retraces it.

import { unlessGone } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { follow } from "../lib/live.js";
import { coalesced } from "../lib/timing.js";
import { empty, form, page, toast } from "../parts/controls.js";
import { dialog } from "../parts/dialog.js";
import { relationOf, statement } from "../parts/fact.js";
import { drawGraph, moveFocus } from "../parts/graph-drawing.js";
import { passage } from "../parts/passage.js";

const EDGES = 10;

const linkTo = (place, { kind, id }, more) => place.link("graph", { [kind]: id, ...more });

export async function graph(place) {
  const [entity, document] = [place.query.get("entity"), place.query.get("document")];
  const at = Math.max(1, parseInt(place.query.get("page")) || 1);
  const canvas = h(".canvas", {
    "data-first": Boolean(entity || document),
    tabindex: -1,
    onkeydown: moveFocus,
  });
  const footer = h(".row.keys");
  let shown, width;

  const asked = { entity, document, limit: EDGES, offset: (at - 1) * EDGES };
  const load = async () => (await unlessGone(place.api.get("/graph", asked))) ?? {};

  function draw() {
    const { centre, edges } = shown;
    const advice = document
      ? "That document has been removed."
      : "It grows from the agent's facts, and from the documents that you give it.";
    if (!centre) return fill(canvas, empty("graph", "Nothing to draw", advice));
    const branches = edges.map((edge) => branchOf(place, centre, edge));
    const none = !edges.length && h("p.muted", `Nothing${at > 1 ? " more" : ""} is linked to it.`);
    if (width) refill(canvas, drawGraph(centre, branches, width), none);
  }

  await follow(place, load, (surroundings) => {
    shown = surroundings;
    refill(footer, shown.centre && legend(place, shown, at));
    draw();
  });
  const watcher = new ResizeObserver(() => {
    if (width !== (width = canvas.clientWidth)) requestAnimationFrame(draw);
  });
  watcher.observe(canvas);
  place.signal.addEventListener("abort", () => watcher.disconnect());
  return page(
    "Graph",
    "Choose a name to walk there, or the number on a line to see what links the two.",
    finder(place),
    h("section.card.graph", { "aria-label": "Graph" }, canvas, footer),
  );
}

function branchOf(place, centre, edge) {
  const { node, facts, passages } = edge;
  const holds = (fact) => !fact.ended && ["current", "planned", "event"].includes(fact.status);
  const isPast = !passages.length && !facts.some(holds);
  return {
    node,
    href: linkTo(place, node),
    about: facts.length ? relation(node, facts.find(holds) ?? facts[0]) : mention(centre, edge),
    isPast,
    weight: facts.length + passages.length,
    onOpen: () => evidence(place, centre, edge),
  };
}

function relation(node, fact) {
  const isSubject = fact.subject === node.name;
  const said = isSubject ? `${relationOf(fact)} ${fact.value}` : relationOf(fact);
  const when = { superseded: "formerly", expired: "formerly", planned: "planned" }[fact.status];
  return when ? `${when}: ${said}` : said;
}

function mention(centre, { node, by }) {
  if (node.kind === "entity") return "named in it";
  return centre.kind === "entity" ? `names ${by[0]}` : `linked by ${by.join(", ")}`;
}

function evidence(place, centre, { node, facts, passages }) {
  dialog(
    place,
    `${centre.name} and ${node.name}`,
    h(
      ".rows",
      facts.map((fact) => statement(place, fact)),
      passages.map((each) => passage(place, each)),
    ),
    h("a", { href: linkTo(place, node) }, `Walk to ${node.name}`),
  );
}

function legend(place, { centre, has_more }, at) {
  const key = (hue, text) => h("span.key", { "data-section": hue }, text);
  const step = (text, page) => h("a", { href: linkTo(place, centre, { page }) }, text);
  const [href, text] =
    centre.kind === "document"
      ? [place.link("documents", { open: centre.id }), "Read it"]
      : [place.link("facts", { query: centre.name }), "Its facts"];
  return [
    key("core", "Entity"),
    key("pages", "Document"),
    h("span.key.past", "No longer so"),
    h("a.push", { href }, text),
    at > 1 && step("Previous links", at - 1),
    has_more && step("More links", at + 1),
  ];
}

function finder(place) {
  const found = h("ul.found", { "aria-label": "Matches" });
  const status = h("p.muted", { role: "status" });
  const match = (node) =>
    h(
      "li",
      h(
        "a",
        { href: linkTo(place, node), "data-section": node.kind === "entity" ? "core" : "pages" },
        h("span.key.clipped", node.name),
      ),
    );
  const search = coalesced(async () => {
    const name = box.value.trim();
    const nodes = name ? await place.api.get("/graph/nodes", { name, limit: 6 }) : [];
    fill(found, nodes.map(match));
    fill(status, name && !nodes.length && "No entity or document has that in its name.");
  });
  const box = h("input", {
    type: "search",
    "aria-label": "Find a node",
    placeholder: "Find a person, a thing or a document",
    maxlength: 200,
    oninput: () => search().catch((error) => place.signal.aborted || toast(error.message)),
  });
  const walkToFirst = () => search().then(() => found.querySelector("a")?.click());
  // Or the focus would come back to the box, and not to the drawing.
  found.onclick = () => box.blur();
  return form("stack.node-search", walkToFirst, box, found, status);
}
