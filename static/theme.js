// Light or dark: as the URL says, or else as was last chosen, or else as the system is set. This runs
// before the first paint, so that a page never flashes in the other theme.
"use strict";
{
  const root = document.documentElement;
  // A browser may deny a page its storage, as in a frame.
  const stored = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };
  const asked = new URLSearchParams(location.search).get("theme") ?? stored((it) => it.getItem("theme"));
  if (asked === "light" || asked === "dark") root.dataset.theme = asked;

  addEventListener("click", ({ target }) => {
    if (target.id !== "theme") return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    stored((it) => it.setItem("theme", root.dataset.theme));
  });
}
