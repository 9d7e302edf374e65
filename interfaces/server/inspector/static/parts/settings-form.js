// The settings that can be changed here. A field follows the server until it is typed in, and a
// save sends only such fields, each with the value that it had when the typing began.

import { server } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { browserZone } from "../lib/format.js";
import { follow, unlessChanged } from "../lib/live.js";
import { button, field, form, section, suggesting, toast, zoneField } from "./controls.js";

const textOf = (value) => String(value ?? "");
const cap = (label, name, inputmode) => field(label, name, { inputmode, placeholder: "No cap" });

/** Numbers are taken as people write them: "32,000" or "32.000" tokens, "$1.50" or "1,50" dollars. */
function valueOf({ name, labels }, typed) {
  if (name === "instructions") return typed;
  const text = typed.trim();
  const refuse = (example) => {
    throw new Error(`${labels[0].textContent} must be a number, such as ${example}.`);
  };
  if (text && name.endsWith("_tokens"))
    return /^(\d+|\d{1,3}([,.'\s]\d{3})+)$/.test(text) ? text.replace(/\D/g, "") : refuse("32000");
  if (text && name.endsWith("_usd")) {
    // "1,500" may be a dollar and a half, or fifteen hundred.
    const [, amount] = text.match(/^\$?\s*(\d*\.?\d+|\d+,\d\d?)$/) ?? refuse("1500 or 1.50");
    return amount.replace(",", ".");
  }
  return text || null;
}

export async function settingsForm(place) {
  const { drafts, may } = place;
  const models = await server.get("inspector/models");
  const notes = new Map();
  const edits = drafts.get("settings") ?? {};
  let saved;

  /** A field, with the line that tells when someone else has changed its setting. */
  function watched(label) {
    const input = label.querySelector("[name]");
    input.disabled = !may.settings.includes(input.name);
    if (input.disabled) delete edits[input.name];
    input.oninput = () => {
      edit(input.name, input.value);
      // The bar that has just come up may cover it.
      if (input.matches("input")) input.scrollIntoView({ block: "nearest" });
    };
    notes.set(input, h("p.note.warn.verbatim", { role: "status" }));
    return h(".stack.tight", label, notes.get(input));
  }

  function edit(name, text) {
    if (text === textOf(saved[name])) delete edits[name];
    else edits[name] = { seen: saved[name], ...edits[name], text };
    keep();
  }

  function keep() {
    drafts.set("settings", Object.keys(edits).length ? edits : undefined);
    show();
  }

  function show() {
    for (const [input, note] of notes) {
      const [mine, theirs] = [edits[input.name], saved[input.name]];
      const text = mine?.text ?? textOf(theirs);
      if (input.value !== text) input.value = text;
      const isOvertaken = mine && (mine.warned || mine.seen !== theirs);
      const warning = isOvertaken
        ? `Someone else has set this to: ${textOf(theirs) || "nothing"}`
        : "";
      if (note.textContent !== warning) fill(note, warning);
    }
    const isEdited = Object.keys(edits).length > 0;
    bar.classList.toggle("edited", isEdited);
    fill(state, isEdited ? "Not saved yet" : "All is saved");
    useMine.hidden = editor.elements.timezone.value === browserZone();
  }

  async function save() {
    const sent = Object.entries(edits);
    if (!sent.length) return;
    const each = (pick) => Object.fromEntries(sent.map(([name, mine]) => [name, pick(mine, name)]));
    const changes = each(({ text }, name) => valueOf(editor.elements[name], text));
    const write = () => place.own.patch("/settings", { changes, seen: each(({ seen }) => seen) });
    saved = await unlessChanged(write, acknowledge);
    for (const [name, { text }] of sent) {
      const typedSince = edits[name]?.text ?? text;
      delete edits[name];
      if (typedSince !== text) edit(name, typedSince);
    }
    keep();
    toast("Saved the settings.");
  }

  /** Once the reader has been stopped and shown the other value, saving again replaces it. */
  async function acknowledge() {
    await refresh();
    for (const [name, mine] of Object.entries(edits))
      if (mine.seen !== saved[name]) edits[name] = { ...mine, seen: saved[name], warned: true };
    keep();
  }

  function discard() {
    for (const name of Object.keys(edits)) delete edits[name];
    fill(problem);
    keep();
  }

  const takeMine = () => {
    edit("timezone", browserZone());
    editor.elements.timezone.focus();
  };
  const useMine = button(`Use this browser's: ${browserZone()}`, takeMine, "link.aside");
  const state = h("span.muted");
  const bar = h(
    ".row.saving",
    state,
    button("Discard", discard, "quiet.push"),
    h("button.primary", "Save"),
  );
  const limited =
    !may.everything &&
    h("p.note", "Your token may change only the instructions and the time zone.");
  const editor = form(
    "stack.topics",
    save,
    limited,
    section(
      "Behaviour",
      "Instructions are added to every prompt. Dates go by the time zone, as do jobs that have none of their own.",
      watched(field("Instructions", "instructions", { rows: 5 }, "textarea")),
      watched(zoneField("")),
      useMine,
    ),
    section(
      "Model",
      "Memory is kept when you change it. By default the window is the model's, up to 32,000 tokens.",
      h(
        ".pair",
        watched(suggesting("Model", "model", models, { required: true })),
        watched(
          field("Window, in tokens", "context_tokens", {
            inputmode: "numeric",
            placeholder: "Default",
          }),
        ),
      ),
    ),
    section(
      "Caps",
      "The agent stops before it would spend more than any of these.",
      h(
        ".pair",
        watched(cap("Dollars a day", "daily_usd", "decimal")),
        watched(cap("Dollars a month", "monthly_usd", "decimal")),
        watched(cap("Tokens a day", "daily_tokens", "numeric")),
        watched(cap("Tokens a month", "monthly_tokens", "numeric")),
      ),
    ),
    bar,
  );
  // The bar stays in sight, and so must the reason why a save failed.
  const problem = bar.appendChild(editor.lastElementChild);
  const load = () => place.api.get("/settings");
  const refresh = await follow(place, load, (now) => {
    saved = now;
    show();
  });
  return editor;
}
