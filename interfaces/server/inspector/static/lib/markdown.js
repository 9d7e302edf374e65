// Shows Markdown. The server parses it, and sends a tree that holds only safe tags and links.

import { server } from "./api.js";
import { fill, h } from "./dom.js";
import { coalesced, pause } from "./timing.js";

// A reply that streams is parsed anew as it grows, but no more often than this.
const REST_MILLISECONDS = 60;
const waiting = new Map();

const parseWaiting = coalesced(async () => {
  const batch = [...waiting];
  waiting.clear();
  const texts = batch.map(([, text]) => text);
  const trees = await server.ask("inspector/markdown", texts);
  batch.forEach(([element], index) => {
    fill(element, trees[index].map(build)).classList.remove("verbatim");
  });
  await pause(REST_MILLISECONDS);
});

function build(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...children] = node;
  const link = tag === "a" && { target: "_blank", rel: "noreferrer", title: attributes.href };
  return h(tag, { ...attributes, ...link }, children.map(build));
}

/** The text stands as it was written until its tree has come, or if none does. */
export function markdown(text, element = h(".prose.verbatim")) {
  if (element.classList.contains("verbatim")) element.textContent = text;
  waiting.set(element, text);
  parseWaiting().catch(() => fill(element, text).classList.add("verbatim"));
  return element;
}
