// What the browser keeps for each agent: text that is typed but not yet sent, and small choices.

const PREFIX = "agent ";

const read = (id) => JSON.parse(localStorage.getItem(PREFIX + id));

export const agentsWithDrafts = () =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(PREFIX))
    .map((key) => key.slice(PREFIX.length));

export const dropDrafts = (id) => localStorage.removeItem(PREFIX + id);

/** Drafts may hold what was erased, so none outlives an erasure, whoever asked for it. */
export function dropErasedDrafts({ id, erasures }) {
  if (read(id)?.erasures !== erasures) dropDrafts(id);
}

/** A value is any JSON. Setting one to nothing, or to empty text, removes it. */
export function draftsOf(agent) {
  const get = (name) => read(agent.id)?.values[name];

  function set(name, value) {
    const values = { ...read(agent.id)?.values, [name]: value === "" ? undefined : value };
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
