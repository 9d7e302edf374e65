// Which conversation a view shows, while it is renamed or deleted here or elsewhere.

import { unlessGone } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { follow } from "../lib/live.js";
import { button, empty, toast } from "./controls.js";
import { chooseConversation, openConversation } from "./conversations.js";

const find = (place, query) => unlessGone(place.api.get("/conversations/find", query));

/** A name may have changed since the address was made, and `at` names a message in any of them. */
async function wanted(place) {
  const [at, known] = [place.query.get("at"), place.drafts.get("conversation id")];
  const holding = at && (await find(place, { at }));
  if (at && !holding) {
    toast(`${at} is no longer stored.`);
    place.query.delete("at");
  }
  return (
    holding ||
    (await find(place, { conversation: place.conversation })) ||
    (known?.name === place.conversation && (await find(place, { conversation: known.id })))
  );
}

/**
 * Resolves to `draw(place, conversation)`, for as long as that conversation lasts. It is held by its
 * id, so the view follows a renaming, and never slips into another one of the same name.
 */
export async function inConversation(place, draw) {
  const conversation = await wanted(place);
  if (!conversation) return gone(place, `“${place.conversation}” was renamed or deleted.`);
  const { id } = conversation;
  const addressOf = ({ name }) =>
    place.link(place.view, { ...Object.fromEntries(place.query), conversation: name });
  const moveTo = (other) => place.signal.aborted || location.replace(addressOf(other));
  if (conversation.name !== place.conversation) return (moveTo(conversation), h("div"));
  place.signal.throwIfAborted();
  // Or Back would lead to whichever conversation was last open.
  if (!place.query.has("conversation")) history.replaceState(null, "", addressOf(conversation));
  place.drafts.set("conversation id", { id, name: conversation.name });

  const lasting = new AbortController();
  const inside = { ...place, signal: AbortSignal.any([place.signal, lasting.signal]) };
  const element = await draw(inside, conversation);
  const check = (now) => {
    if (now) return now.name === place.conversation || moveTo(now);
    const unsent = element.querySelector("textarea")?.value;
    element.replaceWith(gone(place, `“${place.conversation}” has been deleted.`, unsent));
    lasting.abort();
  };
  let first = conversation;
  const load = () => first ?? find(place, { conversation: id });
  await follow(inside, load, check);
  first = null;
  return element;
}

const gone = (place, cause, unsent) =>
  empty(
    "chat",
    "No such conversation",
    cause,
    unsent && h("label", "What you had not sent", h("textarea", { readonly: true }, unsent)),
    h(
      ".row",
      button("Open main", () => openConversation(place, "main"), "primary"),
      button("Choose another", () => chooseConversation(place)),
    ),
  );
