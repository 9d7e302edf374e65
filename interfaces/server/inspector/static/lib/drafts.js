// What the browser keeps for each agent: text that is typed but not yet sent, and small choices.

import { server } from "./api.js";

const PREFIX = "agent ";
const SWEPT_AT_ONCE = 1000;

/** For what is typed before there is an agent. */
export const NO_AGENT = { id: "new", erasures: 0 };

const read = (id) => JSON.parse(localStorage.getItem(PREFIX + id));

const agentsWithDrafts = () =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(PREFIX))
    .map((key) => key.slice(PREFIX.length));

export const lastAgent = {
  get: () => localStorage.getItem("last agent"),
  set: (id) => localStorage.setItem("last agent", id),
};

export const dropDrafts = (id) => localStorage.removeItem(PREFIX + id);
export const dropAllDrafts = () => agentsWithDrafts().forEach(dropDrafts);

/** Drops the drafts of agents that were deleted or erased from while the page was closed. */
export async function sweepDrafts() {
  const ids = agentsWithDrafts()
    .filter((id) => id !== NO_AGENT.id)
    .slice(0, SWEPT_AT_ONCE);
  const counts = ids.length ? await server.ask("inspector/erasures", { ids }) : {};
  for (const id of ids) dropErasedDrafts({ id, erasures: counts[id] });
}

/** Drafts may hold what was erased, so none outlives an erasure, whoever asked for it. */
export function dropErasedDrafts({ id, erasures }) {
  if (read(id)?.erasures !== erasures) dropDrafts(id);
}

/** A value is any JSON. Setting one to nothing, or to empty text, removes it. */
export function draftsOf(agent) {
  const get = (name) => read(agent.id)?.values[name];

  function set(name, value) {
    const values = { ...read(agent.id)?.values, [name]: value === "" ? undefined : value };
    if (JSON.stringify(values) === "{}") return dropDrafts(agent.id);
    try {
      localStorage.setItem(PREFIX + agent.id, JSON.stringify({ erasures: agent.erasures, values }));
    } catch {
      // The browser's storage is full. The text is still in its field.
    }
  }

  /** Gives a field, or each named field of a form, its draft. Resetting the form drops them. */
  function keep(name, element) {
    const isForm = element.matches("form");
    const named = "[name]:not([type=file], [type=password], [type=radio], [type=checkbox], button)";
    for (const input of isForm ? element.querySelectorAll(named) : [element]) {
      const key = isForm ? `${name}/${input.name}` : name;
      if (get(key) !== undefined) input.value = get(key);
      input.addEventListener("input", () => set(key, input.value));
      if (isForm) element.addEventListener("reset", () => set(key));
    }
    return element;
  }

  return { get, set, keep };
}
