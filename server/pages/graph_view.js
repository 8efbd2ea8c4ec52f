
// The page itself. Whatever comes from the graph enters it as a text node, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
linkNodes(data);
const items = buildTree(data.nodes);
const totalMs = data.kernels.reduce((sum, kernel) => sum + kernel.ms, 0);
const MOST_LISTED = 25;
const HUES = [212, 28, 140, 285, 350, 178, 55, 250];

const byId = (id) => document.getElementById(id);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const milliseconds = (ms) => `${ms.toFixed(ms < 10 ? 3 : 1)} ms`;
const share = (ms) => `${((100 * ms) / totalMs).toFixed(1)}%`;
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most / 2 - 1)}…${text.slice(-most / 2)}` : text);

function make(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}
const html = (tag, attributes, ...children) => make(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  make(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const linkTo = (item, text) => html("a", { href: `#${item.id}` }, text);

// A device has a hue, and its clusters are shades of it.
function clusterColour(number) {
  if (number < 0) return "hsl(0 0% 60%)";
  const hue = HUES[data.clusters[number].device % HUES.length];
  return `hsl(${hue + [0, -16, 16][number % 3]} 70% ${[50, 68, 36, 59][number % 4]}%)`;
}

function clusterName(number) {
  if (number < 0) return "Fed";
  const { device, host } = data.clusters[number];
  return `Cluster ${number}, ${host ? "a host op " : ""}on ${data.devices[device]}`;
}

// [cluster, number of nodes], the largest first.
function clustersOf(item) {
  const sizes = new Map();
  for (const { cluster } of item.nodes) sizes.set(cluster, (sizes.get(cluster) ?? 0) + 1);
  return [...sizes].sort((a, b) => b[1] - a[1]);
}

function drawBox({ item, x, y, isOutside }, chosen, slowest) {
  const { width, height } = BOX;
  const isGroup = !item.node;
  const classes = ["box", isOutside && "outside", item === chosen && "chosen"].filter(Boolean);
  const box = svg(
    "a",
    { href: `#${item.id}`, class: classes.join(" ") },
    svg("title", {}, item.node?.name ?? item.label),
    isGroup && !isOutside && svg("rect", { class: "stack", x: 4, y: 4, width, height, rx: 5 }),
    svg("rect", { class: "face", width, height, rx: 5 }),
  );
  const clusters = clustersOf(item);
  if (!isOutside && byId("colour").value === "time") {
    box.append(svg("rect", { width, height, rx: 5, fill: "hsl(12 90% 55%)", opacity: (0.7 * item.ms) / slowest }));
  } else if (!isOutside) {
    box.append(svg("rect", { width, height, rx: 5, fill: clusterColour(clusters[0][0]), opacity: 0.18 }));
    let left = 4;
    for (const [cluster, size] of clusters.slice(0, 100)) {
      const length = ((width - 8) * size) / item.nodes.length;
      box.append(svg("rect", { x: left, y: height - 8, width: length, height: 4, fill: clusterColour(cluster) }));
      left += length;
    }
  }
  const facts = [isGroup ? count(item.nodes.length, "node") : shorten(item.node.op, 20)];
  if (item.ms > 0) facts.push(milliseconds(item.ms));
  box.append(
    svg("text", { x: 8, y: 18 }, shorten(item.label, 26)),
    svg("text", { x: 8, y: 33, class: "quiet" }, isOutside ? "outside this scope" : facts.join(" · ")),
  );
  return svg("g", { transform: `translate(${x - width / 2},${y})` }, box);
}

function drawScope(scope, chosen) {
  const diagram = diagramOf(scope);
  const { width, height } = layOut(diagram);
  const slowest = Math.max(1e-9, ...scope.children.map((child) => child.ms));
  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, orient: "auto-start-reverse" };
  const drawEdge = (edge) => {
    const isLit = edge.from.item === chosen || edge.to.item === chosen;
    return svg("path", {
      d: pathOf(edge),
      class: `edge ${edge.isBack ? "back" : ""} ${isLit ? "lit" : ""}`,
      [edge.isBack ? "marker-start" : "marker-end"]: "url(#arrow)",
    });
  };
  byId("canvas").replaceChildren(
    svg(
      "svg",
      { width, height },
      svg("marker", { ...arrow, markerUnits: "userSpaceOnUse", markerWidth: 8, markerHeight: 8 }, svg("path", { d: "M0,0L8,4L0,8z" })),
      ...diagram.edges.map(drawEdge),
      ...diagram.boxes.map((box) => drawBox(box, chosen, slowest)),
    ),
  );
  byId("canvas").scrollTo(0, 0);
  document.querySelector(".chosen")?.scrollIntoView({ block: "center", inline: "center" });
}

