// Shows the view that the address names: #/AGENT/VIEW?conversation=NAME

import { client, connection, server, unlessGone } from "./lib/api.js";
import { fill, focusKeeper } from "./lib/dom.js";
import { draftsOf, dropDrafts, dropErasedDrafts, lastAgent, sweepDrafts } from "./lib/drafts.js";
import { useZone } from "./lib/format.js";
import { follow } from "./lib/live.js";
import { poll } from "./lib/timing.js";
import { button, empty } from "./parts/controls.js";
import { leaveFrame, showAgent, showFrame, startFrame } from "./parts/frame.js";
import { loadViews, VIEWS } from "./views/index.js";
import { newAgent } from "./views/new-agent.js";

const main = document.getElementById("view");
const viewsLoaded = loadViews();
let visit = new AbortController();
let permissions = null;
let shown = {};

/** All that a view knows of where it is. `signal` ends its reads when the reader leaves. */
function placeOf(agent, view, query, signal) {
  const drafts = draftsOf(agent);
  const conversation = query.get("conversation") ?? drafts.get("conversation") ?? "main";
  drafts.set("conversation", conversation === "main" ? undefined : conversation);
  const api = client(`v1/agents/${agent.id}`, signal);
  const own = client(`inspector/agents/${agent.id}`, signal);
  const link = (name, more) =>
    `#/${agent.id}/${name}?${new URLSearchParams({ conversation, ...more })}`;
  return { agent, view, query, signal, api, own, conversation, link, drafts };
}

/** Keeps `agent` as the server has it. It is left empty if there is none of this id or name. */
async function followAgent(id, signal) {
  const agent = {};
  const agents = client("inspector/agents/", signal);
  const load = () => unlessGone(agents.get(agent.id ?? id));
  const recount = await follow({ signal }, load, (now) => {
    if (!now) {
      dropDrafts(agent.id ?? id);
      if (agent.id) show();
      return;
    }
    Object.assign(agent, now);
    dropErasedDrafts(agent);
    useZone(agent.settings.timezone);
    showAgent(agent);
  });
  return { agent, recount };
}

async function usualAgent(signal) {
  const agents = client("inspector/agents", signal);
  const last = lastAgent.get() && (await unlessGone(agents.get(`/${lastAgent.get()}`)));
  return (last || (await agents.get("", { limit: 1 }))[0])?.id;
}

function withoutAgent(wanted, may, signal) {
  showFrame(may);
  document.title = "Pagefault";
  if (wanted && wanted !== "new")
    return empty("problem", "No such agent", "It was deleted, or your token does not reach it.");
  if (may.everything) return newAgent({ signal }, !wanted);
  const advice = "It is limited to certain agents. Choose one, or sign in with another token.";
  return empty("problem", "This token cannot create agents", advice);
}

async function open({ wanted, view, query }, signal) {
  const id = wanted ?? (await usualAgent(signal));
  const [may, { agent, recount }] = await Promise.all([
    permissions ?? server.get("inspector/permissions"),
    id && id !== "new" ? followAgent(id, signal) : {},
    viewsLoaded,
  ]);
  signal.throwIfAborted();
  permissions = may;
  if (!agent?.id) return withoutAgent(wanted, may, signal);
  const place = { ...placeOf(agent, view, query, signal), may, recount };
  // Or a reload would show whichever agent another tab has opened since.
  if (!wanted) history.replaceState(null, "", place.link(view));
  lastAgent.set(agent.id);
  document.title = `${VIEWS.get(view).title} · ${agent.name} · Pagefault`;
  showFrame(may, place);
  if (may.everything || !VIEWS.get(view).needsFullToken) return VIEWS.get(view).draw(place);
  return empty("problem", "This needs a full token", "Yours is limited to certain agents.");
}

function route() {
  const [, wanted, name, query] = location.hash.match(/^#\/([^/?]+)\/?(\w*)\??(.*)/) ?? [];
  return { wanted, view: VIEWS.has(name) ? name : "chat", query: new URLSearchParams(query) };
}

// A module that failed to come is only asked for again by a new page.
const retry = () => viewsLoaded.then(show, () => location.reload());
const firstField = () => main.querySelector("[data-first]");

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const next = route();
  const hadFocus = main.contains(document.activeElement);
  const refocus = focusKeeper(main);
  // On a slow link the old view stays for a while, and must not act for the old agent.
  main.inert = true;
  main.ariaBusy = "true";
  leaveFrame(next.wanted);
  let hasFailed = false;
  const element = await open(next, signal).catch((error) => {
    hasFailed = true;
    if (connection.state === "down") poll(signal, () => server.get("v1/health/").then(retry));
    return empty("problem", "This could not be shown", error.message, button("Try again", retry));
  });
  if (signal.aborted) return;
  fill(main, element).scrollTop = 0;
  main.inert = false;
  main.ariaBusy = null;
  const isKept = next.view === shown.view && refocus();
  shown = { view: next.view, hasFailed };
  if (isKept) return;
  // On a phone, a field would raise the keyboard over half of the view.
  const field = matchMedia("(pointer: fine)").matches && firstField();
  if (field) field.focus();
  else if (hadFocus) main.focus();
}

/** The view stays as it is, with all that was typed, unless the new token may do other things. */
async function onSignedIn() {
  const before = JSON.stringify(permissions);
  permissions = await server.get("inspector/permissions");
  if (shown.hasFailed || JSON.stringify(permissions) !== before) retry();
}

startFrame(onSignedIn);
document.getElementById("skip").onclick = () => (firstField() ?? main).focus();
addEventListener("hashchange", show);
show();
sweepDrafts().catch(() => {});
