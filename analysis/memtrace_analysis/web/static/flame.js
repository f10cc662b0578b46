const NARROWEST_BOX = 0.002;

// A path is a list of [name, title] from the outside in. The `*` of merged layers stays with the name before it.
function flamePath(holder, { flame, libraries }) {
  if (holder.is_rest) return [["smaller allocations"]];
  const leaf = [holder.op ?? partName(holder.category)];
  if (flame !== "stack") return [...(holder.module?.split(/\.(?!\*)/) ?? ["outside any module"]).map((name) => [name]), leaf];
  const own = holder.stack.filter((frame) => frame.isUser || !frame.file);
  const frames = libraries || !own.some((frame) => frame.isUser) ? holder.stack : own;
  const path = frames.map(({ file, line, name }) => [`${where(file, line)} ${name === "<module>" ? "" : (name ?? "")}`.trim(), file]);
  return [...(path.length ? path : [["no stack recorded"]]), leaf];
}

function flameTree(holders, pathOf) {
  const newNode = (name, file, parent) => ({ name, file, parent, bytes: 0, categories: new Map(), children: new Map() });
  const root = newNode("all", null, null);
  for (const holder of holders) {
    let node = root;
    const visited = [root];
    for (const [name, file] of pathOf(holder)) {
      const key = `${name}\n${file}`;
      if (!node.children.has(key)) node.children.set(key, newNode(name, file, node));
      visited.push((node = node.children.get(key)));
    }
    for (const each of visited) {
      each.bytes += holder.bytes;
      each.categories.set(holder.category, (each.categories.get(holder.category) ?? 0) + holder.bytes);
    }
  }
  return root;
}

// `focus` takes the whole width, under its ancestors. A click on a box makes it the focus.
function drawFlame(element, focus) {
  const box = (node, width, ...children) => {
    const shares = [...node.categories].sort((a, b) => b[1] - a[1]);
    const look = shares[0][1] >= node.bytes * 0.6 ? `is-${shares[0][0]}` : "mixed";
    const title = [node.name, node.file, ...shares.map(([part, bytes]) => `${partName(part)} ${formatSize(bytes)}`)].filter(Boolean).join("\n");
    const text = (node.bytes / focus.bytes) * element.clientWidth > 34 ? [node.name, make("small", {}, formatSize(node.bytes))] : [];
    const onclick = () => drawFlame(element, node === focus ? (node.parent ?? node) : node);
    return make("div", { style: `width: ${width * 100}%` }, make("button", { class: look, title, onclick }, ...text), ...children);
  };
  const subtree = (node, width) => {
    const children = [...node.children.values()].filter(({ bytes }) => bytes / focus.bytes >= NARROWEST_BOX).sort((a, b) => b.bytes - a.bytes);
    return box(node, width, ...children.map((child) => subtree(child, child.bytes / node.bytes)));
  };
  const boxes = focus.bytes ? [subtree(focus, 1)] : [];
  for (let node = focus.parent; node; node = node.parent) boxes.unshift(box(node, 1));
  refill(element, ...boxes);
}
