// Light or dark: as the system has it, until the reader chooses the other.

import { h } from "./dom.js";
import { icon } from "./icons.js";

export function themeButton() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("theme") ?? "";
  const onclick = () => {
    const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
    root.dataset.theme = root.dataset.theme === other ? "" : other;
    localStorage.setItem("theme", root.dataset.theme);
  };
  return h(
    "button.quiet",
    { onclick, title: "Light or dark" },
    icon("theme"),
    h("span", "Light or dark"),
  );
}
