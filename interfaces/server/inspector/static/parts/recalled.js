// What automatic recall brought up for a message, and why, as the server recorded it then.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { unfolding } from "./controls.js";
import { refButton } from "./refs.js";

export const recalled = (place, turn) =>
  unfolding("recalled", `Recalled ${count(turn.recalled, "item")}`, async () => {
    const items = await place.api.get(`/turns/${turn.id}/recalled`);
    const entries = items.map((item) => entry(place, item));
    return h("ul", { "data-section": "recalled" }, entries);
  });

function entry(place, item) {
  if (item.text === null) return h("li.muted", `${item.ref} has been removed since.`);
  return h(
    "li",
    h(".caption", refButton(place, item.ref), h("strong", item.label)),
    h("p", item.text),
    h(".caption", reasons(place, item)),
  );
}

function reasons(place, item) {
  const { words, similarity, later_than: earlier, linked_from: origin, linked_by: name } = item;
  const marked = words.flatMap((word) => [" ", h("mark", word)]);
  const known = [
    origin &&
      h("span", "Linked from ", refButton(place, origin), name && [" by ", h("mark", name)]),
    words.length > 0 && h("span", "Shares the words", marked),
    similarity && h("span", `Similarity of meaning ${similarity.toFixed(2)}`),
    earlier && h("span", "Said later than ", refButton(place, earlier), ", and may change it"),
  ].filter(Boolean);
  return known.length ? known : "The search ranked it among the best. No more was recorded.";
}
