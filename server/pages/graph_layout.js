
// Draws a diagram in layers, from the top down. Boxes come in the order in which they are computed,
// so an edge against that order, which only grouping can cause, is laid out reversed.

const BOX = { width: 200, height: 48, gapX: 22, gapY: 34, lane: 12, margin: 20 };
const MOST_IN_A_LAYER = 4;

// Gives each box an x and a y, and each edge its points. Returns the size of it all.
function layOut({ boxes, edges }) {
  boxes.forEach((box, order) => Object.assign(box, { order, width: BOX.width, above: [], below: [] }));
  for (const edge of edges) {
    edge.isBack = edge.from.order > edge.to.order;
    [edge.top, edge.bottom] = edge.isBack ? [edge.to, edge.from] : [edge.from, edge.to];
    edge.top.below.push(edge.bottom);
    edge.bottom.above.push(edge.top);
  }
  const layers = assignLayers(boxes);
  boxes.forEach((box) => Object.assign(box, { above: [], below: [] }));
  edges.forEach((edge) => thread(edge, layers));
  layers.forEach((layer) => spread(layer, () => 0));
  for (let sweep = 0; sweep < 4; ++sweep) {
    for (const layer of layers.toReversed()) spread(layer, (stop) => meanX(stop.below) ?? stop.x);
    for (const layer of layers) spread(layer, (stop) => meanX(stop.above) ?? stop.x);
  }
  const stops = layers.flat();
  const left = stops.reduce((least, stop) => Math.min(least, stop.x - stop.width / 2), 0);
  const right = stops.reduce((most, stop) => Math.max(most, stop.x + stop.width / 2), 0);
  for (const stop of stops) {
    stop.x += BOX.margin - left;
    stop.y = BOX.margin + stop.layer * (BOX.height + BOX.gapY);
  }
  return {
    width: right - left + 2 * BOX.margin,
    height: layers.length * (BOX.height + BOX.gapY) + BOX.margin,
  };
}

// Each box goes as high as there is room for it, and then a source drops to just above its readers.
function assignLayers(boxes) {
  const counts = [];
  const settle = (box, layer, step) => {
    while (counts[layer] >= MOST_IN_A_LAYER) layer += step;
    counts[layer] = (counts[layer] ?? 0) + 1;
    box.layer = layer;
  };
  for (const box of boxes) settle(box, Math.max(-1, ...box.above.map((other) => other.layer)) + 1, 1);
  for (const box of boxes.filter((each) => !each.above.length && each.below.length)) {
    --counts[box.layer];
    settle(box, Math.min(...box.below.map((other) => other.layer)) - 1, -1);
  }
  const used = [...new Set(boxes.map((box) => box.layer))].sort((a, b) => a - b);
  const layers = used.map(() => []);
  for (const box of boxes) layers[(box.layer = used.indexOf(box.layer))].push(box);
  return layers;
}

// An edge has a lane in each layer that it crosses, which it shares with others from the same box.
function thread(edge, layers) {
  edge.stops = [edge.top];
  edge.top.lanes ??= [];
  for (let layer = edge.top.layer + 1; layer <= edge.bottom.layer; ++layer) {
    const previous = edge.stops.at(-1);
    let stop = layer === edge.bottom.layer ? edge.bottom : edge.top.lanes[layer];
    if (!stop) {
      stop = edge.top.lanes[layer] = { layer, width: 0, above: [], below: [] };
      layers[layer].push(stop);
    }
    if (!stop.above.includes(previous)) {
      stop.above.push(previous);
      previous.below.push(stop);
    }
    edge.stops.push(stop);
  }
}

function meanX(stops) {
  return stops.length ? stops.reduce((sum, stop) => sum + stop.x, 0) / stops.length : undefined;
}

// Puts each stop as near its wish as the others allow: neighbours that would overlap move as one.
function spread(layer, wishOf) {
  layer.forEach((stop) => (stop.wish = wishOf(stop)));
  layer.sort((a, b) => a.wish - b.wish);
  const blocks = [];
  let offset = 0;
  layer.forEach((stop, index) => {
    const before = layer[index - 1];
    if (before) offset += (before.width + stop.width) / 2 + (before.width || stop.width ? BOX.gapX : BOX.lane);
    stop.offset = offset;
    // Lanes give way to boxes, so that a chain of those stays straight.
    const weight = stop.width ? 20 : 1;
    let block = { stops: [stop], weight, sum: weight * (stop.wish - offset) };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).weight > block.sum / block.weight) {
      const left = blocks.pop();
      block = { stops: [...left.stops, ...block.stops], weight: left.weight + block.weight, sum: left.sum + block.sum };
    }
    blocks.push(block);
  });
  for (const { stops, sum, weight } of blocks) stops.forEach((stop) => (stop.x = sum / weight + stop.offset));
}

function pathOf({ stops }) {
  let path = `M${stops[0].x},${stops[0].y + BOX.height}`;
  stops.slice(1).forEach((stop, index) => {
    const middle = stop.y - BOX.gapY / 2;
    path += `C${stops[index].x},${middle} ${stop.x},${middle} ${stop.x},${stop.y}`;
    if (!stop.width) path += `v${BOX.height}`;
  });
  return path;
}
