// Brings old chats and agents in, and takes this agent out.

import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { button, page, section } from "../parts/controls.js";
import { importer } from "../parts/importer.js";

export function transfer(place) {
  const { name } = place.agent;
  const outcome = h("p.note.good", { role: "status" });

  const download = (form, file) => async () => {
    fill(outcome);
    const headers = await place.own.download("/export", file, { form });
    const masked = Number(headers.get("pagefault-masked"));
    fill(
      outcome,
      `Exported ${file}.`,
      masked &&
        ` In it, ${count(masked, "key")} from memory ${masked === 1 ? "is" : "are"} masked.`,
    );
  };

  return page(
    "Import and export",
    "Bring your history with you, and take everything away again.",
    section(
      "Import",
      "A file grants nothing and runs nothing. The report names all that was left out.",
      h(
        "dl.terms",
        h("dt", "Old chats"),
        h(
          "dd",
          `The zip from ChatGPT or Claude, or JSON Lines. They go into the memory of ${name}, and importing them again adds only what is new.`,
        ),
        h("dt", "An Agent File"),
        h("dd", "A .af file from Pagefault or Letta. It becomes a new agent, and replaces none."),
      ),
      importer(place),
    ),
    section(
      "Export",
      "An export holds all that the agent remembers. Erasing something later does not reach it.",
      h(
        "dl.terms",
        h("dt", "Agent File"),
        h("dd", "The whole agent, to import into Pagefault or Letta."),
        h("dt", "Markdown"),
        h("dd", "A zip of its chats and memory as pages that you can read."),
      ),
      h(
        ".row",
        button([icon("out"), "Download Agent File"], download("af", `${name}.af`), "primary"),
        button([icon("out"), "Download Markdown"], download("markdown", `${name}.zip`)),
      ),
      outcome,
    ),
  );
}
