// A span of whole days, from the first to the last, in the agent's time zone.

import { field } from "./controls.js";

const DAY = 86_400_000;
const DATE = { type: "date", min: "0002-01-01", max: "9998-12-31" };

export const dayFields = ({ from, to } = {}) => [
  field("From", "from", { ...DATE, value: from }),
  field("To", "to", { ...DATE, value: to }),
];

/** The span as the server takes it, whose `before` is the first day that is left out. */
export function bounds({ from, to }) {
  const next = new Date(Date.parse(to) + DAY).toJSON()?.slice(0, 10);
  return { after: from || undefined, before: next };
}

export function checkOrder({ from, to }) {
  if (from && to && from > to) throw new Error("“From” is later than “To”. Swap the dates.");
}
