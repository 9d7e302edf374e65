// The views in the order of the menu. NAME.js exports a function NAME, which takes a place and
// resolves to its element. NAME is also its icon. `styles` names the files that it brings.

import { h } from "../lib/dom.js";

export const VIEWS = new Map([
  [
    "chat",
    { title: "Chat", heading: "Window", styles: ["chat", "composer", "conversations", "window"] },
  ],
  ["prompts", { title: "Prompts" }],
  ["summaries", { title: "Summaries" }],
  ["core", { title: "Core memory", heading: "Memory", styles: ["memory"] }],
  ["search", { title: "Search" }],
  ["facts", { title: "Facts", styles: ["knowledge"] }],
  ["documents", { title: "Documents" }],
  ["graph", { title: "Graph", styles: ["graph"] }],
  ["learned", { title: "Learned lately" }],
  ["jobs", { title: "Jobs", heading: "Oversight" }],
  ["approvals", { title: "Approvals" }],
  ["spending", { title: "Spending", styles: ["charts"] }],
  ["erase", { title: "Erase" }],
  ["settings", { title: "Settings", heading: "Agent", styles: ["settings"] }],
  ["transfer", { title: "Import and export", needsFullToken: true }],
]);

const addStyle = (name) =>
  new Promise((onload) => {
    const href = `inspector/styles/${name}.css`;
    document.head.append(h("link", { rel: "stylesheet", href, onload, onerror: onload }));
  });

/** All at the start, since a browser never asks again for a module that once failed to come. */
export const loadViews = () =>
  Promise.all(
    [...VIEWS].flatMap(([name, view]) => [
      import(`./${name}.js`).then((module) => (view.draw = module[name])),
      ...(view.styles ?? []).map(addStyle),
    ]),
  );