function section(title, entries, draw) {
  if (!entries.length) return [];
  const more = entries.length - MOST_LISTED;
  return [
    html("h2", {}, title),
    ...entries.slice(0, MOST_LISTED).map(draw),
    more > 0 ? html("p", { class: "quiet" }, `and ${more.toLocaleString("en")} more`) : "",
  ];
}

const nodeLine = (node) =>
  html("p", {}, node.leaf ? linkTo(node.leaf, node.name) : node.name, html("span", { class: "quiet" }, ` ${node.op}`));

function clusterLine([number, size], withReasons) {
  const swatch = html("span", { class: "swatch", style: `background: ${clusterColour(number)}` });
  const reasons = withReasons ? (data.clusters[number]?.reasons ?? []).slice(0, MOST_LISTED) : [];
  return html(
    "div",
    {},
    html("p", {}, swatch, clusterName(number), !withReasons && `: ${count(size, "node")}`),
    ...reasons.map((reason) => html("p", { class: "quiet" }, reason)),
  );
}

function kernelTable(item) {
  if (data.untimed) return [html("h2", {}, "Kernels"), html("p", { class: "quiet" }, `No times: ${data.untimed}`)];
  const kernels = item.parent ? [...new Set(item.nodes.flatMap((node) => node.kernels))] : [...data.kernels];
  kernels.sort((a, b) => b.ms - a.ms);
  return section("Kernels, slowest first", kernels, (kernel) => {
    const [first] = kernel.members;
    const others = kernel.nodes.length > 1 ? ` and ${kernel.nodes.length - 1} more` : "";
    const calls = kernel.calls > 1 ? `, ${count(Math.round(kernel.calls), "call")}` : "";
    return html(
      "table",
      {},
      html(
        "tr",
        { class: "kernel" },
        html("td", {}, first?.leaf ? linkTo(first.leaf, shorten(kernel.nodes[0], 80)) : (kernel.nodes[0] ?? ""), others,
          html("div", { class: "quiet" }, shorten(kernel.text, 100) + calls)),
        html("td", { class: "time" }, milliseconds(kernel.ms), html("div", { class: "quiet" }, share(kernel.ms))),
      ),
    );
  });
}

function describe(item) {
  const { node } = item;
  const time = item.ms > 0 ? `, ${milliseconds(item.ms)}, ${share(item.ms)} of the run` : "";
  byId("details").replaceChildren(
    html("h2", {}, node?.name ?? item.label),
    html("p", { class: "quiet" }, (node?.op ?? count(item.nodes.length, "node")) + time),
    ...section("Where it runs", clustersOf(item).slice(0, 8), (entry) => clusterLine(entry, Boolean(node))),
    ...section("Reads", node?.inputs ?? [], nodeLine),
    ...section("Read by", node?.readers ?? [], nodeLine),
    ...kernelTable(item),
  );
}

function show() {
  const item = items[location.hash.slice(1)] ?? mainScope(items[0]);
  const scope = item.node ? item.parent : item;
  const steps = ancestry(scope).map((each) => linkTo(each, shorten(each.label, 60)));
  byId("path").replaceChildren(...steps.flatMap((step) => [" › ", step]).slice(1));
  drawScope(scope, item);
  describe(item);
}

function search() {
  const wanted = byId("search").value.toLowerCase();
  if (!wanted) return show();
  const found = data.nodes.filter((node) => node.name.toLowerCase().includes(wanted) || node.op.toLowerCase() === wanted);
  const results = section(count(found.length, "result"), found, nodeLine);
  byId("details").replaceChildren(...(found.length ? results : [html("h2", {}, "No node matches")]));
}

byId("title").textContent = data.title;
byId("summary").textContent = [
  `${count(items[0].nodes.length, "node")} besides constants`,
  count(data.clusters.length, "cluster"),
  ...(data.untimed ? [] : [count(data.kernels.length, "kernel"), milliseconds(totalMs)]),
].join(" · ");
byId("search").addEventListener("input", search);
byId("colour").addEventListener("change", show);
addEventListener("hashchange", show);
show();
