// The box in which a message is written. Nothing that is typed there is lost, or sent twice.

import { fill, h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { tray, withAttachments } from "./attachments.js";
import { button, choice } from "./controls.js";
import { userBubble } from "./transcript.js";

const MODES = [
  ["queue", "Queue it"],
  ["steer", "Steer this turn"],
];

const freshKey = () => crypto.getRandomValues(new Uint32Array(3)).join("-");
const lines = (texts) => texts.filter(Boolean).join("\n");
const namesOf = (attachments) => attachments.map(({ file }) => `${file.name} ${file.size}`).join();

/**
 * A message leaves the box at once, and comes back if the server does not confirm it. It keeps its
 * key then, so that sending it again is safe even if only the answer was lost.
 */
export function composer(place, conversation, { zone, send, stop, commandIn }) {
  const draft = place.drafts.get("messages")?.[conversation.id];
  const files = tray(place, conversation.id, zone);
  const outgoing = h(".messages");
  const problem = h("p.note.bad", { role: "alert" });
  let [sending, unconfirmed] = [[], draft?.unconfirmed ?? []];
  let [mode, line] = ["queue", Promise.resolve()];

  function save() {
    if (place.signal.aborted) return;
    const text = lines([...sending.map((each) => each.text), box.value]);
    const tried = [...unconfirmed, ...sending].map(({ key, text, names }) => ({
      key,
      text,
      names,
    }));
    const mine = { [conversation.id]: text ? { text, unconfirmed: tried } : undefined };
    place.drafts.set("messages", { ...place.drafts.get("messages"), ...mine });
  }

  function settle(message) {
    message.element.remove();
    message.onSettled();
    sending = sending.filter((each) => each !== message);
    save();
  }

  /** With those behind it, which must not overtake it. */
  function takeBack(error) {
    box.value = lines([...sending.map(({ text }) => text), box.value]);
    files.set([...sending.flatMap(({ attachments }) => attachments), ...files.all()]);
    unconfirmed.push(...sending);
    sending.forEach(settle);
    fill(problem, error.message);
  }

  async function deliver(message) {
    if (!sending.includes(message)) return;
    const { key, text, attachments, steer, status } = message;
    const onProgress = ({ name }, share) =>
      fill(status, share < 1 ? `uploading ${name}, ${percent(share)}` : `reading ${name}`);
    try {
      const content = await withAttachments(place.api, text, attachments, onProgress);
      fill(status, "sending");
      await send({ ...content, key, steer });
      settle(message);
    } catch (error) {
      if (sending.includes(message)) takeBack(error);
    }
  }

  function enqueue(text, attachments) {
    const [names, status] = [namesOf(attachments), h("span.badge", "sending")];
    const again = unconfirmed.find((each) => each.text === text && each.names === names);
    unconfirmed = unconfirmed.filter((each) => each !== again);
    const shown = lines([text, ...attachments.map(({ file }) => file.name)]);
    const element = h(".message.user.pending", userBubble(shown), h(".caption", status));
    const steer = !modes.hidden && mode === "steer";
    const message = {
      key: again?.key ?? freshKey(),
      text,
      names,
      attachments,
      steer,
      status,
      element,
    };
    const settled = new Promise((resolve) => (message.onSettled = resolve));
    sending.push(message);
    outgoing.append(element);
    line = line.then(() => (deliver(message), settled));
  }

  /** Messages that came back together go again one by one, each under its own key. */
  function sendAll(text) {
    for (const earlier of unconfirmed) {
      if (earlier.names || !text.startsWith(`${earlier.text}\n`)) break;
      enqueue(earlier.text, []);
      text = text.slice(earlier.text.length + 1);
    }
    if (text.trim() || files.all().length) enqueue(text, files.all());
    [box.value, unconfirmed] = ["", []];
    files.set([]);
  }

  async function run(command, text) {
    box.value = "";
    save();
    try {
      await command();
    } catch (error) {
      box.value ||= text;
      throw error;
    }
  }

  async function onsubmit(event) {
    event.preventDefault();
    fill(problem);
    const text = box.value;
    try {
      const command = commandIn(text);
      if (command) await run(command, text);
      else sendAll(text);
    } catch (error) {
      fill(problem, error.message);
    }
    save();
  }

  /** A turn with a message's key shows that it arrived, whatever became of the answer. */
  function update(turns, isRunning) {
    const hasArrived = ({ key }) => turns.some((turn) => turn.key === key);
    sending.filter(hasArrived).forEach(settle);
    for (const message of unconfirmed.filter(hasArrived)) {
      if (box.value.startsWith(message.text))
        box.value = box.value.slice(message.text.length).trimStart();
      files.remove(message.attachments ?? []);
      unconfirmed = unconfirmed.filter((each) => each !== message);
      fill(problem);
      save();
    }
    if (!isRunning && modes.contains(document.activeElement)) box.focus();
    modes.hidden = !isRunning;
  }

  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    // A phone's keyboard has no Shift+Enter, so there Enter adds a line and the button sends.
    if (matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    box.form.requestSubmit();
  };
  const label = { "aria-label": "Message", placeholder: `Message ${place.agent.name}` };
  const box = h(
    "textarea",
    { rows: 1, "data-first": true, onkeydown, oninput: save, ...label },
    draft?.text,
  );
  const modes = h(
    ".row.modes",
    h("span.muted", "Next message"),
    choice("Next message", MODES, mode, (chosen) => (mode = chosen)),
    button("Stop", stop, "push"),
  );
  const sendButton = h("button.primary.square", { "aria-label": "Send" }, icon("in"));
  const entry = h(".box", files.list, files.controls, box, sendButton);
  return {
    element: h("form.composer", { onsubmit }, problem, modes, entry),
    outgoing,
    box,
    update,
  };
}
