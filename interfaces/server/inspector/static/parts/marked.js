// Text with some stretches of it marked.

import { h } from "../lib/dom.js";

/** Each mark is a start and an end, in order. They count code points, and may overlap. */
export function marked(text, marks) {
  const letters = [...text];
  const cut = (from, to) => letters.slice(from, to).join("");
  let done = 0;
  const pieces = marks.map(([start, end]) => {
    const from = Math.max(start, done);
    return [cut(done, from), h("mark", cut(from, (done = end)))];
  });
  return h("p.verbatim", { dir: "auto" }, pieces, cut(done));
}
