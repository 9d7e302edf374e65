// The sheets in which the user adds, corrects and ends a fact.

import { h } from "../lib/dom.js";
import { unlessChanged } from "../lib/live.js";
import { choice, field, toast } from "./controls.js";
import { confirm } from "./dialog.js";

const NAME = { required: true, maxlength: 200 };
const NOT_NOW = {
  planned: "It is a plan until its day.",
  superseded: "It does not hold now, since a later fact replaces it.",
};

const zoneOf = (place) => place.agent.settings.timezone;
const zoneNote = (place) => h("p.muted.hint", `Dates are in the agent's zone, ${zoneOf(place)}.`);
const given = (fields) => Object.fromEntries(Object.entries(fields).filter(([, text]) => text));
const tell = (done, fact) => toast([done, NOT_NOW[fact.status]].filter(Boolean).join(" "));

const parts = ({ subject, relation, value, since }, dated) => [
  field("Who or what", "subject", { ...NAME, value: subject }),
  field("Relation", "relation", { ...NAME, value: relation, placeholder: "lives in" }),
  field("Value", "value", { ...NAME, value, placeholder: "Lisbon" }),
  field(dated, "since", { type: "date", value: since }),
];

/** Asks with fields whose text is kept, under this name, until it is saved or the user cancels. */
async function ask(place, name, options, fields, ...children) {
  const keyOf = ({ control }) => `${name}/${control.name}`;
  for (const each of fields) place.drafts.keep(keyOf(each), each.control);
  let wasStale = false;
  function onStale(message) {
    wasStale = true;
    toast(message);
  }
  const isDone = await confirm(place, { ...options, onStale }, h(".pair", fields), children);
  if (!isDone && (wasStale || place.signal.aborted)) return;
  for (const each of fields) place.drafts.set(keyOf(each));
}

/** It names the version on screen, since the agent may have learned more meanwhile. */
export function change(place, fact, verb, body, refresh) {
  const seen = { ...body, if_version: fact.version };
  return unlessChanged(() => place.api.post(`/facts/${fact.ref}/${verb}`, seen), refresh);
}

export function addFact(place) {
  const work = async (fields) => tell("Added.", await place.api.post("/facts", given(fields)));
  const fields = parts({ subject: "User" }, "Since (if not today)");
  return ask(place, "fact", { title: "Add a fact", action: "Add", work }, fields, zoneNote(place));
}

export function correctFact(place, fact, refresh) {
  // Swedish writes a date as a date field wants it.
  const since = new Date(fact.held_from).toLocaleDateString("sv", { timeZone: zoneOf(place) });
  const was = { ...fact, since };
  async function work(fields) {
    const changed = Object.entries(given(fields)).filter(([name, text]) => text !== was[name]);
    if (!changed.length) throw new Error("Nothing differs yet.");
    tell("Corrected.", await change(place, fact, "correct", Object.fromEntries(changed), refresh));
  }
  const about = "For a fact that was wrong. If it was right and has changed since, add a new one.";
  return ask(
    place,
    `fact ${fact.ref}`,
    { title: "Correct a fact", action: "Correct", work },
    parts(was, fact.kind === "event" ? "On" : "Since"),
    h("p.muted.hint", about),
    zoneNote(place),
  );
}

export function endFact(place, fact, refresh) {
  const last = h(".stack", field("Ended on (if not now)", "at", { type: "date" }), zoneNote(place));
  const ways = [
    ["end", "It is over"],
    ["withdraw", "It was never so"],
  ];
  async function work({ Why: verb, at }) {
    await change(place, fact, verb, verb === "end" ? given({ at }) : {}, refresh);
    toast(verb === "end" ? "Ended." : "Withdrawn.");
  }
  return confirm(
    place,
    { title: "End a fact", action: "End it", work, onStale: toast },
    h("p.note", fact.text),
    choice("Why", ways, "end", (verb) => (last.hidden = verb !== "end")),
    last,
  );
}
