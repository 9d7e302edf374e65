// The sheet in which another agent is found and chosen.

import { client } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { failure } from "./controls.js";
import { dialog } from "./dialog.js";
import { pagedList } from "./paged-list.js";

const PAGE = 10;
const STEPS = { ArrowDown: 1, ArrowUp: -1 };

/** `place` is where the reader is, if that is with an agent. The view stays the same. */
export async function chooseAgent(place) {
  const visit = new AbortController();
  const api = client("inspector/agents", visit.signal);
  const hint = "Find an agent";
  const search = h("input", { type: "search", "aria-label": hint, placeholder: hint });
  const list = h(".options");
  const found = h(".stack", h("p.muted", "Loading…"));
  const content = h(".stack", { onkeydown }, search, found);
  const sheet = dialog(visit, "Agents", content);
  sheet.classList.add("question", "high");
  sheet.addEventListener("close", () => visit.abort());
  search.focus();

  function draw({ id, name }) {
    const href = `#/${id}/${place?.view ?? "chat"}`;
    const mark = { "aria-current": id === place?.agent.id && "true" };
    return h("a.clipped", { href, title: name, onclick: () => sheet.close(), ...mark }, name);
  }

  // An arrow only moves the focus. It takes Enter to go anywhere.
  async function onkeydown(event) {
    if (event.key in STEPS) {
      event.preventDefault();
      const stops = [search, ...list.children];
      stops[stops.indexOf(event.target) + STEPS[event.key]]?.focus();
    } else if (event.key === "Enter" && event.target === search && !event.isComposing) {
      event.preventDefault();
      if (await filter()) list.firstElementChild?.click();
    }
  }

  const load = ({ offset, limit }) => api.get("", { query: search.value, offset, limit });
  const none = h("p.muted", { role: "status" }, "No agent was found.");
  const listing = pagedList(visit, { load, key: ({ id }) => id, draw, none, list, size: PAGE });
  const filter = () =>
    listing
      .then(({ restart }) => restart())
      .then(
        () => true,
        () => false,
      );
  search.oninput = filter;
  fill(found, await listing.then(({ element }) => element, failure));
}
