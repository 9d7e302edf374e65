// What is said of a turn beside its message: that it waits, failed or stopped short, and what to do.

import { h } from "../lib/dom.js";
import { moment, words } from "../lib/format.js";
import { badge, button } from "./controls.js";

/** By stop reason: a word for it, a sentence, and whether the agent can be asked to go on. */
const ENDINGS = {
  cancelled: ["stopped", "This turn was stopped, and will not be tried again.", true],
  max_tokens: ["cut off", "The reply was cut off, as it filled the room kept for it.", true],
  max_steps: ["stopped", "Stopped at the limit of steps for a turn.", true],
  max_seconds: ["stopped", "Stopped at the limit of time for a turn.", true],
  repeating: ["stopped", "Stopped, since the model kept making the same call.", true],
  budget: ["stopped", "Stopped by a spending cap. Spending shows which.", true],
  lapsed: ["stopped", "Stopped, since its request for approval lapsed unanswered.", true],
  refusal: ["declined", "The model declined to answer."],
  invalid_output: ["failed", "The model gave no answer in the format that was asked for."],
};

export const continuation = (turn) => ({
  key: `continue-${turn.joined ?? turn.id}`,
  text: `Continue your answer to ${turn.ref}, which stopped early.`,
});

/** Null for a turn that is running, or that ended as it should. */
export function stateOf(turn, retryAt) {
  const { status, error, cancelled, stop_reason: reason } = turn;
  if (status === "parked") {
    const text = `${error} Your message is kept, and waits for you to decide.`;
    return { word: "parked", tone: "bad", text, giveUp: "drop" };
  }
  if (status === "done") {
    if (reason === "end_turn") return null;
    if (reason === "cancelled" && error)
      return { word: "given up", text: `Given up, and it will not be tried again. ${error}` };
    const [word, text, goesOn] = ENDINGS[reason] ?? ["stopped", `Stopped: ${words(reason)}.`];
    return { word, tone: "warn", text, goesOn: goesOn && Boolean(turn.ref) };
  }
  if (cancelled) return { word: status === "running" ? "stopping" : "cancelled" };
  if (error) {
    const when = retryAt ? ` at ${moment(retryAt)}` : "";
    const text = `${error} Your message is kept, and will be tried again${when}.`;
    return { word: "failed", tone: "bad", text, giveUp: "cancel" };
  }
  if (status === "waiting") return { word: "needs approval", tone: "warn" };
  if (status !== "queued") return null;
  return { word: turn.steers ? "queued to steer" : "queued", isQueued: true };
}

const verbButton = (place, turn, label, verb, kind) =>
  button(label, () => place.api.post(`/turns/${turn.id}/${verb}`), kind);

/** For the caption of the turn's own message. */
export const stateBadges = (place, turn, state) => [
  turn.joined && badge("steered the turn"),
  state && badge(state.word, state.tone),
  state?.isQueued && verbButton(place, turn, "Cancel", "cancel", "link"),
];

/** For where the turn's messages end. `send` is missing if it is not to be continued. */
export function stateNote(place, turn, state, send) {
  const notices = turn.notices.map((notice) => h("p", notice));
  if (!state?.text) return notices.length > 0 && h(".note.outcome", h("div", notices));
  return h(
    `.note.outcome.${state.tone ?? "neutral"}`,
    { role: state.tone === "bad" && "alert" },
    h("div", h("p", state.text), notices),
    state.giveUp &&
      h(
        ".row",
        verbButton(place, turn, "Try now", "retry"),
        verbButton(place, turn, "Give up", state.giveUp),
      ),
    state.goesOn && send && button("Continue", () => send(continuation(turn))),
  );
}
