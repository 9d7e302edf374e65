// A ref as a button, and the sheet in which it opens.

import { h } from "../lib/dom.js";
import { moment, number } from "../lib/format.js";
import { badge, button, loader } from "./controls.js";
import { dialog } from "./dialog.js";

const SOURCES = 2;

export const refButton = (place, ref) =>
  h(
    "button.ref",
    { type: "button", title: `Open ${ref}`, onclick: () => openRef(place, ref) },
    ref,
  );

/** A reply has a source for each file that was in its window, so most are behind a button. */
export function outsideSources(place, { outside_sources: sources }) {
  const badges = (some) => some.map((source) => badge(`from ${source}`, "warn"));
  if (sources.length <= SOURCES + 1) return badges(sources);
  const onclick = () => dialog(place, "Outside sources", h(".row", badges(sources)));
  const rest = `and ${number(sources.length - SOURCES)} more`;
  return [badges(sources.slice(0, SOURCES)), h("button.ref", { type: "button", onclick }, rest)];
}

/** One line that says what an item is and where it came from. */
export const caption = (place, item) =>
  h(
    ".caption",
    refButton(place, item.ref),
    h("strong", item.speaker ?? item.role ?? item.kind),
    h("time", moment(item.created_at)),
    outsideSources(place, item),
    item.tags.map((tag) => badge(tag)),
  );

export function openRef(place, ref) {
  const body = h(".stack", h("p.muted", "Opening…"));
  const show = loader(body, async (number) => {
    const page = await place.api.get(`/pages/${encodeURIComponent(ref)}`, { page: number });
    const link = (view, query, label) =>
      h("a", { href: place.link(view, query), onclick: () => sheet.close() }, label);
    return [
      h("pre.verbatim", { tabindex: 0 }, page.shown),
      h(
        ".row",
        number > 1 && button("Previous page", () => show(number - 1)),
        number < page.pages && button("Next page", () => show(number + 1)),
        h("span.push"),
        /^m\d+$/.test(ref) && link("chat", { at: ref }, "Show in Chat"),
        link("erase", { ref }, "Erase it…"),
      ),
    ];
  });
  const sheet = dialog(place, `${ref}, as the model would page it in`, body);
  return show(1);
}
