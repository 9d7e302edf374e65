// One passage of a document under its citation, with the picture that it was read from.

import { address } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refButton } from "./refs.js";

export function passage(place, { ref, source, text, has_picture }) {
  const src = address(`v1/agents/${place.agent.id}/pictures/${ref}`);
  const [opening = "", heading] = text.match(/^#{1,6} (.+)(?:\n+|$)/) ?? [];
  return h(
    ".passage",
    h(".caption", refButton(place, ref), h("cite", source)),
    has_picture && h("img", { src, alt: `The picture in ${source}` }),
    heading && h("h2", { dir: "auto" }, heading),
    h("p.verbatim", { dir: "auto" }, text.slice(opening.length)),
  );
}
