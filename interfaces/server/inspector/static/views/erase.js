// Erasure. Only what has just been previewed can be erased.

import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { badge, button, choice, empty, field, form, inParts, page } from "../parts/controls.js";
import { refButton } from "../parts/refs.js";

const KINDS = Object.entries({
  text: "A text",
  ref: "One item",
  source: "A source",
  time: "A time",
});

export async function erase(place) {
  const ref = place.query.get("ref");
  const [inputs, outcome] = [h(".row.fields"), h(".stack", { "aria-live": "polite" })];
  const required = { required: true };
  const fields = {
    text: field("Text to erase", "text", {
      ...required,
      placeholder: "A name, a number, a phrase",
    }),
    ref: field("Ref", "ref", { ...required, value: ref, placeholder: "m12" }),
    source: field("Source", "source", {
      ...required,
      placeholder: "A tool, a document or an import",
    }),
    time: [field("After", "after", { type: "date" }), field("Before", "before", { type: "date" })],
  };
  const choose = (kind) => fill(inputs, fields[kind], h("button.primary", "Preview"));

  async function preview({ Erase: _kind, ...given }) {
    const target = Object.fromEntries(Object.entries(given).filter(([, value]) => value));
    await show(target);
  }

  async function show(target, notice) {
    const planned = await place.api.post("/forget", { ...target, preview: true });
    const commit = button("Erase for good", () => confirm(target, planned.token), "danger");
    fill(outcome, notice, drawReport(place, planned, commit));
  }

  async function confirm(target, token) {
    try {
      const report = await place.api.post("/forget", { ...target, confirm: token });
      for (const input of inputs.querySelectorAll("input")) input.value = "";
      fill(outcome, drawReport(place, report));
    } catch (error) {
      if (error.status !== 409) throw error;
      const changed = "Memory has changed since the preview, so nothing was erased. Look again.";
      await show(target, h(".note", { role: "alert" }, changed));
    }
  }

  const first = ref ? "ref" : "text";
  const question = form(
    "card.stack",
    preview,
    choice("Erase", KINDS, first, choose),
    choose(first),
  );
  question.addEventListener("input", () => fill(outcome));
  const about = "Removes every copy, and what was derived from it. You see what will go first.";
  return page("Erase", about, question, outcome);
}

function drawReport(place, { preview, items, counts, remains, out_of_reach: left }, commit) {
  const tally = Object.entries(counts).filter(([, amount]) => amount);
  const places = (title, lines) =>
    lines.length > 0 &&
    h(
      ".note",
      h("strong", title),
      h(
        "ul",
        lines.map((line) => h("li", line)),
      ),
    );
  const staying = places("It remains in", remains);
  if (!tally.length && staying)
    return h("section.card.stack", h("h2", "Nothing that this agent may erase"), staying);
  if (!tally.length) return empty("erase", "Nothing matches", "This agent holds no copy of it.");
  const item = ({ ref, kind, removed, text }) =>
    h(
      ".leaf",
      h(
        ".caption",
        kind === "block" ? h("span.mono", ref) : refButton(place, ref),
        h("strong", kind),
        removed ? badge("removed", "bad") : badge("edited", "warn"),
      ),
      h("p.verbatim", text),
    );
  return h(
    "section.card.stack",
    h("h2", preview ? "This would be erased" : "Erased"),
    h(
      ".row",
      tally.map(([kind, amount]) => badge(`${kind}: ${number(amount)}`)),
    ),
    preview && h("div", inParts(items, item)),
    staying,
    places(
      "Out of reach",
      left.filter((line) => !remains.includes(line)),
    ),
    preview && h(".row", commit, h("span.muted", "This cannot be undone.")),
  );
}
