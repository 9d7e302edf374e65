// Creates an agent. It is the first thing that an empty store shows.

import { client } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { draftsOf, NO_AGENT } from "../lib/drafts.js";
import { words } from "../lib/format.js";
import { cards, field, form, suggesting, zoneField } from "../parts/controls.js";
import { importer } from "../parts/importer.js";

const BLANK = { name: "", about: "A helpful assistant that you shape yourself.", withheld: {} };

const titleOf = ({ name }) => (name ? name[0].toUpperCase() + name.slice(1) : "Blank");

export async function newAgent({ signal }, isFirst) {
  const api = client("inspector", signal);
  const drafts = draftsOf(NO_AGENT);
  const [models, presets] = await Promise.all([api.get("/models"), api.get("/presets")]);
  const withheld = h("p.note.warn", { role: "status" });

  function choose(name) {
    drafts.set("preset", name);
    const grants = Object.entries(presets.find((each) => each.name === name)?.withheld ?? {});
    const needs = grants.map(([grant, value]) => `${words(grant)} (${value})`).join(" and ");
    fill(
      withheld,
      needs && [
        `It works best with ${needs}. This page grants nothing, so give it those afterwards with `,
        h("code", "pagefault grant"),
        ".",
      ],
    );
  }

  async function create({ name, preset, model, timezone, human }) {
    const chosen = { preset, model: model.trim() || null, timezone: timezone.trim() };
    const agent = await api.post("/agents", { name, human, ...chosen });
    editor.reset();
    drafts.set("preset");
    if (!signal.aborted) location.hash = `#/${agent.id}/chat`;
  }

  const option = (each) => [each.name, titleOf(each).replaceAll("-", " "), each.about];
  const chosen = drafts.get("preset") ?? "";
  choose(chosen);
  const editor = form(
    "card.stack.roomy",
    create,
    h(
      "header",
      h("h1", isFirst ? "Create your first agent" : "New agent"),
      h("p.muted", "It remembers all that you tell it, and pages it back in when it matters."),
    ),
    field("Name", "name", { required: true, "data-first": true, placeholder: "ada" }),
    cards("Start from", "preset", [BLANK, ...presets].map(option), chosen, choose),
    withheld,
    h(
      ".pair",
      suggesting("Model (optional)", "model", models, { placeholder: models[0] }),
      zoneField(),
    ),
    field("What it should know about you (optional)", "human", { rows: 3 }, "textarea"),
    h("button.primary", "Create agent"),
  );
  const moving = h(
    "section.card.stack.roomy",
    h(
      "header",
      h("h2", "Or bring one with you"),
      h("p.muted", "Import an Agent File (.af) from Pagefault or Letta."),
    ),
    importer({ signal }),
  );
  return h(".page.slim.stack", drafts.keep("agent", editor), moving);
}
