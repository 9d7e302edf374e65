// A fact in words: what it says, whether it holds, and when it did.

import { h } from "../lib/dom.js";
import { day, words } from "../lib/format.js";
import { badge } from "./controls.js";
import { outsideSources, refButton } from "./refs.js";

const STATUSES = {
  current: ["Current", "good"],
  planned: ["Planned", "warn"],
  event: ["Event"],
  superseded: ["Past"],
  expired: ["Expired"],
  withdrawn: ["Withdrawn"],
};

export const relationOf = (fact) => `${fact.ended ? "no longer " : ""}${words(fact.relation)}`;

/** When it stops or stopped holding, by a successor or by its expiry. */
export const endOf = ({ held_until, expires_at }) =>
  [held_until, expires_at].filter(Boolean).sort((a, b) => Date.parse(a) - Date.parse(b))[0];

function span(fact) {
  const [from, until] = [day(fact.held_from), endOf(fact)];
  if (fact.status === "withdrawn") return "never held";
  if (fact.kind === "event") return from;
  if (until) return `${from} to ${day(until)}`;
  return `${fact.status === "planned" ? "from" : "since"} ${from}`;
}

function wording({ text, subject, value }) {
  const [from, at] = [text.startsWith(subject) ? subject.length : 0, text.lastIndexOf(value)];
  if (at < from) return text;
  const [lead, rest] = [text.slice(from, at), text.slice(at + value.length)];
  return [text.slice(0, from), h("span.muted", lead), h("strong", value), rest];
}

export const statement = (place, fact) =>
  h(
    ".statement",
    { "data-status": fact.status },
    h("p", wording(fact)),
    h(
      ".caption",
      badge(...STATUSES[fact.status]),
      h("span", span(fact)),
      refButton(place, fact.ref),
      outsideSources(place, fact),
    ),
  );
