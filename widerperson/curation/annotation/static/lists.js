// Keeping hundreds of elements up to date by touching only those that changed.

const signatures = new WeakMap();

/** Gives `parent` a child for each item. One that shows the same as before is left alone. */
export function showEach(parent, items, make) {
  const children = [...parent.children];
  items.forEach((item, at) => {
    const signature = JSON.stringify(item);
    if (children[at] && signatures.get(children[at]) === signature) return;
    const child = make(item);
    signatures.set(child, signature);
    if (children[at]) children[at].replaceWith(child);
    else parent.append(child);
  });
  children.slice(items.length).forEach((child) => child.remove());
}
