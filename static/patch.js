// Makes one tree like another by changing as little as it can. What stays keeps its focus, its scroll
// and its typed text.

const keyOf = (node) => node?.dataset?.key;

export function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) {
    old.replaceWith(fresh);
    return;
  }
  // Whether a section is unfolded is the reader's choice.
  const isOurs = (name) => name !== "open";
  for (const name of old.getAttributeNames().filter(isOurs)) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (isOurs(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, [...fresh.childNodes]);
}

// Children with a key are paired by it, and the rest in order.
function patchChildren(parent, freshes) {
  const wanted = new Set(freshes.map(keyOf));
  const keyed = new Map();
  for (const child of [...parent.children].filter(keyOf)) {
    if (wanted.has(keyOf(child))) keyed.set(keyOf(child), child);
    else child.remove();
  }
  let next = parent.firstChild;
  const drop = () => {
    const gone = next;
    next = next.nextSibling;
    gone.remove();
  };
  for (const fresh of freshes) {
    const old = keyOf(fresh) ? keyed.get(keyOf(fresh)) : keyOf(next) ? null : next;
    keyed.delete(keyOf(fresh));
    if (!old) {
      parent.insertBefore(fresh, next);
      continue;
    }
    while (next !== old && !keyOf(next)) drop();
    if (old === next) next = next.nextSibling;
    else parent.insertBefore(old, next);
    patch(old, fresh);
  }
  while (next) drop();
}
