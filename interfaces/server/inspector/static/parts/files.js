// How files come into the page: chosen in the browser's dialog, or dropped.

import { h } from "../lib/dom.js";

/** It is emptied after each choice, so that the same file can be chosen again. */
export function fileInput(take, properties) {
  const onchange = () => {
    take([...input.files]);
    input.value = "";
  };
  const input = h("input", { type: "file", onchange, ...properties });
  return input;
}

/**
 * Takes what is dropped anywhere on the page, since a file that missed `zone` would take the page's
 * place. `zone` has the class "dropping" while files are held over the page.
 */
export function acceptDrops({ signal }, zone, take) {
  const onDrag = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") take([...event.dataTransfer.files]);
  };
  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag, { signal });
}
