// Erasure. Only what has just been previewed can be erased.

import { fill, h, refill } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { follow } from "../lib/live.js";
import { badge, bullets, button, choice, empty, field, form, page } from "../parts/controls.js";
import { bounds, checkOrder, dayFields } from "../parts/days.js";
import { marked } from "../parts/marked.js";
import { refButton } from "../parts/refs.js";

const PAGE = 30;
const CHANGED = "Memory has changed since the preview, so nothing was erased here. Look again.";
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
      // A spelling checker may send it elsewhere.
      spellcheck: "false",
      "data-first": true,
    }),
    ref: field("Ref", "ref", { ...required, value: ref, placeholder: "m12" }),
    source: field("Source", "source", {
      ...required,
      placeholder: "A tool, a document or an import",
    }),
    time: dayFields(),
  };
  const hint = h("p.caption");
  /** What the form last asked for. It is kept nowhere else, not even as a draft. */
  let asked = null;
  let isErasing = false;

  function choose(kind) {
    const zone = place.agent.settings.timezone;
    fill(hint, `Both days are included, in ${zone}.`).hidden = kind !== "time";
    return fill(inputs, fields[kind], h("button.primary", "Preview"));
  }

  async function preview({ Erase: kind, ...given }) {
    checkOrder(given);
    await show((asked = kind === "time" ? bounds(given) : given));
  }

  async function show(target, { offset = 0, seen, isChanged } = {}) {
    const query = { offset, limit: PAGE + 1 };
    const planned = await place.api.ask("/forget", { ...target, preview: true }, query);
    if (target !== asked) return;
    if (seen && seen !== planned.token) return show(target, { isChanged: true });
    const turn = (label, to) =>
      button(label, () => show(target, { offset: to, seen: planned.token }));
    const pager = h(
      ".row.pager",
      offset > 0 && turn("Previous", offset - PAGE),
      planned.items.length > PAGE && turn("Next", offset + PAGE),
    );
    const commit = button("Erase for good", () => confirm(target, planned.token), "danger");
    const notice = isChanged && h(".note.warn", { role: "alert" }, CHANGED);
    const controls = { commit, pager: pager.hasChildNodes() && pager, isByText: "text" in target };
    // The focus must not stay on a button that now stands for something else.
    (isChanged ? fill : refill)(outcome, notice, drawReport(place, planned, controls));
  }

  async function confirm(target, token) {
    isErasing = true;
    try {
      const report = await place.api.post("/forget", { ...target, confirm: token }, { limit: 1 });
      asked = null;
      for (const each of Object.values(fields).flat()) each.control.value = "";
      history.replaceState(null, "", place.link("erase"));
      fill(outcome, drawReport(place, report));
    } catch (error) {
      if (error.status !== 409) throw error;
      await show(target, { isChanged: true });
    } finally {
      isErasing = false;
    }
  }

  // A preview reads all of memory, so it is made again only after an erasure, whose text it may show.
  await follow(
    place,
    () => place.agent.erasures,
    () => asked && !isErasing && show(asked, { isChanged: true }).catch(() => fill(outcome)),
  );

  const first = ref ? "ref" : "text";
  const question = form(
    "card.stack",
    preview,
    choice("Erase", KINDS, first, choose),
    choose(first),
    hint,
  );
  question.addEventListener("input", () => ((asked = null), fill(outcome)));
  const about = "Removes every copy, and what was derived from it. You see what will go first.";
  return page("Erase", about, question, outcome);
}

function drawReport(
  place,
  { preview, items, counts, remains, out_of_reach: left },
  { commit, pager, isByText } = {},
) {
  const tally = Object.entries(counts).filter(([, amount]) => amount);
  const places = (title, lines) =>
    lines.length > 0 && h(".note", h("strong", title), bullets(lines));
  const staying = places("It remains in", remains);
  if (!tally.length && staying)
    return h("section.card.stack", h("h2", "Nothing that this agent may erase"), staying);
  if (!tally.length) return empty("erase", "Nothing matches", "This agent holds no copy of it.");
  const item = ({ ref, kind, removed, text, marks }) =>
    h(
      ".leaf",
      h(
        ".caption",
        kind === "block" ? h("span.mono", ref) : refButton(place, ref),
        h("strong", kind),
        removed ? badge("removed", "bad") : badge("edited", "warn"),
        isByText && !marks.length && h("span", "made from a match, or has one outside its text"),
      ),
      marked(text, marks),
    );
  return h(
    "section.card.stack",
    h("h2", preview ? "This would be erased" : "Erased"),
    h(
      ".row",
      tally.map(([kind, amount]) => badge(`${kind}: ${number(amount)}`)),
    ),
    preview && h("div", items.slice(0, PAGE).map(item)),
    pager,
    staying,
    places(
      "Out of reach",
      left.filter((line) => !remains.includes(line)),
    ),
    preview && h(".row", commit, h("span.muted", "This cannot be undone.")),
  );
}
