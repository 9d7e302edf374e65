// Exactly what the model was sent, at any step of any turn.

import { h, region } from "../lib/dom.js";
import { count, moment, number } from "../lib/format.js";
import { follow } from "../lib/live.js";
import { badge, choice, empty, page } from "../parts/controls.js";
import { conversationPicker } from "../parts/conversations.js";
import { inConversation } from "../parts/in-conversation.js";
import { pagedList } from "../parts/paged-list.js";
import { sectionBar } from "../parts/sections.js";
import { stateOf } from "../parts/turn-state.js";

const OUTCOMES = {
  failed: "This request failed.",
  unconfirmed: "This request got no whole answer: it is under way, or was cut short.",
};
const EDITS = {
  before:
    "was edited before this request. The model learned of that further down, from its own " +
    "call or from a notice. It then read:",
  after: "has been edited since this request. It now reads:",
};

export const prompts = (place) => inConversation(place, draw);

async function draw(place, { name: conversation }) {
  const { api } = place;
  const prompt = h(".stack");
  const none = empty("prompts", "No prompts yet", "Send a message, and its prompt will be here.");
  let chosen = null;
  let kept = {};

  async function loadTurns({ last, limit }) {
    const turns = await api.get("/turns", { conversation, limit, before: last?.id });
    chosen ??= turns.length ? { id: turns.at(-1).id } : null;
    return turns.reverse().map((turn) => ({ ...turn, text: turn.text.slice(0, 200) }));
  }

  function drawTurn(turn) {
    const onchange = () => choose({ id: turn.id });
    const state = stateOf(turn);
    return h(
      "label",
      h("input", { type: "radio", name: "turn", checked: turn.id === chosen?.id, onchange }),
      h("span.clipped", turn.text || "No text"),
      h(
        "span.caption",
        h("time", `${moment(turn.created_at)} · ${count(turn.steps, "step")}`),
        state && badge(state.word, state.tone),
      ),
    );
  }

  /** A past request is large and changes only by an erasure, so it is not fetched at each poll. */
  async function loadPrompt() {
    if (!chosen) return null;
    const [{ id, step: wanted }, path] = [chosen, `/turns/${chosen.id}`];
    const [turn, steps] = await Promise.all([api.get(path), api.get(`${path}/steps`)]);
    const step = steps[wanted - 1] ?? (turn.error ? steps.at(-1) : steps[0]);
    if (!step) return { turn, steps };
    const [query, key] = [{ step: step.number }, [id, step.number, place.agent.erasures].join()];
    const [context, edits] = await Promise.all([
      kept.key === key ? kept.context : api.get(`${path}/context`, query),
      api.get(`${path}/core-edits`, query),
    ]);
    kept = { key, context };
    return { turn, steps, step, context, edits };
  }

  function choose(next) {
    chosen = next;
    prompt.ariaBusy = "true";
    const done = () => chosen === next && (prompt.ariaBusy = null);
    refresh().then(done, () => {});
  }

  const list = h(".turns.card", { role: "radiogroup", "aria-label": "Turns" });
  const turns = await pagedList(place, {
    load: loadTurns,
    key: ({ id }) => id,
    draw: drawTurn,
    list,
  });
  const split = h(".split", turns.element, prompt);
  const showPrompt = region(prompt, (shown) => shown && drawTurnsPrompt(shown, choose));
  const orNothing = (error) => {
    if (error.status !== 404) throw error;
    return (chosen = null);
  };
  const refresh = await follow(
    place,
    () => loadPrompt().catch(orNothing),
    (shown) => {
      [none.hidden, split.hidden] = [Boolean(shown), !shown];
      showPrompt(shown);
    },
  );
  const about = "Exactly what the model was sent, at each step of each turn.";
  return page("Prompts", about, conversationPicker(place), none, split);
}

function drawTurnsPrompt({ turn, steps, step, context, edits }, choose) {
  const cause = turn.error ?? stateOf(turn)?.text;
  if (!step) {
    const yet = ["done", "parked"].includes(turn.status) ? "was" : "has yet been";
    return [
      h("p.note", `No request ${yet} sent for this message. `, cause),
      part("messages", "The message", turn.text, true),
    ];
  }
  const options = steps.map(({ number }) => [number, `Step ${number}`]);
  const chooseStep = (number) => choose({ id: turn.id, step: number });
  const outcome = OUTCOMES[step.outcome];
  return [
    steps.length > 1 && h(".scrolls", choice("Step", options, step.number, chooseStep)),
    turn.joined && h("p.note", "This message steered another turn, whose requests these are."),
    outcome && h(`p.note.${turn.error ? "bad" : "warn"}`, `${outcome} `, turn.error),
    h(
      ".card.stack",
      h(
        ".row",
        h("h2", `${number(context.used)} tokens`),
        h(
          "span.muted",
          `to ${step.model}, drawn against today's window of ${number(context.window)}`,
        ),
        h("time.push", moment(step.sent_at)),
      ),
      sectionBar(context),
    ),
    edits.blocks.length > 0 && explain(edits),
    part("core", "system, with core memory", context.system),
    part("tools", count(context.tools.length, "tool"), JSON.stringify(context.tools, null, 2)),
    context.messages.map(drawMessage),
  ];
}

function explain({ frozen_at: frozenAt, blocks }) {
  const edit = ({ label, value, edited }) => [
    h("p", "The block ", h("b", label), ` ${EDITS[edited]}`),
    h("blockquote.verbatim", value || "(nothing)"),
  ];
  return h(
    ".note.warn.stack.edits",
    h(
      "p",
      `The system text below has core memory as it was on ${moment(frozenAt)}. It stays the same ` +
        "until the window is next rebuilt, which keeps the provider's cache warm.",
    ),
    blocks.map(edit),
  );
}

const part = (section, heading, text, open) =>
  h(
    "details.card.part",
    { "data-section": section, open },
    h("summary", heading),
    h("pre.verbatim", text),
  );

function drawMessage({ role, text, calls, images }) {
  const called = calls.map((call) => `${call.name}(${call.arguments})`);
  const lines = [text, images && `[${count(images, "image")}]`, ...called];
  return part("messages", role, lines.filter(Boolean).join("\n"), true);
}
