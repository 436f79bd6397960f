// What each chip does, over the whole run.

/** report.cpp gives each slice as seven numbers. `cycles` has its time of each kind. */
function slicesOf({ slices: numbers }) {
  const slices = [];
  for (let k = 0, end = 0; k < numbers.length; k += 7) {
    const start = end + numbers[k];
    const cycles = numbers.slice(k + 2, k + 6);
    end = start + sum(cycles) + numbers[k + 6];
    slices.push({ start, end, op: ops[numbers[k + 1]], cycles });
  }
  return slices;
}

const chipLanes = (detail.timeline ?? []).map(({ front, background }, chip) => {
  const prefix = detail.timeline.length > 1 ? `chip ${chip} ` : "";
  const laneOf = (name, lane, port) => ({ name, chip, port, grain: lane.grain, slices: slicesOf(lane) });
  return [laneOf(prefix.trim() || "tiles", front), ...Object.entries(background).map(([port, lane]) => laneOf(`${prefix}${port}, background`, lane, port))];
});
const laneCycles = ({ slices }) => TIME_KINDS.map((kind, k) => sum(slices.map(({ cycles }) => cycles[k])));

/** The place of the first slice that ends after `cycle`. */
function sliceAfter(slices, cycle) {
  let [low, high] = [0, slices.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (slices[middle].end > cycle) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** For each of `count` columns, the share of its time in each kind, and last in the selected op. */
function columnShares(slices, from, to, count, selected) {
  const shares = Array.from({ length: TIME_KINDS.length + 1 }, () => new Float64Array(count));
  const scale = count / (to - from);
  for (let k = sliceAfter(slices, from); k < slices.length && slices[k].start < to; k++) {
    const { start, end, cycles, op } = slices[k];
    const [left, right] = [Math.max(0, (start - from) * scale), Math.min(count, (end - from) * scale)];
    for (let x = Math.floor(left); x < right; x++) {
      const covered = Math.min(right, x + 1) - Math.max(left, x);
      cycles.forEach((own, kind) => { shares[kind][x] += (covered * own) / (end - start); });
      if (op === selected) shares.at(-1)[x] = 1;
    }
  }
  return shares;
}

function showTimeline() {
  const lanes = chipLanes.flat();
  const total = run.cycles.simulated;
  const cyclesAt = (time) => time * machine.clock_hz;
  const pitch = Math.min(Math.max(26, 80 / lanes.length), Math.max(3, 1200 / lanes.length));
  const busy = lanes.map((lane) => sum(laneCycles(lane)) / total);
  const top = (plot, k) => plot.chartArea.top + (k * plot.chartArea.height) / lanes.length;
  const labelled = Math.ceil(13 / pitch);
  const ports = [...new Set(lanes.map(({ port }) => port).filter(Boolean))];
  const legend = [...TIME_KINDS.map((kind) => [kind === "off_chip" ? "waiting for a copy" : kind, TIME_COLOURS[kind]]), ["idle", `${GREY}30`],
    ...ports.map((port) => [`${port} copy in the background`, `${TIME_COLOURS[port]}90`])];
  let selected = null;

  const draw = (pen, plot) => {
    const { left, right, width } = plot.chartArea;
    const count = Math.round(width * plot.currentDevicePixelRatio);
    const height = top(plot, 0.8) - top(plot, 0);
    lanes.forEach(({ name, port, slices }, k) => {
      const y = top(plot, k + 0.1);
      const shares = columnShares(slices, cyclesAt(plot.scales.x.min), cyclesAt(plot.scales.x.max), count, selected);
      const level = new Float64Array(count);
      const strip = (x, from, size) => pen.fillRect(Math.round(left) + x / plot.currentDevicePixelRatio, from, 1 / plot.currentDevicePixelRatio, size);
      Object.assign(pen, { fillStyle: `${GREY}30` }).fillRect(left, y, width, height);
      TIME_KINDS.forEach((kind, own) => {
        pen.fillStyle = port ? `${TIME_COLOURS[port]}90` : TIME_COLOURS[kind];
        shares[own].forEach((share, x) => share > 0 && strip(x, y + height * (1 - (level[x] += share)), height * share));
      });
      pen.fillStyle = theme("--ink");
      shares.at(-1).forEach((marked, x) => marked && strip(x, y - 2, 4));
      if (k % labelled) return;
      write(pen, name, left - 8, y + height / 2, "right", port ? "--faint" : "--ink");
      write(pen, `${percent(busy[k])} busy`, right + 8, y + height / 2);
    });
    writeLegend(pen, legend, left, plot.height - 10);
  };
  const rows = () => [["lane", "start_cycle", "end_cycle", "op", ...TIME_KINDS.map((kind) => `${kind}_cycles`)],
    ...lanes.flatMap(({ name, slices }) => slices.map(({ start, end, op, cycles }) => [name, start, end, opName(op), ...cycles]))];

  const grain = largest(lanes.map((lane) => lane.grain));
  const merged = grain > 0 ? ` Steps within ${duration(grain)} of each other may share a bar, which has the name of the longest.` : "";
  const section = card("Timeline", `The whole run, at each chip's slowest tile. Waiting for a copy counts as busy. Drag to zoom; click a bar to open its op.${merged}`);
  const x = axis("", distinct("s"), { min: 0, max: total / machine.clock_hz });
  x.ticks.includeBounds = false;
  const plot = drawing(section, 62 + pitch * lanes.length, draw, rows, {
    scales: { x, y: { display: false } },
    layout: { padding: { left: largest(lanes.map(({ name }) => textWidth(name))) + 10, right: textWidth("100.0% busy") + 10, bottom: 24 } },
  });
  const sliceAt = ({ clientX, clientY }) => {
    const box = plot.canvas.getBoundingClientRect();
    const lane = lanes[Math.floor(((clientY - box.top - plot.chartArea.top) / plot.chartArea.height) * lanes.length)];
    const cycle = cyclesAt(plot.scales.x.getValueForPixel(clientX - box.left));
    const slice = lane?.slices[sliceAfter(lane.slices, cycle)];
    return slice?.start <= cycle ? slice : null;
  };
  const reading = add(section, "output", { className: "reading" });
  plot.canvas.onpointermove = (event) => {
    const slice = sliceAt(event);
    const parts = TIME_KINDS.map((kind, k) => slice?.cycles[k] > 0 && `${words(kind)} ${grouped(slice.cycles[k])} cycles`);
    reading.textContent = slice ? `${opName(slice.op)}: ${parts.filter(Boolean).join(", ")}` : "";
  };
  const describe = (from, to) => `cycles ${grouped(cyclesAt(from))} to ${grouped(cyclesAt(to))} (${seconds(to - from)})`;
  makeZoomable(section, 16 / machine.clock_hz, describe, (event) => selectOp(sliceAt(event)?.op ?? null));
  selectionWatchers.push((op) => {
    selected = op;
    plot.draw();
  });
}

function showChips() {
  const chips = chipLanes.map(([front], chip) => ({ name: front.name, cycles: laneCycles(front), idle: run.scaling.idle_cycles[chip] }));
  const series = [...TIME_KINDS.map((kind, k) => [words(kind), TIME_COLOURS[kind], chips.map(({ cycles }) => cycles[k])]), ["idle", GREY, chips.map(({ idle }) => idle)]];
  bars(card("Time on each chip", "A chip is idle while it waits for another, or has finished.", "half"), Math.min(620, 110 + 26 * chips.length),
    chips.map(({ name }) => name), series, axis("cycles", compact, { max: run.cycles.simulated }), grouped, true);
  table(card("Busy and idle", "In cycles. Each row adds up to the run.", "half"), [
    { title: "Chip", value: (chip) => chips.indexOf(chip), format: String },
    { title: "Busy", value: ({ cycles }) => sum(cycles), format: grouped }, column("Idle", "idle", grouped),
    { title: "Idle share", value: ({ idle }) => idle / run.cycles.simulated, format: percent },
  ], chips);
}
