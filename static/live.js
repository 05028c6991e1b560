// Keeps an open page current. The server renders everything; this fetches the page again and patches
// in what changed. Filters and sorting work the same way, through the URL.
import { patch } from "./patch.js";

const PATIENCE_MS = 8000;
const TYPING_MS = 200;
const RETRY_S = 10;

const [live, offline, spoken] = ["live", "offline", "spoken"].map((id) => document.getElementById(id));
const summary = () => [...live.querySelectorAll("[data-spoken]")].map((it) => it.textContent).join(". ");

let answeredAt = new Date();
let shownQuery = location.search;
let timer;
let request;

async function fetchPage(url, signal) {
  const response = await fetch(url, { signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A proxy's own page has no such element, and counts as no answer.
  if (response.ok && page.getElementById("live")) return page;
  const why = page.getElementById("why")?.textContent;
  // A page that shows an error already has no data to warn of.
  if (why && document.getElementById("why")) return page;
  throw new Error("refused", { cause: why ?? `status ${response.status}` });
}

function show(page, resetsForms) {
  const fresh = page.getElementById("live");
  if (fresh.dataset.assets !== live.dataset.assets) return location.reload();
  const [focused, said] = [document.activeElement, summary()];
  const menus = [...live.querySelectorAll("select")].map((menu) => [menu, menu.value]);
  patch(live, fresh);
  for (const [menu, value] of menus) {
    if (menu.value !== value) menu.value = value;
  }
  if (resetsForms) live.querySelectorAll("form").forEach((form) => form.reset());
  // Moving a row takes the focus from it.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
  if (summary() !== said) spoken.textContent = summary();
  document.title = page.title;
  document.documentElement.className = page.documentElement.className;
}

// A later call overtakes an earlier one, so that a slow answer never replaces a newer.
async function load(url, resetsForms = false) {
  pause();
  const own = (request = new AbortController());
  const deadline = setTimeout(() => own.abort(), PATIENCE_MS);
  shownQuery = location.search;
  try {
    const page = await fetchPage(url, own.signal);
    if (request !== own) return;
    show(page, resetsForms);
    answeredAt = new Date();
    offline.hidden = true;
  } catch (error) {
    if (request !== own) return;
    const why = error.cause ? `\nIt answers: ${error.cause}` : "";
    const since = answeredAt.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const text = `No data from the server since ${since}.\nWhat you see is not current.${why}`;
    // A screen reader would read it out again each time that it was set.
    if (offline.textContent !== text) offline.textContent = text;
    offline.hidden = false;
  } finally {
    clearTimeout(deadline);
  }
  schedule();
}

function pause() {
  clearTimeout(timer);
  request?.abort();
  request = null;
}

const refresh = () => load(live.dataset.next ?? location.href);

function schedule() {
  const seconds = live.dataset.refresh ?? (offline.hidden ? null : RETRY_S);
  if (seconds) timer = setTimeout(refresh, 1000 * seconds);
}

// A form with an action leads to another page, and is left to the browser.
function filter(event, afterMs) {
  const form = event.target.form ?? event.target;
  if (form.hasAttribute("action")) return;
  event.preventDefault();
  pause();
  timer = setTimeout(() => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    const url = location.pathname + (query.size ? `?${query}` : "");
    // Back undoes a choice from a menu, and a whole search rather than a letter of it.
    const wasSearching = new URLSearchParams(location.search).has("q");
    const replaces = event.type === "submit" || (event.target.type === "search" && wasSearching);
    history[replaces ? "replaceState" : "pushState"](null, "", url);
    load(url);
  }, afterMs);
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  // The clipboard is closed to a page that came over plain HTTP, but for the older call.
  const written = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  spoken.textContent = button.textContent = written || document.execCommand("copy") ? "Copied" : "Selected";
}

live.addEventListener("input", (event) => event.target.type === "search" && filter(event, TYPING_MS));
live.addEventListener("change", (event) => event.target.type !== "search" && filter(event, 0));
live.addEventListener("submit", (event) => filter(event, 0));
live.addEventListener("click", (event) => {
  if (event.target.matches("[data-copy]")) copy(event.target);
  const link = event.target.closest("a[data-in-place][href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  load(link.href, true);
  if (link.closest(".pager")) link.closest(".panel").scrollIntoView();
});
addEventListener("popstate", () => location.search !== shownQuery && load(location.href, true));
addEventListener("keydown", (event) => {
  const search = live.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});
// Timers stand still while a tab is hidden or a laptop sleeps.
document.addEventListener("visibilitychange", () => !document.hidden && live.dataset.refresh && refresh());

schedule();
