// What an agent has spent, day by day and against its caps.

import { h, region } from "../lib/dom.js";
import {
  calendarDay,
  compact,
  dollars,
  number,
  percent,
  sum,
  words,
  zoned,
} from "../lib/format.js";
import { follow } from "../lib/live.js";
import { badge, choice, empty, page, table } from "../parts/controls.js";
import { filters } from "../parts/filters.js";

const tokens = (spent) => spent.input_tokens + spent.output_tokens;
const isUnpriced = (spent) => spent.usd === null;

/** A sum of dollars that leaves something out says so. */
function cost(lines) {
  const known = sum(lines, (spent) => spent.usd ?? 0);
  if (lines.some(isUnpriced)) return known ? `${dollars(known)} or more` : "Unknown";
  if (sum(lines, tokens)) return dollars(known);
  return lines.some((spent) => spent.unconfirmed_tokens) ? "Unconfirmed" : "Nothing";
}

const UNITS = {
  Tokens: { of: tokens, format: compact, total: (lines) => compact(sum(lines, tokens)) },
  Dollars: { of: (spent) => spent.usd ?? 0, format: dollars, total: cost },
};
const PERIODS = ["7", "30", "90"];
const LINES = 50;
const FRESH_MILLISECONDS = 60_000;
const COLOURS = ["messages", "summary", "core", "pages", "task_note", "recalled"];

export async function spending(place) {
  const report = h(".stack");
  const { wanted, set } = filters(place, ["days", "unit"], () => refresh());
  const days = () => (PERIODS.includes(wanted.days) ? wanted.days : "30");
  const unit = () => (wanted.unit === "Dollars" ? "Dollars" : "Tokens");
  const usage = (days) => place.api.get("/usage", { days, lines: LINES });
  let known = {};

  // Past days seldom change, so the whole period is summed again only when today has.
  async function load() {
    const chosen = { days: days(), unit: unit() };
    const key = JSON.stringify([chosen.days, await usage(1)]);
    if (key !== known.key || Date.now() > known.until)
      known = { key, until: Date.now() + FRESH_MILLISECONDS, spend: await usage(chosen.days) };
    return { ...known.spend, unit: chosen.unit, agent: place.agent };
  }

  const refresh = await follow(place, load, region(report, drawReport));
  const periods = PERIODS.map((days) => [days, `${days} days`]);
  const units = Object.keys(UNITS).map((unit) => [unit, unit]);
  return page(
    "Spending",
    `Every model call, the background ones included. Days are in ${place.agent.settings.timezone}.`,
    h(
      ".row",
      choice("Period", periods, days(), (days) => set({ days })),
      choice("Unit", units, unit(), (unit) => set({ unit })),
    ),
    report,
  );
}

function drawReport({ totals, days, caps, unit, agent }) {
  const drawn = caps.map((cap) => drawCap(cap, agent));
  const limits = caps.length > 0 && h(".card.stack", h("h2", "Caps"), drawn);
  if (!totals.length) {
    return [empty("spending", "Nothing spent", "No model was called in this period."), limits];
  }
  const total = (name) => sum(totals, (spent) => spent[name]);
  const figure = (label, value) => h(".card.figure", h("span.muted", label), h("strong", value));
  const unpriced = [...new Set(totals.filter(isUnpriced).map(({ model }) => model))];
  const unconfirmed = total("unconfirmed_tokens");
  const hasBars = Object.values(days).flat().some(UNITS[unit].of);
  const row = (spent) => [
    [
      words(spent.purpose),
      spent.job && ` (${spent.job})`,
      spent.agent && spent.agent !== agent.name && ` for ${spent.agent}`,
    ],
    spent.model,
    [number(spent.calls), spent.failed_calls && ` (${number(spent.failed_calls)} failed)`],
    number(spent.input_tokens),
    percent(spent.cached_share),
    number(spent.output_tokens),
    cost([spent]),
  ];
  const headings = ["Purpose", "Model", "Calls", "In", "Cached", "Out", "Cost"];
  return [
    h(
      ".figures",
      figure("Cost", cost(totals)),
      figure("Tokens", compact(sum(totals, tokens))),
      figure("Calls", number(total("calls"))),
      figure("Input from cache", percent(total("cached_tokens") / (total("input_tokens") || 1))),
    ),
    unconfirmed > 0 &&
      h(
        "p.note.warn",
        `Calls that were cut off or are under way may add up to ${number(unconfirmed)} tokens. `,
        "Caps count these. The tokens and dollars here do not.",
      ),
    unpriced.length > 0 &&
      h(
        "p.note",
        `No price is known for ${unpriced.join(", ")}, so the dollars leave that out. Set one with `,
        h("code", "pagefault usage price"),
        ".",
      ),
    hasBars && chart(Object.entries(days), UNITS[unit]),
    limits,
    h(".card.ledger", table(headings, totals.map(row))),
  ];
}

function chart(days, { of, format, total }) {
  const all = days.flatMap(([, spent]) => spent).sort((a, b) => of(b) - of(a));
  const purposes = [...new Set(all.map(({ purpose }) => purpose))];
  const colour = (purpose) => ({
    "data-section": COLOURS[purposes.indexOf(purpose) % COLOURS.length],
  });
  const top = roundedUp(Math.max(...days.map(([, spent]) => sum(spent, of))) || 1);
  const column = ([date, spent]) => {
    const label = `${calendarDay(date)}: ${total(spent)}`;
    const ordered = purposes.flatMap((name) => spent.filter(({ purpose }) => purpose === name));
    const part = (each) => h("i", { ...colour(each.purpose), "--share": of(each) / top });
    return h(".column", { role: "img", title: label }, ordered.map(part));
  };
  const dates = [0, days.length >> 1, -1].map((index) => h("span", calendarDay(days.at(index)[0])));
  return h(
    ".card.stack",
    h(
      ".legend",
      purposes.map((purpose) => h("span", h("i.swatch", colour(purpose)), words(purpose))),
    ),
    h(
      ".chart",
      h(
        ".scale",
        [format(top), format(top / 2), "0"].map((text) => h("span", text)),
      ),
      h(".plot", days.map(column)),
      h(".axis", dates),
    ),
  );
}

function roundedUp(amount) {
  const power = 10 ** Math.floor(Math.log10(amount));
  return Math.ceil(amount / power) * power;
}

function drawCap({ agent: owner, cap, limit, used, renews_at: renewal }, { name, settings }) {
  const format = cap.endsWith("usd") ? dollars : number;
  const title = words(cap).replace("usd", "dollars");
  return h(
    "label",
    h(
      ".row",
      title[0].toUpperCase() + title.slice(1),
      owner !== name && badge(owner ? `shared with ${owner}` : "whole store"),
      used >= limit && badge("reached", "bad"),
      h("span.muted.push", `${format(used)} of ${format(limit)}`),
    ),
    h("progress", { value: used, max: limit }),
    h("span.caption", `Renews ${zoned(renewal, settings.timezone)}`),
  );
}
