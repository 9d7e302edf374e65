// A long list, of which one page is fetched, shown and kept current.

import { fill, h, holdFocus, keyedList } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { follow } from "../lib/live.js";
import { button } from "./controls.js";

/**
 * `load({ last, offset, limit })` resolves to the items that come after `last`, the final item of
 * the page before. `none` is shown in place of an empty list. `restart` is for when a filter changes.
 */
export async function pagedList(place, { load, key, draw, none, size = 50, list = h(".stack") }) {
  const show = keyedList(list, { key, draw, version: JSON.stringify });
  const range = h("span.muted", { role: "status" });
  const previous = button("Previous", () => turnTo(shown.trail.slice(0, -1)));
  const next = button("Next", () => turnTo([...shown.trail, shown.items[size - 1]]));
  const pager = h(".row.pager", previous, range, next);
  const element = h(".stack", none, list, pager);
  let wanted = [];
  let shown;

  async function fetchPage(trail) {
    const items = await load({ last: trail.at(-1), offset: trail.length * size, limit: size + 1 });
    return items.length || !trail.length ? { trail, items } : fetchPage(trail.slice(0, -1));
  }

  function showPage(page) {
    const { trail, items } = (shown = page);
    const [offset, amount] = [trail.length * size, show(items.slice(0, size)).length];
    fill(range, `${number(offset + 1)} to ${number(offset + amount)}`);
    [previous.disabled, next.disabled] = [!offset, items.length <= size];
    pager.hidden = previous.disabled && next.disabled;
    if (none) none.hidden = amount > 0;
  }

  async function turnTo(trail) {
    wanted = trail;
    await refresh();
    holdFocus(element);
    list.firstElementChild?.scrollIntoView({ block: "nearest" });
  }

  const refresh = await follow(place, () => fetchPage(wanted), showPage);
  return { element, refresh, restart: () => ((wanted = []), refresh()) };
}
