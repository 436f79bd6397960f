// Where a run's SRAM goes.
const tileLimit = detail.budget || machine.tile.sram_bytes;
const limitLine = (end) => line(detail.budget ? "budget" : "SRAM", PINK, [{ x: 0, y: tileLimit }, { x: end, y: tileLimit }], DASHED);
const memoryAxis = () => axis("bytes", bytes, {
  min: 0,
  afterBuildTicks(scale) {
    const step = 2 ** Math.ceil(Math.log2(scale.max / 7));
    scale.ticks = Array.from({ length: Math.floor(scale.max / step) + 1 }, (_, k) => ({ value: k * step }));
  },
});

const filled = (label, colour, points) => line(label, colour, points, { fill: "origin", stepped: "before", backgroundColor: `${colour}c8`, borderWidth: 0, order: 1 });

function showMemory() {
  const count = detail.tile_bytes.length;
  const steps = (values) => [...values, values.at(-1)].map((y, x) => ({ x, y, tip: x < count && `tile ${x}: ${bytes(y)}` }));
  scatter(card("Memory per tile", "The most that each tile needs.", "half"), 262,
    [filled("code", PURPLE, steps(detail.code_bytes)), filled("in all", BLUE, steps(detail.tile_bytes)), limitLine(count)],
    axis("tile", grouped, { min: 0, max: count }), memoryAxis());
}

const peakStep = detail.live.reduce((best, [, live], step) => (live > detail.live[best][1] ? step : best), 0);
const opAtStep = (step) => ops[detail.live[step]?.[0]];
const fullestTile = () => {
  const { stages } = run.scaling;
  const stage = stages.findIndex(({ peak_tile_bytes: peak }) => peak === run.memory.peak_tile_bytes);
  return `tile ${run.memory.fullest_tile}${stages.length > 1 ? ` of stage ${stage}` : ""}`;
};

function recomputeNote() {
  const { segments, saved_bytes: saved, added_cycles: cycles } = run.recompute;
  if (!segments) return "";
  const effect = saved === null ? "" : ` ${saved < 0 ? "raise" : "lower"} the peak by ${bytes(Math.abs(saved))}, and`;
  const share = simulated ? ` (${percent(cycles / sum(ops.map((op) => op.simulated_cycles)))} of the ops' time)` : ", by the estimate";
  return ` ${grouped(segments)} recompute segments${effect} take ${grouped(cycles)} cycles${share}.`;
}

/** Names the peak at the top of the chart, with a line down to its mark. */
const peakLabel = (text, { x, y }) => ({
  afterDatasetsDraw({ ctx: pen, scales, chartArea: { left, right, top } }) {
    if (x < scales.x.min || x > scales.x.max) return;
    const at = scales.x.getPixelForValue(x);
    const half = textWidth(text) / 2;
    pen.save();
    Object.assign(pen, { font: LABEL_FONT, fillStyle: PINK }).fillRect(at - 0.5, top + 16, 1, scales.y.getPixelForValue(y) - top - 16);
    write(pen, text, Math.max(left + half, Math.min(at, right - half)), top + 12, "center", "--ink");
    pen.restore();
  },
});

function showLiveness() {
  const { live } = detail;
  const colours = { forward: BLUE, recompute: ORANGE, "backward and update": GREEN };
  const passAt = (step) => opAtStep(step)?.pass.replace(/backward|update/, "backward and update");
  // A pass's line is broken by a null after each of its stretches.
  const stretches = (pass) => live.flatMap(([row, y], x) => {
    if (passAt(x) !== pass) return [];
    const point = { x, y, tip: [opName(ops[row]), bytes(y)] };
    return passAt(x + 1) === pass ? [point] : [point, { x: x + 1, y }, { x: x + 1, y: null }];
  });
  const datasets = Object.entries(colours).map(([pass, colour]) => filled(pass, colour, stretches(pass))).filter((set) => set.data.length);
  const peak = { x: peakStep + 0.5, y: live[peakStep][1] };
  const name = opName(opAtStep(peakStep));
  const label = `Peak, ${bytes(peak.y)}: ${name.length > 44 ? `…${name.slice(-43)}` : name}`;
  const gaps = run.memory.peak_tile_bytes > peak.y ? ` With the gaps between buffers it needs ${bytes(run.memory.peak_tile_bytes)}.` : "";
  const section = card("Live memory", `On ${fullestTile()}, the fullest.${gaps}${recomputeNote()}`, "half");
  const x = axis("step", grouped, { min: 0, max: live.length });
  Object.assign(x.ticks, { precision: 0, includeBounds: false });
  const plot = scatter(section, 330, [dots("peak", PINK, [{ ...peak, tip: [name, bytes(peak.y)] }], { pointRadius: 5 }), ...datasets, limitLine(live.length)],
    x, { ...memoryAxis(), suggestedMax: 1.15 * Math.max(tileLimit, peak.y) }, [peakLabel(label, peak)]);
  makeZoomable(section, 4, (from, to) => `steps ${Math.floor(from)} to ${Math.floor(to)}`, ({ clientX }) => {
    selectOp(opAtStep(Math.floor(plot.scales.x.getValueForPixel(clientX - plot.canvas.getBoundingClientRect().left))) ?? null);
  });
}

function showPeak() {
  const { at_peak: parts, peak_tile_bytes: peak } = run.memory;
  const when = detail.live.length > 0 ? `, at step ${grouped(peakStep)}: ${opName(opAtStep(peakStep))}` : "";
  table(card("Memory at the peak", `All ${bytes(peak)} of ${fullestTile()}${when}.`, "half"), [
    column("Part", "name"), { ...column("Kind", "kind"), colours: { tensor: BLUE, resident: GREEN, code: PURPLE, gaps: GREY } },
    { ...column("Bytes", "bytes", grouped), total: true }, { ...column("Size", "bytes", bytes), total: true },
  ], parts, { sortedBy: "Bytes" });
}
