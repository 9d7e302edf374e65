// What stands around every view: the agents, the menu and the state of the connection.

import { connection } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { themeButton } from "../lib/theme.js";
import { VIEWS } from "../views/index.js";

const [picker, menu, tools, banner] = ["agents", "views", "tools", "connection"].map((id) =>
  document.getElementById(id),
);
const waiting = h("span.badge.warn.push");
const links = new Map(
  [...VIEWS].map(([name, { title }]) => [
    name,
    h("a", icon(name), title, name === "approvals" && waiting),
  ]),
);
const TROUBLE = {
  down: [
    "The server does not answer. Is ",
    h("code", "pagefault serve"),
    " running? Still trying.",
  ],
  refused: ["The server no longer accepts your token. ", h("a", { href: "./" }, "Sign in again")],
};

export function startFrame() {
  const entry = ([name, { heading }]) => [heading && h("span.eyebrow", heading), links.get(name)];
  fill(menu, [...VIEWS].map(entry));
  fill(tools, h("a", { href: "#/new" }, icon("plus"), h("span", "New agent")), themeButton());
  connection.addEventListener("change", () => {
    fill(banner, TROUBLE[connection.state]).hidden = connection.state === "up";
  });
}

/** With no place, there is no agent to show views of. */
export function showFrame(agents, place) {
  const option = ({ id, name }) =>
    h("option", { value: id, selected: id === place?.agent.id }, name);
  const prompt = !place && h("option", { selected: true, disabled: true }, "Choose an agent");
  fill(picker, prompt, agents.map(option)).hidden = !agents.length;
  picker.onchange = () => (location.hash = `#/${picker.value}/${place?.view ?? "chat"}`);
  menu.hidden = !place;
  if (!place) return;
  for (const [name, link] of links) {
    link.href = place.link(name);
    link.ariaCurrent = name === place.view ? "page" : null;
  }
  links.get(place.view).scrollIntoView({ block: "nearest", inline: "center" });
}

export const showWaiting = (amount) => fill(waiting, amount);
