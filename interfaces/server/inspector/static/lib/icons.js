// Line icons, each one path on a 20 by 20 grid.

const PATHS = {
  chat: "M5 3.5h10a2 2 0 0 1 2 2v6a2 2 0 0 1-2 2H9.5L6 16.5v-3H5a2 2 0 0 1-2-2v-6a2 2 0 0 1 2-2z",
  prompts: "M4 5.5 8.5 10 4 14.5M10.5 15H16",
  summaries: "M3.5 4h13M6 4v12h10.5M6 10h10.5",
  core: "M5.5 5.5h9v9h-9zM8 2.5v3M12 2.5v3M8 14.5v3M12 14.5v3M2.5 8h3M2.5 12h3M14.5 8h3M14.5 12h3",
  search: "M14 9A5 5 0 1 1 4 9a5 5 0 0 1 10 0zM12.8 12.8 17 17",
  facts: "M3 5h7M7 10h10M5 15h7",
  jobs: "M17 10a7 7 0 1 1-14 0 7 7 0 0 1 14 0zM10 6v4l2.5 2",
  approvals: "M10 2.5 16 5v5c0 3.5-2.5 6-6 7.5C6.5 16 4 13.5 4 10V5zM7.5 10l2 2 3-4",
  spending: "M4.5 16.5v-5M10 16.5v-13M15.5 16.5V8",
  erase: "M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5 6 17h8l1-11.5",
  documents: "M5 2.5h6.5L15 6v11.5H5zM11 2.5v4h4M7.5 10.5h5M7.5 13.5h5",
  graph:
    "M7 5a2 2 0 1 1-4 0 2 2 0 0 1 4 0zM17 8a2 2 0 1 1-4 0 2 2 0 0 1 4 0zM10 15a2 2 0 1 1-4 0 2 2 0 0 1 4 0zM7 5.6l6 1.8M13.6 9.4l-4.2 4.2M5.6 7l1.8 6",
  learned: "M9 3l1.6 4.9 4.9 1.6-4.9 1.6L9 16l-1.6-4.9-4.9-1.6 4.9-1.6zM16 2.5v3M14.5 4h3",
  settings:
    "M3 6h8M15 6h2M3 14h2M9 14h8M15 6a2 2 0 1 1-4 0 2 2 0 0 1 4 0zM9 14a2 2 0 1 1-4 0 2 2 0 0 1 4 0z",
  transfer: "M6.5 16V4M3 7.5 6.5 4 10 7.5M13.5 4v12M10 12.5l3.5 3.5 3.5-3.5",
  switch: "M6.5 8 10 4.5 13.5 8M6.5 12l3.5 3.5 3.5-3.5",
  menu: "M3 5.5h14M3 10h14M3 14.5h14",
  leave: "M8 3.5H4v13h4M8.5 10H17M13.5 6.5 17 10l-3.5 3.5",
  theme: "M17 10a7 7 0 1 1-14 0 7 7 0 0 1 14 0zM10 3v14M10 7h6M10 10h7M10 13h6",
  close: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  unfold: "M6 8l4 4 4-4",
  attach:
    "M15.5 9.5 10 15a3.5 3.5 0 0 1-5-5l6-6a2.4 2.4 0 0 1 3.4 3.4l-6 6a1.2 1.2 0 0 1-1.7-1.7L12 6.5",
  plus: "M10 4v12M4 10h12",
  in: "M10 16V4M5 9l5-5 5 5",
  out: "M10 4v12M5 11l5 5 5-5",
  problem: "M10 3 18 16.5H2zM10 8.5v3.5M10 14.2v.1",
};

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon");
  svg.appendChild(make("path")).setAttribute("d", PATHS[name]);
  return svg;
}
