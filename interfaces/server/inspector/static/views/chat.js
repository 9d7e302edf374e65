// A conversation beside the map of its window.

import { fill, h, keyedList, region } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { follow } from "../lib/live.js";
import { coalesced } from "../lib/timing.js";
import { approvalCard } from "../parts/approval.js";
import { commandIn } from "../parts/commands.js";
import { composer } from "../parts/composer.js";
import { badge, button, empty, toast } from "../parts/controls.js";
import { conversationPicker, startConversation } from "../parts/conversations.js";
import { inConversation } from "../parts/in-conversation.js";
import { isMoving, liveReply } from "../parts/live-reply.js";
import { threadOf } from "../parts/thread.js";
import { transcript } from "../parts/transcript.js";
import { windowMap } from "../parts/window-map.js";

const MOST_ASKS = 50;

export const chat = (place) => inConversation(place, draw);

async function draw(place, conversation) {
  const { api } = place;
  const [where, isTask] = [{ conversation: conversation.id }, conversation.kind === "task"];
  const element = h(".chat");
  const thread = threadOf(api, conversation.id, place.query.get("at"));
  const sync = coalesced(async () => (await followed)());
  const map = windowMap(place);
  const messages = transcript(place, !isTask && send);
  const live = liveReply(place, sync);
  const commands = (text) => commandIn(text, place, { fold, retry });
  const actions = { zone: element, send, stop, commandIn: commands };
  const writing = isTask ? null : composer(place, conversation, actions);
  const greeting = empty("chat", "Say hello", "Tell it about yourself, and watch the window fill.");
  const [model, asks, parked, way] = [badge(), h(".stack"), h("p.note.warn"), h(".row.way-back")];
  const earlier = button("Show earlier messages", () => thread.earlier().then(redraw), "more");
  const later = h(
    ".row.pager",
    button("Show later messages", showLater, "more"),
    h("a", { href: place.link("chat") }, "Go to the latest"),
  );
  let page, inView;

  const showAsks = keyedList(asks, {
    key: (approval) => approval.id,
    draw: (approval) => approvalCard(place, approval, sync),
  });
  const showParked = region(parked, (refs) => parkedOutOfSight(place, refs));
  const showWay = region(way, (origin) => wayBack(place, origin, page.wait && stop));

  async function load() {
    const asked = api.get("/approvals", { conversation: conversation.name, limit: MOST_ASKS });
    const { timezone } = place.agent.settings; // So that times are drawn again when it changes.
    return Promise.all([thread.load(), api.get("/context/map", where), asked, timezone]);
  }

  function show([latest, context, approvals]) {
    [page, inView] = [latest, new Set(context.refs)];
    thread.update(page);
    map.update(context);
    fill(model, place.agent.settings.model);
    showAsks(approvals);
    if (writing) writing.update(page.turns, isMoving(page.wait));
    else showWay({ ...page.delegated_by, isMoving: isMoving(page.wait) });
    redraw();
  }

  function redraw() {
    messages.update(thread, page.wait, inView);
    live.update(page, thread);
    greeting.hidden = thread.messages.length + thread.turns.size > 0;
    [earlier.hidden, later.hidden] = [!thread.hasEarlier, !thread.hasLater];
    const unseen = page.turns.filter(
      ({ status, ref }) => status === "parked" && !thread.holds(ref),
    );
    showParked(unseen.map(({ ref }) => ref).filter(Boolean));
  }

  async function showLater() {
    const last = messages.stored.lastElementChild;
    await thread.later().then(redraw);
    last.scrollIntoView({ block: "center" });
  }

  async function send(message) {
    scroller.scrollTop = 0;
    await api.post("/turns", { ...message, conversation_id: conversation.id });
    await sync().catch(() => {});
    if (thread.hasLater && !place.signal.aborted) location.hash = place.link("chat");
  }

  function stop() {
    return api.post(`/turns/${page.wait.turn_id}/cancel`);
  }

  async function retry() {
    const failed = page.turns.filter(
      (turn) => turn.error && turn.status !== "done" && !turn.joined,
    );
    for (const { id } of failed) await api.post(`/turns/${id}/retry`);
    if (!failed.length) toast("No message has failed.");
  }

  async function fold() {
    const folded = await api.post("/working/compact", undefined, where);
    if (!folded) toast("There is nothing to fold yet.");
  }

  const shown = [earlier, messages.stored, later, live.elements, asks, messages.pending];
  const scroller = h(".scroller", h(".thread", greeting, shown, writing?.outgoing, parked));
  const followed = follow(place, load, show);
  await followed;
  bringIntoView(messages.stored.querySelector("[aria-current]"));
  const skip = writing && button("Skip to the message box", () => writing.box.focus(), "skip");
  const top = header(place, model, fold);
  return fill(element, top, skip, scroller, writing ? writing.element : way, map.element);
}

function header(place, model, fold) {
  // Where there is little room, only the verb shows.
  const action = (picture, verb, rest, work, kind) => {
    const element = button([icon(picture), h("span", verb, h("span.rest", rest))], work, kind);
    return Object.assign(element, { title: verb + rest, ariaLabel: verb + rest });
  };
  return h(
    "header.row",
    h("h1.clipped", place.agent.name),
    model,
    conversationPicker(place),
    action("plus", "New", " conversation", () => startConversation(place), "quiet"),
    action("summaries", "Fold", " into summary", fold, "quiet.push"),
  );
}

function parkedOutOfSight(place, refs) {
  const link = (at) => [" ", h("a", { href: place.link("chat", { at }) }, at)];
  const what = `${count(refs.length, "other message")} here got no answer:`;
  return refs.length > 0 && [what, refs.map(link)];
}

function wayBack(place, { conversation, ref, isMoving }, stop) {
  const href = ref && place.link("chat", { conversation, at: ref });
  return [
    h("span.muted", "A task that the agent delegated to itself. It takes no messages."),
    href && h("a.push", { href }, "Back to its call"),
    isMoving && button("Stop", stop),
  ];
}

/** Once it is on the page, and so has a size. */
function bringIntoView(message) {
  const observer = new ResizeObserver(() => {
    if (!message.isConnected) return;
    message.scrollIntoView({ block: "center" });
    observer.disconnect();
  });
  if (message) observer.observe(message);
}
