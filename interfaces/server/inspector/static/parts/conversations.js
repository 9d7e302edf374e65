// Which conversation a view shows, and the sheet in which one is chosen, renamed or deleted.

import { fill, h } from "../lib/dom.js";
import { count, moment } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { follow } from "../lib/live.js";
import { badge, button, empty, field, toast } from "./controls.js";
import { confirm, dialog } from "./dialog.js";
import { pagedList } from "./paged-list.js";

const KINDS = { job: "job", agent: "another agent", task: "task" };
const COUNTED = ["message", "summary", "task", "turn"];
const PLURALS = { summary: "summaries", turn: "unanswered messages" };
const ITEMS_SHOWN = 8;

const find = (place, query) =>
  place.api.get("/conversations/find", query).catch((error) => {
    if (error.status !== 404) throw error;
    return null;
  });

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
      button("Open main", () => open(place, "main"), "primary"),
      button("Choose another", () => choose(place)),
    ),
  );

const open = (place, conversation, view = place.view) =>
  (location.hash = place.link(view, { conversation }));

/** Goes back to it, if there is one of that name. */
export async function startConversation(place, name) {
  // On a slow link, what is typed next must not go to the conversation that is being left.
  const [view, focused] = [document.querySelector("main"), document.activeElement];
  let started;
  view.inert = true;
  try {
    started = await place.api.post("/conversations", { name });
  } finally {
    const from = location.hash;
    if (started && !place.signal.aborted) open(place, started.name, "chat");
    if (location.hash === from && !place.signal.aborted) {
      view.inert = false;
      focused.focus();
    }
  }
}

export function conversationPicker(place) {
  const name = h("span.clipped", place.conversation);
  const picker = button([name, icon("unfold")], () => choose(place), "conversations");
  picker.ariaLabel = `Conversation: ${place.conversation}`;
  picker.ariaHasPopup = "dialog";
  return picker;
}

async function choose(place) {
  const closed = new AbortController();
  const inside = { ...place, signal: AbortSignal.any([place.signal, closed.signal]) };
  const search = h("input", { type: "search", "aria-label": "Find by name", autocomplete: "off" });
  search.placeholder = search.ariaLabel;
  const { element, restart } = await pagedList(inside, {
    load: ({ offset, limit }) =>
      place.api.get("/conversations/page", { offset, limit, search: search.value.trim() }),
    key: ({ id }) => id,
    draw: (conversation) => row(place, conversation, () => sheet.close()),
    none: h("p.muted", "No conversation has such a name."),
    list: h("ul.conversation-list"),
    size: 20,
  });
  search.oninput = () => restart().catch(() => {});
  const start = button([icon("plus"), "New"], () => startConversation(place));
  const sheet = dialog(place, "Conversations", h(".row.finder", search, start), element);
  sheet.addEventListener("close", () => closed.abort());
  element.querySelector("[aria-current]")?.focus();
}

function row(place, conversation, onChosen) {
  const { name, kind } = conversation;
  const href = place.link(place.view, { conversation: name });
  const action = (verb, work) => {
    const element = button(verb, () => work(place, conversation), "quiet");
    element.ariaLabel = `${verb} ${name}`;
    return element;
  };
  return h(
    "li",
    h(
      "a",
      { href, onclick: onChosen, "aria-current": name === place.conversation && "true" },
      h("span.title", h("b.clipped", name), KINDS[kind] && badge(KINDS[kind])),
      h(
        "span.muted.clipped",
        [moment(conversation.last_at), conversation.last_text].filter(Boolean).join(" · "),
      ),
    ),
    !conversation.keeps_name && action("Rename", rename),
    kind !== "task" && action("Delete", remove),
  );
}

function rename(place, { id, name }) {
  const work = (fields) => place.api.post(`/conversations/${id}/rename`, fields);
  return confirm(
    place,
    { title: `Rename “${name}”`, action: "Rename", work },
    field("Name", "name", { value: name, required: true, onfocus: (e) => e.target.select() }),
    h("p.muted", "A program that still sends to the old name will start a new conversation."),
  );
}

async function remove(place, { id, name }) {
  const path = `/conversations/${id}/delete`;
  const losses = h(".stack");
  let token;

  async function preview() {
    const report = await place.api.ask(path, { preview: true });
    fill(losses, describe(report, name));
    token = report.token;
  }

  async function work() {
    const { [id]: _, ...others } = place.drafts.get("messages") ?? {};
    await place.api.post(path, { confirm: token }).catch(async (error) => {
      if (error.status !== 409) throw error;
      await preview();
      throw new Error(
        "It has changed meanwhile, so nothing was deleted. This is what would go now.",
      );
    });
    // An erasure drops all drafts, but those for other conversations are no part of this one.
    await place.recount();
    place.drafts.set("messages", others);
    toast(`${name === "main" ? "Emptied" : "Deleted"} “${name}”.`);
    if (name === place.conversation) open(place, "main");
  }

  await preview();
  await confirm(
    place,
    { title: `Delete “${name}”?`, action: "Delete", danger: true, work },
    losses,
  );
}

function describe({ counts, items, out_of_reach: elsewhere }, name) {
  const amounts = COUNTED.filter((kind) => counts[kind]).map((kind) =>
    count(counts[kind], kind === "turn" ? "unanswered message" : kind, PLURALS[kind]),
  );
  const item = ({ kind, ref, text }) => h("li", h("b", `${kind} ${ref}`), ` ${text}`);
  const more = items.length > ITEMS_SHOWN && h("li", `and ${items.length - ITEMS_SHOWN} more`);
  return [
    h(
      "p",
      amounts.length
        ? `This erases ${new Intl.ListFormat("en").format(amounts)} for good, and stops any turn in it.`
        : "It has no messages.",
      name === "main" && " The main conversation itself stays, empty.",
    ),
    counts.job && h("p", `It also removes ${count(counts.job, "reminder")} that was set there.`),
    items.length > 0 &&
      h(
        ".note.warn",
        h("p", "What the agent took from it goes too:"),
        h("ul", items.slice(0, ITEMS_SHOWN).map(item), more),
      ),
    h(
      "details.note",
      h("summary", "What stays"),
      h(
        "ul",
        h("li", "Documents that were dropped in it, and what was said again elsewhere"),
        elsewhere.map((each) => h("li", each)),
      ),
    ),
  ];
}
