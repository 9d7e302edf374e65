// Chooses which of an agent's conversations a view shows.

import { h } from "../lib/dom.js";

export async function conversationPicker(place) {
  const names = await place.api.get("/conversations");
  const onchange = ({ target }) => {
    location.hash = place.link(place.view, { conversation: target.value });
  };
  const option = (name) =>
    h("option", { value: name, selected: name === place.conversation }, name);
  const picker = { onchange, "aria-label": "Conversation" };
  return names.length > 1 && h("select.conversations", picker, names.map(option));
}
