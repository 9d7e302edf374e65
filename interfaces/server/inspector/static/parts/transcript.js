// A conversation's messages, each turn's state beside its own, and those on disk set apart.

import { h, keyedList } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { enlargeable } from "./dialog.js";
import { recalled } from "./recalled.js";
import { refButton } from "./refs.js";
import { placeOf } from "./thread.js";
import { continuation, stateBadges, stateNote, stateOf } from "./turn-state.js";

/** `stored` is for the messages, and `pending` for those that are accepted but not yet begun. */
export function transcript(place, send) {
  const stored = h(".messages", { role: "log", "aria-label": "Messages" });
  const pending = h(".messages", { role: "list", "aria-label": "Waiting messages" });
  const version = (row) => JSON.stringify([row, place.agent.settings.timezone]);
  const listIn = (parent, draw) => keyedList(parent, { key: ({ key }) => key, version, draw });

  const note = ({ turn, state, isContinued }) =>
    stateNote(place, turn, state, !isContinued && send);
  const showStored = listIn(stored, (row) => (row.message ? drawMessage(place, row) : note(row)));
  const showPending = listIn(pending, (row) =>
    h(
      ".message.user.pending",
      { role: "listitem" },
      pictures(place, `/turns/${row.turn.id}`, row.turn.images),
      row.turn.text && userBubble(row.turn.text),
      h(".caption", stateBadges(place, row.turn, row.state)),
      note(row),
    ),
  );

  function update(thread, wait, inView) {
    const turns = [...thread.turns.values()];
    const keys = new Set(turns.map(({ key }) => key));
    const about = (turn) => ({
      turn,
      state: stateOf(turn, wait?.turn_id === (turn.joined ?? turn.id) && wait.retry_at),
      isContinued: keys.has(continuation(turn).key),
    });
    const rows = rowsOf(thread, turns.map(about));
    showStored(rows).forEach((element, index) => {
      const { message } = rows[index];
      element.classList.toggle("on-disk", Boolean(message) && !inView.has(message.ref));
    });
    const unbegun = turns.filter(({ ref, status }) => !ref && status !== "done");
    showPending(thread.hasLater ? [] : unbegun.map((turn) => ({ key: turn.id, ...about(turn) })));
  }

  return { stored, pending, update };
}

/** The messages, with a note after the last one of each turn that has something to say. */
function rowsOf({ messages, hasLater }, turns) {
  const begun = turns.filter(({ turn }) => turn.ref);
  begun.sort((one, other) => placeOf(one.turn.ref) - placeOf(other.turn.ref));
  const asked = new Map(begun.map((each) => [each.turn.ref, each]));
  // A turn and the messages that steered it share one note.
  const shared = new Map(begun.map((each) => [each.turn.joined ?? each.turn.id, each]));
  const latest = ({ ref, reply_ref: reply }) =>
    reply && placeOf(reply) > placeOf(ref) ? reply : ref;
  const ending = new Map([...shared.values()].map((each) => [latest(each.turn), each]));
  // The first messages may be steps of a turn that began before them.
  const isEarlier = (ref) => messages.length > 0 && placeOf(ref) < placeOf(messages[0].ref);
  let current = ending.get([...ending.keys()].findLast(isEarlier));

  return messages.flatMap((message, index) => {
    const [{ turn, state } = {}, next] = [asked.get(message.ref), messages[index + 1]];
    current = ending.get(message.ref) ?? (isStep(message) && current);
    const isLast = next ? !isStep(next) || ending.has(next.ref) : !hasLater;
    const row = { key: message.ref, message, turn, state };
    const hasNote = isLast && current && (current.state?.text || current.turn.notices.length > 0);
    return hasNote ? [row, { key: `after ${current.turn.id}`, ...current }] : [row];
  });
}

/** A job's post stands in the conversation, but is of none of its turns. */
const isStep = ({ role, source }) => role === "tool" || (role === "assistant" && !source);

export const userBubble = (text) => h(".bubble.verbatim", text);

function drawMessage(place, { message, turn, state }) {
  const { role, ref, text } = message;
  const shown = pictures(place, `/items/${ref}`, message.images);
  const rest = message.is_cut && h("p.caption", `This is its beginning. Open ${ref} for the rest.`);
  const marks = { "data-ref": ref, "aria-current": ref === place.query.get("at") && "location" };
  if (role === "tool" || role === "system") {
    const kind = message.is_error ? "result.failed" : "result";
    const result = folded(kind, h("span", text.slice(0, 200)), text, rest, shown);
    return h(".message.aside", marks, result, refButton(place, ref));
  }
  const isPost = role === "assistant" && message.source?.startsWith("job ");
  const sender = message.speaker ?? (isPost && message.source);
  return h(
    `.message.${role}`,
    marks,
    shown,
    text && (role === "user" ? userBubble(text) : markdown(text)),
    rest,
    message.calls.map((call) => drawCall(place, call, message.tasks[call.id])),
    (text || shown) &&
      h(
        ".caption",
        turn && stateBadges(place, turn, state),
        refButton(place, ref),
        sender && h("strong", sender),
        h("time", moment(message.created_at)),
        h("span.where", "on disk"),
      ),
    turn?.recalled > 0 && recalled(place, turn),
  );
}

function drawCall(place, { name, arguments: given }, task) {
  const call = folded("call", [h("b", name), h("span", given.slice(0, 300))], given);
  if (!task) return call;
  const href = place.link("chat", { conversation: task });
  return h(".delegated", call, h("a", { href }, "Open the task"));
}

const folded = (kind, heading, text, ...more) =>
  h(`details.step.${kind}`, h("summary", heading), h("pre.verbatim", { tabindex: 0 }, text), more);

function pictures(place, path, images) {
  const picture = ({ width, height }, index) => {
    const src = `v1/agents/${place.agent.id}${path}/images/${index + 1}`;
    const alt = `Picture ${index + 1} of ${images.length}`;
    return enlargeable(place, "button", { src, alt, width, height });
  };
  return images.length > 0 && h(".pictures", images.map(picture));
}
