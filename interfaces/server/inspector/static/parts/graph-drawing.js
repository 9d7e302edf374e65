// Draws one node with its neighbours. Each has a row of its own, so no label can cover another.

import { icon } from "../lib/icons.js";

const ROW = 54;
const NARROW = 640;
const RADIUS = 16;
const HUES = { entity: "core", document: "pages" };
const FONTS = { centre: "650 16px", name: "550 14px", about: "400 12px" };
const STEPS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };

const ruler = document.createElement("canvas").getContext("2d");

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** As much of the text as fits, and its width. */
function fitted(text, font, room) {
  ruler.font = `${FONTS[font]} ${getComputedStyle(document.body).fontFamily}`;
  const letters = [...text].slice(0, 200);
  let shown = letters.join("");
  while (letters.length > 1 && ruler.measureText(shown).width > room) {
    letters.pop();
    shown = `${letters.join("").trimEnd()}…`;
  }
  return [shown, ruler.measureText(shown).width];
}

/** Two arcs, one on each side of the centre. */
function fanned(amount, width, half) {
  const onRight = Math.ceil(amount / 2);
  const height = Math.max(onRight * ROW + 72, 420);
  const [cx, cy] = [width / 2, height / 2];
  const reach = Math.max(half + 110, width * 0.25);
  const spots = Array.from({ length: amount }, (_, index) => {
    const side = index < onRight ? 1 : -1;
    const [row, rows] = side > 0 ? [index, onRight] : [index - onRight, amount - onRight];
    const dy = (row - (rows - 1) / 2) * Math.min((height - 72) / rows, 1.6 * ROW);
    const [x, y] = [cx + side * reach * (1 - 0.2 * (dy / cy) ** 2), cy + dy];
    const [from, to] = [cx + side * half, x - side * RADIUS];
    const bend = (from + to) / 2;
    const path = `M${from},${cy} C${bend},${cy} ${bend},${y} ${to},${y}`;
    // Where that curve is at 0.8.
    const chip = [0.008 * from + 0.48 * bend + 0.512 * to, cy + 0.896 * dy];
    return { x, y, side, path, chip, room: cx - Math.abs(x - cx) - RADIUS - 24 };
  });
  return { height, centre: [cx, cy], spots };
}

/** One column, on a stem that hangs from the centre. */
function stacked(amount, width, half) {
  const spots = Array.from({ length: amount }, (_, index) => {
    const [x, y] = [108, 100 + index * ROW];
    const path = `M30,${y - 16} q0,16 16,16 H${x - RADIUS}`;
    return { x, y, side: 1, path, chip: [64, y], room: width - x - RADIUS - 20 };
  });
  const stem = amount > 0 && `M30,50 V${spots.at(-1).y - 16}`;
  return { height: 84 + amount * ROW, centre: [12 + half, 36], spots, stem };
}

function glyph({ kind, name }) {
  if (kind === "entity") {
    const initial = shape("text", { class: "initial" }, [...name][0].toUpperCase());
    return [shape("circle", { class: "glyph", r: RADIUS }), initial];
  }
  const square = { x: -RADIUS, y: -RADIUS, width: 2 * RADIUS, height: 2 * RADIUS, rx: 9 };
  const lines = icon("documents").firstChild;
  return [shape("rect", { class: "glyph", ...square }), shape("g", { class: "lines" }, lines)];
}

function branch({ node, href, about, isPast, weight, onOpen }, { x, y, side, path, chip, room }) {
  const label = (font, text, dy) => {
    const place = { x: side * (RADIUS + 10), y: dy, "text-anchor": side > 0 ? "start" : "end" };
    return shape("text", { class: font, ...place }, fitted(text, font, room)[0]);
  };
  const key = `${node.kind} ${node.id}`;
  const target = { x: side > 0 ? -22 : -room - 30, y: -23, width: room + 52, height: 46, rx: 12 };
  const link = shape(
    "a",
    { href, "data-key": key },
    shape("title", {}, `${node.name}, ${node.kind}: ${about}`),
    shape(
      "g",
      { transform: `translate(${x} ${y})` },
      shape("rect", { class: "target", ...target }),
      glyph(node),
      label("name", node.name, -2),
      label("about", about, 14),
    ),
  );
  const evidence = shape(
    "g",
    {
      class: "chip",
      role: "button",
      tabindex: 0,
      transform: `translate(${chip})`,
      onclick: onOpen,
      onkeydown: (event) =>
        ["Enter", " "].includes(event.key) && (event.preventDefault(), onOpen()),
    },
    shape("title", {}, `What links ${node.name}`),
    shape("circle", { class: "target", r: 20 }),
    shape("circle", { r: 11 }),
    shape("text", {}, String(weight)),
  );
  const kind = { class: isPast ? "twig past" : "twig", "data-section": HUES[node.kind] };
  return shape("g", kind, shape("path", { class: "edge", d: path }), link, evidence);
}

/** Arrow keys go round the nodes. */
export function moveFocus(event) {
  if (!STEPS[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  const links = [...event.currentTarget.querySelectorAll("a")];
  const at = links.indexOf(event.target.closest(".twig")?.querySelector("a"));
  links.at(at < 0 ? 0 : (at + STEPS[event.key]) % links.length)?.focus();
}

/** A branch has its `node`, an `href`, a line `about` it, a `weight`, `isPast` and `onOpen`. */
export function drawGraph(centre, branches, width) {
  const isNarrow = width < NARROW;
  const [name, length] = fitted(centre.name, "centre", isNarrow ? width - 72 : width * 0.18);
  const half = length / 2 + 22;
  const layout = (isNarrow ? stacked : fanned)(branches.length, width, half);
  const { height } = layout;
  return shape(
    "svg",
    { width, height, role: "group", "aria-label": `Around ${centre.name}` },
    layout.stem && shape("path", { class: "stem", d: layout.stem }),
    shape(
      "g",
      {
        class: "centre",
        transform: `translate(${layout.centre})`,
        "data-section": HUES[centre.kind],
      },
      shape("title", {}, centre.name),
      shape("rect", { x: -half, y: -21, width: 2 * half, height: 42, rx: 21 }),
      shape("text", {}, name),
    ),
    branches.map((each, index) => branch(each, layout.spots[index])),
  );
}
