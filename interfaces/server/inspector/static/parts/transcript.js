// A conversation's stored messages, with those that have left the window set apart.

import { h, keyedList } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { button } from "./controls.js";
import { refButton } from "./refs.js";

const PAGE = 50;

export function transcript(place) {
  const list = h(".messages", { role: "log", "aria-label": "Messages" });
  const show = keyedList(list, {
    key: (message) => message.id + message.text,
    draw: (message) => drawMessage(place, message),
  });
  let messages = [];
  let inView = [];

  const fetchPage = (before) =>
    place.api.get("/transcript", { conversation: place.conversation, limit: PAGE, before });

  function draw() {
    show(messages).forEach((element, index) => {
      element.classList.toggle("on-disk", !inView.includes(messages[index].ref));
    });
  }

  const earlier = button(
    "Show earlier messages",
    async () => {
      const page = await fetchPage(messages[0].id);
      messages = [...page, ...messages];
      earlier.hidden = page.length < PAGE;
      draw();
    },
    "more",
  );

  function update(latest, context) {
    const overlap = messages.findIndex(({ id }) => id === latest[0]?.id);
    if (overlap < 0) earlier.hidden = latest.length < PAGE;
    messages = [...messages.slice(0, Math.max(overlap, 0)), ...latest];
    inView = context.refs;
    draw();
  }

  return { elements: [earlier, list], fetchPage, update, last: () => messages.at(-1) };
}

export const userBubble = (text) => h(".bubble.verbatim", text);

function drawMessage(place, message) {
  const { role, calls } = message;
  const text = message.text || (role === "user" ? "[image]" : "");
  const where = h("span.where", "on disk");
  const ref = refButton(place, message.ref);
  if (role === "tool" || role === "system" || message.origin === "runtime") {
    const kind = message.is_error ? "result.failed" : "result";
    return h(".message.aside", folded(kind, h("span", text.slice(0, 200)), text), ref);
  }
  return h(
    `.message.${role}`,
    text && (role === "user" ? userBubble(text) : markdown(text)),
    calls.map(({ name, arguments: given }) =>
      folded("call", [h("b", name), h("span", given)], given),
    ),
    text && h(".caption", ref, h("time", moment(message.created_at)), where),
  );
}

const folded = (kind, heading, text) =>
  h(`details.step.${kind}`, h("summary", heading), h("pre.verbatim", text));
