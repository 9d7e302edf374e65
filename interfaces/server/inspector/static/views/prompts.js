// Exactly what the model was sent, at any step of any turn.

import { fill, h } from "../lib/dom.js";
import { count, moment, number } from "../lib/format.js";
import { button, choice, empty, loader, page } from "../parts/controls.js";
import { conversationPicker } from "../parts/conversations.js";
import { sectionBar } from "../parts/sections.js";

const PAGE = 50;

export async function prompts(place) {
  const { api, conversation } = place;
  const list = h(".turns.card", { role: "radiogroup", "aria-label": "Turns" });
  const [steps, prompt] = [h(".scrolls"), h(".stack")];
  const showPrompt = loader(prompt, async (turn, step) =>
    drawPrompt(await api.get(`/turns/${turn.id}/context`, { step })),
  );

  function choose(turn) {
    const options = Array.from({ length: turn.steps }, (_, n) => [n + 1, `Step ${n + 1}`]);
    fill(steps, turn.steps > 1 && choice("Step", options, 1, (step) => showPrompt(turn, step)));
    return showPrompt(turn, 1);
  }

  const drawTurn = (turn) =>
    h(
      "label",
      h("input", { type: "radio", name: "turn", onchange: () => choose(turn) }),
      h("span.clipped", turn.text),
      h("time", `${moment(turn.created_at)} · ${count(turn.steps, "step")}`),
    );

  async function addTurns(before) {
    const turns = (await api.get("/turns", { conversation, limit: PAGE, before })).reverse();
    const more = button(
      "Earlier turns",
      () => addTurns(turns.at(-1).id).then(() => more.remove()),
      "more",
    );
    list.append(...turns.map(drawTurn), ...(turns.length === PAGE ? [more] : []));
    return turns[0];
  }

  const [latest, picker] = await Promise.all([addTurns(), conversationPicker(place)]);
  if (latest) {
    list.querySelector("input").checked = true;
    await choose(latest);
  }
  return page(
    "Prompts",
    "Exactly what the model was sent, at each step of each turn.",
    picker,
    latest
      ? h(".split", list, h(".stack", steps, prompt))
      : empty("prompts", "No prompts yet", "Send a message, and its prompt will be here."),
  );
}

function drawPrompt(context) {
  const part = (section, heading, text, open) =>
    h(
      "details.card.part",
      { "data-section": section, open },
      h("summary", heading),
      h("pre.verbatim", text),
    );
  const message = ({ role, text, calls, images }) => {
    const called = calls.map((call) => `${call.name}(${call.arguments})`);
    const lines = [text, images && `[${count(images, "image")}]`, ...called];
    return part("messages", role, lines.filter(Boolean).join("\n"), true);
  };
  const size = `${number(context.used)} of ${number(context.window)} tokens`;
  return [
    h(".card.stack", h("h2", size), sectionBar(context)),
    part("core", "system, with core memory", context.system),
    part("tools", count(context.tools.length, "tool"), JSON.stringify(context.tools, null, 2)),
    context.messages.map(message),
  ];
}
