// Shows the view that the address names: #/AGENT/VIEW?conversation=NAME

import { client, connection, server } from "./lib/api.js";
import { fill } from "./lib/dom.js";
import { useZone } from "./lib/format.js";
import { poll } from "./lib/timing.js";
import { button, empty } from "./parts/controls.js";
import { showFrame, showWaiting, startFrame } from "./parts/frame.js";
import { VIEWS } from "./views/index.js";
import { newAgent } from "./views/new-agent.js";

const main = document.getElementById("view");
let visit = new AbortController();
let agents = [];

/** All that a view knows of where it is. `signal` ends its reads when the reader leaves. */
function placeOf(agent, view, query, signal) {
  const api = client(`v1/agents/${agent.id}`, signal);
  const conversation = query.get("conversation") ?? "main";
  const link = (name, more) =>
    `#/${agent.id}/${name}?${new URLSearchParams({ conversation, ...more })}`;
  const recount = async () => showWaiting((await api.get("/approvals")).length);
  return { agent, view, query, signal, api, conversation, link, recount };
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
  const agent = agents.find(isWanted);
  if (!agent) {
    showFrame(agents);
    return empty("problem", "No such agent", "It was deleted, or your token does not reach it.");
  }
  const view = VIEWS.has(name) ? name : "chat";
  const place = placeOf(agent, view, new URLSearchParams(query), signal);
  document.title = `${VIEWS.get(view).title} · ${place.agent.name} · Pagefault`;
  showFrame(agents, place);
  poll(signal, place.recount);
  const [settings] = await Promise.all([place.api.get("/settings"), place.recount()]);
  useZone(settings.timezone);
  return VIEWS.get(view).draw({ ...place, settings });
}

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  main.ariaBusy = "true";
  const element = await open(signal).catch((error) => {
    if (connection.state === "down") poll(signal, () => server.get("v1/health/").then(show));
    return empty("problem", "This could not be shown", error.message, button("Try again", show));
  });
  if (signal.aborted) return;
  fill(main, element).scrollTop = 0;
  main.ariaBusy = null;
  // On a phone, this would raise the keyboard over half of the view.
  if (matchMedia("(pointer: fine)").matches) main.querySelector("[data-first]")?.focus();
}

startFrame();
document.getElementById("skip").onclick = () => main.focus();
addEventListener("hashchange", show);
show();
