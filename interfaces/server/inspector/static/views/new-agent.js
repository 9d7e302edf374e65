// Creates an agent. It is the first thing that an empty store shows.

import { server } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, form } from "../parts/controls.js";

export function newAgent(isFirst, onCreated) {
  const create = async ({ name, model, human }) => {
    onCreated(await server.post("inspector/agents", { name, model: model || null, human }));
  };
  return form(
    "card.welcome.stack",
    create,
    h("h1", isFirst ? "Create your first agent" : "New agent"),
    h("p.muted", "It remembers all that you tell it, and pages it back in when it matters."),
    field("Name", "name", { required: true, "data-first": true, placeholder: "ada" }),
    field("Model (optional)", "model", { placeholder: "The server's default" }),
    field("What it should know about you (optional)", "human", { rows: 3 }, "textarea"),
    h("button.primary", "Create agent"),
  );
}
