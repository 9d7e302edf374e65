// Numbers and times, in the reader's locale.

let timeZone;

/** Times are shown in the agent's zone, in which it reads dates and runs its jobs. */
export function useZone(name) {
  try {
    timeZone = Intl.DateTimeFormat(undefined, { timeZone: name }).resolvedOptions().timeZone;
  } catch {
    timeZone = "UTC"; // The server knows zones that are newer than the browser.
  }
}

export const browserZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

const formatter = (options) => new Intl.NumberFormat(undefined, options).format;
const dated = (options) => (when) =>
  new Date(when).toLocaleString(undefined, { timeZone, ...options });

export const number = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumFractionDigits: 1 });
export const percent = formatter({ style: "percent" });
export const dollars = formatter({
  style: "currency",
  currency: "USD",
  maximumSignificantDigits: 2,
  minimumSignificantDigits: 2,
  maximumFractionDigits: 2,
  roundingPriority: "morePrecision",
});

export const day = dated({ dateStyle: "medium" });
export const moment = dated({ dateStyle: "medium", timeStyle: "short" });
/** In this zone, which it names. */
export function zoned(when, zone) {
  try {
    return `${dated({ dateStyle: "medium", timeStyle: "short", timeZone: zone })(when)} (${zone})`;
  } catch {
    return zoned(when, "UTC");
  }
}
/** For a date with no time, which is the same day everywhere. */
export const calendarDay = dated({ month: "short", day: "numeric", timeZone: "UTC" });

export const count = (amount, one, many = `${one}s`) =>
  `${number(amount)} ${amount === 1 ? one : many}`;
export const words = (name) => name.replaceAll("_", " ");
export const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
