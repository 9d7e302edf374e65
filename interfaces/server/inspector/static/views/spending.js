// What an agent has spent, day by day and against its caps.

import { h } from "../lib/dom.js";
import {
  calendarDay,
  compact,
  dollars,
  moment,
  number,
  percent,
  sum,
  words,
} from "../lib/format.js";
import { choice, empty, loader, page, table } from "../parts/controls.js";

const UNITS = {
  Tokens: { of: (spent) => spent.input_tokens + spent.output_tokens, format: compact },
  Dollars: { of: (spent) => spent.usd ?? 0, format: dollars },
};
const COLOURS = ["messages", "summary", "core", "pages", "task_note", "recalled"];

export async function spending({ api }) {
  const report = h(".stack");
  const chosen = { days: 30, unit: "Tokens" };
  const show = loader(report, async (change) => {
    const { days, unit } = Object.assign(chosen, change);
    return drawReport(await api.get("/usage", { days }), UNITS[unit]);
  });
  await show();
  const periods = [7, 30, 90].map((days) => [days, `${days} days`]);
  const units = Object.keys(UNITS).map((unit) => [unit, unit]);
  return page(
    "Spending",
    "Every model call, the background ones included.",
    h(
      ".row",
      choice("Period", periods, chosen.days, (days) => show({ days })),
      choice("Unit", units, chosen.unit, (unit) => show({ unit })),
    ),
    report,
  );
}

function drawReport({ totals, days, caps }, unit) {
  const limits = caps.length > 0 && h(".card.stack", h("h2", "Caps"), caps.map(drawCap));
  if (!totals.length) {
    return [empty("spending", "Nothing spent", "No model was called in this period."), limits];
  }
  const total = (name) => sum(totals, (spent) => spent[name] ?? 0);
  const unpriced = totals.some((spent) => spent.usd === null);
  const cost = unpriced && !total("usd") ? "Unknown" : dollars(total("usd"));
  const figure = (label, value) => h(".card.figure", h("span.muted", label), h("strong", value));
  const row = (spent) => [
    [words(spent.purpose), spent.job && ` (${spent.job})`],
    spent.model,
    ...[spent.calls, spent.input_tokens, spent.output_tokens].map(number),
    spent.usd === null ? "no price" : dollars(spent.usd),
  ];
  return [
    h(
      ".figures",
      figure(unpriced && total("usd") ? "Cost, at least" : "Cost", cost),
      figure("Tokens", compact(sum(totals, UNITS.Tokens.of))),
      figure("Calls", number(total("calls"))),
      figure("Input from cache", percent(total("cached_tokens") / (total("input_tokens") || 1))),
    ),
    chart(Object.entries(days), unit),
    limits,
    h(".card.ledger", table(["Purpose", "Model", "Calls", "In", "Out", "Cost"], totals.map(row))),
  ];
}

function chart(days, { of, format }) {
  const all = days.flatMap(([, spent]) => spent).sort((a, b) => of(b) - of(a));
  const purposes = [...new Set(all.map(({ purpose }) => purpose))];
  const colour = (purpose) => ({
    "data-section": COLOURS[purposes.indexOf(purpose) % COLOURS.length],
  });
  const top = roundedUp(Math.max(...days.map(([, spent]) => sum(spent, of))) || 1);
  const column = ([date, spent]) => {
    const label = `${calendarDay(date)}: ${format(sum(spent, of))}`;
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

function drawCap({ cap, limit, used, renews_at: renewal }) {
  const format = cap.endsWith("usd") ? dollars : number;
  const state = `${format(used)} of ${format(limit)}, renews ${moment(renewal)}`;
  return h(
    "label",
    h(".row", words(cap), h("span.muted.push", state)),
    h("progress", { value: used, max: limit }),
  );
}
