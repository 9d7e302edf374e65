// Sheets that open over a view, and close when the reader leaves it.

import { h } from "../lib/dom.js";
import { button, form } from "./controls.js";

function open({ signal }, kind, title, content) {
  const properties = { "aria-label": title, closedby: "any", onclose: () => sheet.remove() };
  const sheet = h(`dialog.${kind}`, properties, content);
  signal?.addEventListener("abort", () => sheet.close());
  if (!signal?.aborted) document.body.appendChild(sheet).showModal();
  return sheet;
}

/** Returns the open element, which has `close()`. */
export function dialog(place, title, ...children) {
  const close = button("Close", () => sheet.close(), "quiet.push");
  const heading = h(".row.heading", h("h2", title), close);
  const sheet = open(place, "card", title, h(".stack", heading, children));
  return sheet;
}

/**
 * Asks before `work` is done, and resolves to whether it was. `work` gets the fields among
 * `children` by name. What it throws is shown in the sheet, which stays open. But one that is
 * given `onStale` is about a version, and closes if that is no longer the server's.
 */
export function confirm(place, { title, action, danger = false, work, onStale }, ...children) {
  const submit = async (fields) => {
    try {
      await work?.(fields);
      sheet.close("done");
    } catch (error) {
      if (!onStale || error.status !== 409) throw error;
      onStale(error.message);
      sheet.close();
    }
  };
  const cancel = button("Cancel", () => sheet.close(), "push");
  const buttons = h(".row", cancel, h(danger ? "button.danger" : "button.primary", action));
  const content = form("stack", submit, h("h2", title), children, buttons);
  const sheet = open(place, "card.question", title, content);
  return new Promise((resolve) => {
    sheet.addEventListener("close", () => resolve(sheet.returnValue === "done"));
  });
}

/** A small picture, which opens in a sheet at its full size. */
export function enlargeable(place, selector, { src, alt, ...size }) {
  const onclick = () => dialog(place, alt, h("img.enlarged", { src, alt }));
  return h(selector, { type: "button", onclick }, h("img", { src, alt, loading: "lazy", ...size }));
}
