// The box in which a message is written. What is typed survives a visit to another view.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { form } from "./controls.js";

const unsent = new Map();
const freshDraft = (text) => ({ text, key: crypto.getRandomValues(new Uint32Array(3)).join("-") });

/** `send` gets the text and a key, which stays the same if the same text is tried again. */
export function composer(place, send, ...buttons) {
  const where = `${place.agent.id}/${place.conversation}`;
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    box.form.requestSubmit();
  };
  const oninput = () => unsent.set(where, freshDraft(box.value));
  const label = { "aria-label": "Message", placeholder: `Message ${place.agent.name}` };
  const box = h(
    "textarea",
    { rows: 1, "data-first": true, onkeydown, oninput, ...label },
    unsent.get(where)?.text,
  );

  async function submit() {
    const draft = unsent.get(where);
    if (!draft?.text.trim()) return;
    await send(draft);
    box.value = box.value.replace(draft.text, "");
    oninput();
  }

  const sendButton = h("button.primary", { "aria-label": "Send" }, icon("in"));
  return form("composer", submit, h(".box", box, buttons, sendButton));
}
