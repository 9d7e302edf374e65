// Shows the view that the address names: #/AGENT/VIEW?conversation=NAME

import { client, connection, server } from "./lib/api.js";
import { fill } from "./lib/dom.js";
import { draftsOf, dropErasedDrafts } from "./lib/drafts.js";
import { useZone } from "./lib/format.js";
import { follow } from "./lib/live.js";
import { poll } from "./lib/timing.js";
import { button, empty } from "./parts/controls.js";
import { showFrame, showWaiting, startFrame } from "./parts/frame.js";
import { loadViews, VIEWS } from "./views/index.js";
import { newAgent } from "./views/new-agent.js";

const main = document.getElementById("view");
const viewsLoaded = loadViews();
let visit = new AbortController();
let agents = [];

/** All that a view knows of where it is. `signal` ends its reads when the reader leaves. */
function placeOf(agent, view, query, signal) {
  const drafts = draftsOf(agent);
  const api = client(`v1/agents/${agent.id}`, signal);
  const conversation = query.get("conversation") ?? drafts.get("conversation") ?? "main";
  drafts.set("conversation", conversation);
  const link = (name, more) =>
    `#/${agent.id}/${name}?${new URLSearchParams({ conversation, ...more })}`;
  const own = client(`inspector/agents/${agent.id}`, signal);
  const { settings, may } = agent;
  return { agent, settings, may, view, query, signal, api, own, conversation, link, drafts };
}

async function open(signal) {
  const [, id, name, query] = location.hash.match(/^#\/([\w-]+)\/?(\w*)\??(.*)/) ?? [];
  const isWanted = (agent) => !id || agent.id === id || agent.name === id;
  if (!agents.some(isWanted)) agents = await server.get("inspector/agents");
  signal.throwIfAborted();
  if (id === "new" || !agents.length) {
    showFrame(agents);
    return newAgent(!agents.length, (agent) => (location.hash = `#/${agent.id}/chat`));
  }
  const found = agents.find(isWanted);
  if (!found) {
    showFrame(agents);
    return empty("problem", "No such agent", "It was deleted, or your token does not reach it.");
  }
  const agent = {};
  const load = () => client("", signal).get(`inspector/agents/${found.id}`);
  const recount = await follow({ signal }, load, (now) => {
    Object.assign(agent, now);
    dropErasedDrafts(agent);
    useZone(agent.settings.timezone);
    showWaiting(agent.waiting);
  });
  const view = VIEWS.has(name) ? name : "chat";
  const place = placeOf(agent, view, new URLSearchParams(query), signal);
  document.title = `${VIEWS.get(view).title} · ${agent.name} · Pagefault`;
  showFrame(agents, place);
  await viewsLoaded;
  return VIEWS.get(view).draw({ ...place, recount });
}

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  // On a slow link the old view stays for a while, and must not act for the old agent.
  main.inert = true;
  main.ariaBusy = "true";
  const element = await open(signal).catch((error) => {
    if (connection.state === "down") poll(signal, () => server.get("v1/health/").then(show));
    return empty("problem", "This could not be shown", error.message, button("Try again", show));
  });
  if (signal.aborted) return;
  fill(main, element).scrollTop = 0;
  main.inert = false;
  main.ariaBusy = null;
  // On a phone, this would raise the keyboard over half of the view.
  if (matchMedia("(pointer: fine)").matches) main.querySelector("[data-first]")?.focus();
}

startFrame();
document.getElementById("skip").onclick = () => main.focus();
addEventListener("hashchange", show);
show();
