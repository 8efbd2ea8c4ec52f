"use strict";
// The graph as a tree of name scopes, in which no scope has more children than fit on a screen.

const MOST_CHILDREN = 40;

// Adds to each node its readers, its kernels, and its share of their time.
function linkNodes({ nodes, kernels }) {
  const byName = new Map();
  nodes.forEach((node, index) => {
    Object.assign(node, { index, readers: [], kernels: [], ms: 0 });
    node.inputs = [...new Set(node.inputs)].map((input) => nodes[input]);
    node.inputs.forEach((input) => input.readers.push(node));
    byName.set(node.name, node);
  });
  // The nodes of a loop's body are not drawn, and their time is the loop's.
  const owner = (name) =>
    byName.get(name) ?? byName.get(`${name}/_loop`) ?? (name.includes("/") && owner(name.slice(0, name.lastIndexOf("/"))));
  for (const kernel of kernels) {
    kernel.members = [...new Set(kernel.nodes.map(owner).filter(Boolean))];
    for (const node of kernel.members) {
      node.kernels.push(kernel);
      node.ms += kernel.ms / kernel.members.length;
    }
  }
}

// An item is a node's leaf, a scope, or a run of siblings. Returns all of them, the root first.
function buildTree(nodes) {
  const newScope = (label) => ({ label, named: new Map(), children: [] });
  const root = newScope("graph");
  // Constants would double the boxes and say nothing, so they are listed with their readers.
  for (const node of nodes.filter((each) => each.op !== "Const" || !each.readers.length)) {
    const parts = node.name.split("/");
    let scope = root;
    for (const part of parts.slice(0, -1).slice(0, 100)) {
      if (!scope.named.has(part)) {
        scope.named.set(part, newScope(part));
        scope.children.push(scope.named.get(part));
      }
      scope = scope.named.get(part);
    }
    scope.children.push({ label: parts.at(-1), node, children: [] });
  }
  const items = [];
  finish(tidy(root, true), null, items);
  return items;
}

// Joins a scope with its only child, and cuts a crowd of siblings into runs, in the graph's order.
function tidy(item, isRoot) {
  item.children = item.children.map((child) => tidy(child, false));
  const [only] = item.children;
  if (item.children.length === 1 && !(isRoot && only.node)) {
    return { ...only, label: isRoot ? only.label : `${item.label}/${only.label}` };
  }
  item.last = item.node?.index ?? item.children.reduce((most, child) => Math.max(most, child.last), 0);
  item.children.sort((a, b) => a.last - b.last);
  while (item.children.length > MOST_CHILDREN) {
    const length = Math.min(Math.ceil(Math.sqrt(item.children.length)), MOST_CHILDREN / 2);
    const runs = [];
    for (let first = 0; first < item.children.length; first += length) {
      const children = item.children.slice(first, first + length);
      const [head, tail] = [children[0], children.at(-1)];
      const ends = [head.ends?.[0] ?? head.label, tail.ends?.[1] ?? tail.label];
      runs.push(head === tail ? head : { label: ends.join(" … "), ends, children, last: tail.last });
    }
    item.children = runs;
  }
  return item;
}

function finish(item, parent, items) {
  Object.assign(item, { parent, id: items.length });
  items.push(item);
  if (item.node) item.node.leaf = item;
  item.children.forEach((child) => finish(child, item, items));
  item.nodes = item.node ? [item.node] : item.children.flatMap((child) => child.nodes);
  item.ms = item.nodes.reduce((sum, node) => sum + node.ms, 0);
}

// The scope to start in: most models are one scope, between their inputs and outputs.
function mainScope(scope) {
  const [only, ...others] = scope.children.filter((child) => !child.node);
  return only && !others.length && only.nodes.length > 0.8 * scope.nodes.length ? mainScope(only) : scope;
}

function ancestry(item) {
  return item ? [...ancestry(item.parent), item] : [];
}

// The boxes and edges that show the inside of `scope`. What it exchanges with the rest of the graph
// comes from, or goes to, the largest scope around the other end that does not hold this one.
function diagramOf(scope) {
  const MOST_OUTSIDE = 6;
  const boxes = new Map(scope.children.map((item) => [item, { item }]));
  const around = new Set(ancestry(scope));
  const itemOf = (node) => ancestry(node.leaf).find((item) => !around.has(item));
  const [sources, sinks] = [new Map(), new Map()];
  const outside = (side, item) => {
    if (!side.has(item) && side.size < MOST_OUTSIDE) side.set(item, { item, isOutside: true });
    return side.get(item);
  };
  const edges = new Map();
  const connect = (from, to) => {
    if (from && to && from !== to) edges.set(`${from.item.id} ${to.item.id}`, { from, to });
  };
  for (const [item, box] of boxes) {
    for (const node of item.nodes) {
      for (const other of node.inputs.filter((input) => input.leaf).map(itemOf)) {
        connect(boxes.get(other) ?? outside(sources, other), box);
      }
      for (const other of node.readers.map(itemOf)) {
        if (!boxes.has(other)) connect(box, outside(sinks, other));
      }
    }
  }
  return { boxes: [...sources.values(), ...boxes.values(), ...sinks.values()], edges: [...edges.values()] };
}
