// A chip's floor plan, with the load on each link and on each channel of remote memory.

function showFloor(floor, note) {
  const { width, height, links, channels } = floor;
  const HEIGHT = 420;
  const placeOf = (router) => [router % width, Math.floor(router / width)];
  const busiest = Math.max(1e-9, largest(links.map(([, , share]) => share)));
  const shade = (share) => `hsl(${45 - (45 * share) / busiest} 90% ${68 - (24 * share) / busiest}%)`;
  const kinds = [["tile", BLUE, floor.tiles.map(placeOf)], ["remote memory", PINK, channels.flatMap(({ ports }) => ports)],
    ["host", GREEN, floor.host], ["chip link", PALETTE[7], floor.chip_links]];
  const draw = (pen, plot) => {
    const step = Math.min(plot.width / width, HEIGHT / height);
    const centre = (x, y) => [(plot.width - step * width) / 2 + step * (x + 0.5), step * (y + 0.5)];
    pen.lineWidth = Math.max(1, step / 8);
    for (const [from, to, share] of links) {
      const [[x, y], [x2, y2]] = [placeOf(from), placeOf(to)];
      // A link that wraps round leaves at one edge and comes in at the other. Each keeps to its right.
      const wraps = Math.abs(x2 - x) + Math.abs(y2 - y) > 1;
      const [dx, dy] = [x2 - x, y2 - y].map((distance) => Math.sign(distance) * (wraps ? -1 : 1));
      pen.strokeStyle = shade(share);
      pen.beginPath();
      for (const [atX, atY, way] of [[x, y, 0.5], [x2, y2, -0.5]]) {
        pen.moveTo(...centre(atX - 0.09 * dy, atY + 0.09 * dx));
        pen.lineTo(...centre(atX - 0.09 * dy + way * dx, atY + 0.09 * dx + way * dy));
      }
      pen.stroke();
    }
    // Where several things share a router, each later one is drawn smaller.
    const drawn = new Map();
    for (const [, colour, places] of kinds) {
      for (const [key, [[x, y]]] of groupBy(places, String)) {
        const size = step * (0.46 - 0.11 * (drawn.get(key) ?? 0));
        drawn.set(key, (drawn.get(key) ?? 0) + 1);
        const [left, top] = centre(x, y).map((at) => at - size / 2);
        Object.assign(pen, { fillStyle: colour }).fillRect(left, top, size, size);
      }
    }
    writeLegend(pen, kinds, 0, HEIGHT + 14);
    writeLegend(pen, [0.1, 0.5, 1].map((level) => [`${percent(level * busiest)} busy`, shade(level * busiest)]), 0, HEIGHT + 34);
  };
  drawing(card("Floor plan", `${note} Traffic keeps to the right, and idle links are not drawn.`, "half"), HEIGHT + 44, draw,
    () => [["x", "y", "to_x", "to_y", "share"], ...links.map(([from, to, share]) => [...placeOf(from), ...placeOf(to), share])]);
  if (!channels.some(({ share }) => share > 0)) return;
  const labels = channels.map(({ ports }, channel) => `${channel}, at ${ports[0].join(",")}`);
  bars(card("Channels of remote memory", "The share of the time for which each is busy.", "half"), HEIGHT + 44, labels,
    [["busy", PINK, channels.map(({ share }) => share)]], axis("busy", percent), percent);
}
