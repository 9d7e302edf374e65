// What a list is narrowed by. It is kept in the address, so that Back and a reload find it again.

import { h } from "../lib/dom.js";
import { coalesced } from "../lib/timing.js";
import { toast } from "./controls.js";

export function filters(place, names, onChange) {
  const wanted = Object.fromEntries(names.map((name) => [name, place.query.get(name) ?? ""]));
  const apply = coalesced(onChange);

  function set(changes) {
    Object.assign(wanted, changes);
    const given = Object.entries(wanted).filter(([, value]) => value);
    history.replaceState(null, "", place.link(place.view, Object.fromEntries(given)));
    apply().catch((error) => place.signal.aborted || toast(error.message));
  }

  const search = (label, placeholder) =>
    h("input", {
      type: "search",
      "aria-label": label,
      placeholder,
      maxlength: 200,
      value: wanted.query,
      oninput: ({ target }) => set({ query: target.value }),
    });

  return { wanted, set, search };
}
