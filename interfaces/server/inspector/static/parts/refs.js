// A ref as a button, and the sheet in which it opens.

import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { badge, button, loader } from "./controls.js";

export const refButton = (place, ref) =>
  h("button.ref", { type: "button", title: `Open ${ref}`, onclick: () => open(place, ref) }, ref);

/** One line that says what an item is and where it came from. */
export const caption = (place, item) =>
  h(
    ".caption",
    refButton(place, item.ref),
    h("strong", item.speaker ?? item.role ?? item.kind),
    h("time", moment(item.created_at)),
    item.outside_sources.map((source) => badge(`from ${source}`, "warn")),
    item.tags.map((tag) => badge(tag)),
  );

async function open(place, ref) {
  const body = h(".stack");
  const show = loader(body, async (number) => {
    const page = await place.api.get(`/pages/${encodeURIComponent(ref)}`, { page: number });
    return [
      h("pre.verbatim", { tabindex: 0 }, page.shown),
      h(
        ".row",
        number > 1 && button("Previous page", () => show(number - 1)),
        number < page.pages && button("Next page", () => show(number + 1)),
        h("a.push", { href: place.link("erase", { ref }) }, "Erase it…"),
      ),
    ];
  });
  const title = h("h2", `${ref}, as the model would page it in`);
  const sheet = h(
    "dialog.card",
    { "aria-label": ref, closedby: "any", onclose: () => sheet.remove() },
    h(
      ".stack",
      h(
        ".row",
        title,
        button("Close", () => sheet.close(), "push"),
      ),
      body,
    ),
  );
  await show(1);
  place.signal.addEventListener("abort", () => sheet.close());
  document.body.appendChild(sheet).showModal();
}
