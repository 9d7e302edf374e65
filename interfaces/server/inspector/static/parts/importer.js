// Uploads a file to import, and shows how far it has come and what became of it.

import { server } from "../lib/api.js";
import { h, region } from "../lib/dom.js";
import { count, percent } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { button, inParts, toast } from "./controls.js";
import { acceptDrops, fileInput } from "./files.js";

const ADDED = [
  ["messages", "message"],
  ["memories", "memory", "memories"],
  ["documents", "document"],
  ["blocks", "block"],
  ["skills", "skill"],
  ["jobs", "job"],
];

/** The latest import into each agent. It goes on, and can be seen again, if the reader leaves. */
const imports = new Map();
const news = new EventTarget();

async function start(file, into) {
  const sending = new AbortController();
  const tell = (state) => {
    imports.set(into, { name: file.name, cancel: () => sending.abort(), ...state });
    news.dispatchEvent(new Event("change"));
  };
  const onProgress = (sent) => tell({ sent });
  const options = { query: { name: file.name, into }, onProgress, signal: sending.signal };
  onProgress(0);
  try {
    tell({ report: await server.upload("inspector/import", file, options) });
    toast(`Imported ${file.name}.`);
  } catch (error) {
    tell({ problem: sending.signal.aborted ? "The upload was cancelled." : error.message });
  }
}

/** Old chats go into the place's agent. With none, it takes only Agent Files. */
export function importer({ agent, signal }) {
  const into = agent?.id;
  const isBusy = () => imports.get(into)?.sent !== undefined;

  function take(files) {
    if (isBusy()) toast("Wait until this import has finished.");
    else if (files.length > 1) toast("Import one file at a time.");
    else if (files.length) start(files[0], into);
  }

  const hint = "Choose a file to import, or drop it here";
  const target = h("label.dropzone", icon("in"), hint, fileInput(take));
  acceptDrops({ signal }, target, take);

  const state = h(".stack");
  const show = region(state, (now) => now && drawState(now));
  const update = () => show(imports.get(into));
  news.addEventListener("change", update, { signal });
  update();
  return h(".stack", target, state);
}

function drawState({ name, sent, cancel, problem, report }) {
  if (problem) return h("p.note.bad", { role: "alert" }, problem);
  if (report) return drawReport(name, report);
  const isSent = sent === 1;
  const doing = isSent
    ? `Reading ${name}. A large file takes minutes.`
    : `Uploading ${name}: ${percent(sent)}`;
  return [
    h(".row", h("span.muted", doing), !isSent && button("Cancel", cancel, "quiet.push")),
    h("progress", { "aria-label": "Import", value: isSent ? null : sent }),
  ];
}

function drawReport(name, report) {
  const { agents, duplicates, skipped, notes } = report;
  const added = ADDED.filter(([key]) => report[key]).map(([key, ...nouns]) =>
    count(report[key], ...nouns),
  );
  const link = (agent) => h("a", { href: `#/${agent.id}/chat` }, `Open ${agent.name}`);
  const line = ({ name, reason }) => h("p", h("strong", name), " ", h("span.muted", reason));
  return [
    h(
      ".note.good.stack",
      { role: "status" },
      h(
        "p",
        h("strong", `Imported ${name}.`),
        ` It added ${added.join(", ") || "nothing"}.`,
        duplicates && ` Already there: ${count(duplicates, "item")}.`,
      ),
      h(".row", inParts(agents, link, 10)),
    ),
    skipped.length &&
      h(
        ".note.warn.stack",
        h("h3", `Skipped: ${count(skipped.length, "item")}`),
        inParts(skipped, line, 10),
      ),
    notes.length &&
      h(
        ".note.stack",
        h("h3", "Changed to fit"),
        inParts(notes, (note) => h("p", note), 10),
      ),
  ];
}
