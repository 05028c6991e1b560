// Keeps an open page current. It fetches the same URL and patches in only what changed, so nothing
// flickers, and scroll, focus and selection stay where they are.
"use strict";

const live = document.getElementById("live");
const offline = document.getElementById("offline");
let answeredAt = new Date();

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const olds = [...old.childNodes];
  const freshes = [...fresh.childNodes];
  freshes.forEach((child, at) => (at < olds.length ? patch(olds[at], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(8000) });
    if (!response.ok) throw new Error(`status ${response.status}`);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // A proxy's own page has no such element, and counts as no answer.
    const fresh = page.getElementById("live");
    if (!fresh) throw new Error("not a Congruence page");
    patch(live, fresh);
    document.title = page.title;
    document.documentElement.className = page.documentElement.className;
    answeredAt = new Date();
    offline.hidden = true;
  } catch {
    const since = answeredAt.toLocaleString();
    offline.textContent = `No data from the server since ${since}. What you see is not current.`;
    offline.hidden = false;
  }
  schedule();
}

function schedule() {
  if (live.dataset.refresh) setTimeout(refresh, 1000 * live.dataset.refresh);
}

schedule();
