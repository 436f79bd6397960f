// The page of one run.
const { run, detail, baseline } = data;
const { machine, ops } = run;
const simulated = "simulated" in run.cycles;
const opName = (op) => (op.pass === "forward" ? op.name : `${op.name} (${op.pass})`);
const duration = (cycles) => seconds(cycles / machine.clock_hz);
const tileLimit = detail.budget || machine.tile.sram_bytes;
const limitLine = (end) => line(detail.budget ? "budget" : "SRAM", PINK, [{ x: 0, y: tileLimit }, { x: end, y: tileLimit }], DASHED);
const memoryAxis = () => axis("", bytes, {
  min: 0,
  afterBuildTicks(scale) {
    const step = 2 ** Math.ceil(Math.log2(scale.max / 7));
    scale.ticks = Array.from({ length: Math.floor(scale.max / step) + 1 }, (_, k) => ({ value: k * step }));
  },
});

/** The mean over the chips in use. The parts add up to the run's cycles. */
function timeParts() {
  const { compute, exchange, sync, off_chip: offChip, remote, link } = run.cycles;
  const { idle_cycles: waits } = run.scaling;
  const parts = { compute, exchange, sync, host: offChip - remote - link, remote, link, idle: waits.reduce((a, b) => a + b, 0) };
  return Object.fromEntries(Object.entries(parts).filter(([, cycles]) => cycles > 0).map(([name, cycles]) => [name, cycles / waits.length]));
}

function showSummary() {
  const chips = machine.chips > 1 ? `${machine.chips} chips of ` : "";
  heading(`${run.model} on ${machine.name}`, [
    run.training ? `Training, ${grouped(run.training.steps)} step${run.training.steps > 1 ? "s" : ""}` : "Inference",
    `${chips}${grouped(machine.tiles)} tiles at ${si("Hz")(machine.clock_hz)}`,
    `${bytes(machine.tile.sram_bytes)} a tile`,
    `${machine.exchange.topology} exchange`,
    !simulated ? "not simulated" : run.values ? "values computed" : "timing only",
  ].join("  ·  "));
  const peak = run.memory.peak_tile_bytes;
  const memory = ["Fullest tile", bytes(peak), `${percent(peak / tileLimit)} of ${bytes(tileLimit)}`, peak > tileLimit ? "bad" : ""];
  const die = ["Area", area(run.area_mm2.total), "assumed coefficients"];
  if (!simulated) {
    figures([memory, ["Estimated time", duration(run.cycles.estimated), `${grouped(run.cycles.estimated)} cycles`], die]);
    if (detail.misfit) add(card("The model does not fit", "", "alert"), "pre", {}, detail.misfit);
    return;
  }
  const flops = ops.reduce((sum, op) => sum + op.flops, 0);
  figures([
    ["Time", seconds(run.seconds), `${grouped(run.cycles.simulated)} cycles`],
    ["Planner's estimate", change(run.cycles.estimated / run.cycles.simulated), `${grouped(run.cycles.estimated)} cycles`],
    ["Throughput", `${digits(run.samples_per_second ?? 0)}/s`, `${grouped(run.samples)} sample${run.samples > 1 ? "s" : ""} a run`],
    ["Utilisation", percent(run.utilisation), si("FLOP/s")(flops / run.seconds)],
    ["Bottleneck", run.bottleneck, `${percent(timeParts()[run.bottleneck] / run.cycles.simulated)} of the time`],
    ["Energy", joules(run.energy_joules.total), watts(run.energy_joules.total / run.seconds)],
    memory,
  ]);
}

const flattened = (value, key = "") => (value instanceof Object
  ? Object.entries(value).flatMap(([name, inner]) => flattened(inner, key ? `${key}.${name}` : name))
  : [[key, value]]);

function showComparison() {
  const before = new Map(flattened(baseline.machine));
  const changed = flattened(machine).filter(([key, value]) => before.get(key) !== value)
    .map(([key, value]) => `${key}: ${before.get(key)} → ${value}`);
  const rows = [
    ["Time", (r) => r.seconds, seconds], ["Cycles", (r) => r.cycles.simulated, grouped],
    ["Samples a second", (r) => r.samples_per_second, digits], ["Utilisation", (r) => r.utilisation, percent],
    ["Energy", (r) => r.energy_joules.total, joules], ["Area", (r) => r.area_mm2.total, area],
    ["Fullest tile", (r) => r.memory.peak_tile_bytes, bytes],
  ];
  const note = `The baseline ran ${baseline.model}. ${changed.join("; ") || "The machines are the same"}.`;
  table(card(`Compared with ${baseline.file}`, note, "half"), [
    { title: "", value: ([name]) => name },
    { title: "Baseline", value: ([, of, format]) => format(of(baseline)), format: String },
    { title: "This run", value: ([, of, format]) => format(of(run)), format: String },
    { title: "Change", value: ([, of]) => of(run) / of(baseline), format: change },
  ], rows);

  const times = (r) => new Map([...groupBy(r.ops, opName)].map(([name, same]) => (
    [name, same.reduce((sum, op) => sum + op.simulated_cycles, 0) / r.machine.clock_hz])));
  const [then, now] = [times(baseline), times(run)];
  const moved = [...new Set([...now.keys(), ...then.keys()])]
    .map((name) => [name, then.get(name) ?? 0, now.get(name) ?? 0])
    .sort((a, b) => Math.abs(b[2] - b[1]) - Math.abs(a[2] - a[1])).slice(0, 8);
  chart(card("Ops that changed most", "Matched by name and pass.", "half"), 250, {
    type: "bar",
    data: {
      labels: moved.map(([name]) => (name.length > 30 ? `…${name.slice(-29)}` : name)),
      datasets: [["baseline", GREY], ["this run", BLUE]].map(([label, backgroundColor], k) => ({ label, backgroundColor, data: moved.map((row) => row[k + 1]) })),
    },
    options: {
      indexAxis: "y",
      scales: { x: axis("", seconds), y: { grid: { display: false }, ticks: { autoSkip: false } } },
      plugins: { tooltip: { callbacks: { label: ({ raw }) => seconds(raw) } } },
    },
  });
}

/** Dragging across the chart zooms in on x; a double click goes back. */
function makeZoomable(plot) {
  const range = plot.options.scales.x;
  const whole = { min: range.min, max: range.max };
  const zoom = (limits) => {
    Object.assign(plot.options.scales.x, limits);
    plot.update();
  };
  let from = 0;
  plot.canvas.style.cursor = "col-resize";
  plot.canvas.onpointerdown = (event) => { from = event.offsetX; };
  plot.canvas.ondblclick = () => zoom(whole);
  plot.canvas.onpointerup = ({ offsetX: to }) => {
    const [min, max] = [from, to].sort((a, b) => a - b).map((pixel) => plot.scales.x.getValueForPixel(pixel));
    if (Math.abs(to - from) > 4) zoom({ min: Math.max(min, 0), max });
  };
}

function showTimeline() {
  const { spans, whole } = detail.timeline;
  const byChip = spans.some(([chip]) => chip > 0);
  const laneOf = ([chip, , kind]) => (byChip ? `chip ${chip}` : words(kind));
  const kinds = Object.keys(TIME_COLOURS).filter((kind) => spans.some((span) => span[2] === kind));
  const lanes = byChip ? [...new Set(spans.map(([chip]) => chip))].sort((a, b) => a - b).map((chip) => laneOf([chip])) : kinds.map(words);
  const datasets = kinds.map((kind) => ({
    label: words(kind), backgroundColor: TIME_COLOURS[kind], grouped: false, inflateAmount: 0, barPercentage: 0.9,
    data: spans.filter((span) => span[2] === kind).map((span) => {
      const [, row, , start, end] = span;
      return { x: [start / machine.clock_hz, end / machine.clock_hz], y: laneOf(span), tip: [opName(ops[row]), `${words(kind)}: ${grouped(end - start)} cycles`] };
    }),
  }));
  const end = largest(spans.map((span) => span[4]));
  const note = `${whole ? "" : `The first ${duration(end)} of the run. `}What the slowest tile does. Drag to zoom; double-click to go back.`;
  makeZoomable(chart(card("Timeline", note), 40 + 28 * lanes.length + 30 * byChip, {
    type: "bar",
    data: { labels: lanes, datasets },
    options: {
      indexAxis: "y",
      scales: { x: axis("", seconds, { min: 0, max: end / machine.clock_hz, beginAtZero: false }), y: { grid: { display: false } } },
      plugins: { legend: { display: byChip }, tooltip: tips },
    },
  }));
}

function showParts(title, note, parts, format, colourOf) {
  const total = parts.reduce((sum, [, amount]) => sum + amount, 0);
  chart(card(title, note, "third"), 150, {
    type: "doughnut",
    data: {
      labels: parts.map(([name, amount]) => `${words(name)}  ${percent(amount / total)}`),
      datasets: [{ data: parts.map(([, amount]) => amount), backgroundColor: parts.map(([name]) => colourOf[name]), borderColor: theme("--card") }],
    },
    options: {
      cutout: "62%",
      plugins: { legend: { position: "right", labels: { padding: 7 } }, tooltip: { callbacks: { label: ({ raw }) => format(raw) } } },
    },
  });
}

function showBreakdowns() {
  const colours = { matrix: BLUE, cores: PALETTE[7], sram: PINK, exchange: ORANGE, off_chip: GREEN, clock: PURPLE, leakage: GREY };
  const parts = ({ total, ...rest }) => Object.entries(rest);
  showParts("Time", `${seconds(run.seconds)}, after a one-off load of ${duration(run.cycles.load)}`, parts(timeParts()), duration, TIME_COLOURS);
  showParts("Energy", `${joules(run.energy_joules.total)}, from assumed coefficients`, parts(run.energy_joules), joules, colours);
  showParts("Area", `${area(run.area_mm2.total)}, from assumed coefficients`, parts(run.area_mm2), area, colours);
}

function showTiles() {
  const share = (cycles) => percent(cycles / run.cycles.simulated);
  const maps = {
    ...(simulated && { "Time in compute": [detail.tile_compute, share], "Time in exchange": [detail.tile_exchange, share] }),
    Memory: [detail.tile_bytes, bytes],
  };
  const shade = (level) => `hsl(${190 + 40 * level} 72% ${93 - 65 * level}%)`;
  const section = card("Tiles", `Row by row, from tile 0${machine.chips > 1 ? ". Time is shown for each chip in turn, and memory for the fullest" : ""}.`, "half");
  const canvas = add(section, "canvas", { className: "tiles" });
  const scale = add(section, "div", { className: "scale" });
  const [low, ramp, high, reading] = ["span", "i", "span", "output"].map((tag) => add(scale, tag));
  ramp.style.background = `linear-gradient(90deg, ${[0, 0.25, 0.5, 0.75, 1].map(shade)})`;
  chooser(section, "Measure", Object.keys(maps), (choice) => {
    const [values, format] = maps[choice];
    const columns = Math.min(values.length, 2 ** Math.round(Math.log2(Math.sqrt(2.7 * values.length))));
    const rows = Math.ceil(values.length / columns);
    const side = Math.ceil(1280 / columns);
    const gap = side > 7 ? 2 : 0;
    const [least, most] = [smallest(values), largest(values)];
    Object.assign(canvas, { width: columns * side, height: rows * side });
    const pen = canvas.getContext("2d");
    values.forEach((value, tile) => {
      pen.fillStyle = shade(most > least ? (value - least) / (most - least) : 1);
      pen.fillRect((tile % columns) * side, Math.floor(tile / columns) * side, side - gap, side - gap);
    });
    [low.textContent, high.textContent] = [format(least), format(most)];
    canvas.onpointermove = ({ offsetX, offsetY }) => {
      const at = Math.floor((offsetY / canvas.clientHeight) * rows) * columns + Math.floor((offsetX / canvas.clientWidth) * columns);
      const chip = values.length > machine.tiles ? `chip ${Math.floor(at / machine.tiles)}, ` : "";
      reading.textContent = at in values ? `${chip}tile ${at % machine.tiles}: ${format(values[at])}` : "";
    };
  });
}

const filled = (label, colour, points) => line(label, colour, points, { fill: "origin", stepped: "before", backgroundColor: `${colour}c8`, borderWidth: 0, order: 1 });

function showMemory() {
  const count = detail.tile_bytes.length;
  const steps = (values) => [...values, values.at(-1)].map((y, x) => ({ x, y, tip: x < count && `tile ${x}: ${bytes(y)}` }));
  scatter(card("Memory per tile", "The most that each tile needs.", "half"), 262,
    [filled("code", PURPLE, steps(detail.code_bytes)), filled("in all", BLUE, steps(detail.tile_bytes)), limitLine(count)],
    axis("tile", grouped, { min: 0, max: count }), memoryAxis());
}

function showLiveness() {
  const { live } = detail;
  const colours = { forward: BLUE, recompute: ORANGE, "backward and update": GREEN };
  const passAt = (step) => ops[live[step]?.[0]]?.pass.replace(/backward|update/, "backward and update");
  // A pass's line is broken by a null after each of its stretches.
  const stretches = (pass) => live.flatMap(([row, y], x) => {
    if (passAt(x) !== pass) return [];
    const point = { x, y, tip: [opName(ops[row]), bytes(y)] };
    return passAt(x + 1) === pass ? [point] : [point, { x: x + 1, y }, { x: x + 1, y: null }];
  });
  const datasets = Object.entries(colours).map(([pass, colour]) => filled(pass, colour, stretches(pass))).filter((set) => set.data.length);
  const { segments, saved_bytes: saved } = run.recompute;
  const effect = saved === null ? "" : ` ${saved < 0 ? "raise" : "lower"} the peak by ${bytes(Math.abs(saved))}`;
  const note = `On tile ${run.memory.fullest_tile}, the fullest.${segments ? ` ${grouped(segments)} recompute segments${effect}.` : ""}`;
  makeZoomable(scatter(card("Live memory", note, "half"), 280, [...datasets, limitLine(live.length)],
    axis("step", grouped, { min: 0, max: live.length }), memoryAxis()));
}

function showLargest() {
  table(card("Largest live tensors", "At the fullest tile's peak.", "half"), [
    { title: "Tensor", value: ({ name }) => name },
    { title: "On that tile", value: (tensor) => tensor.bytes, format: bytes },
  ], [{ name: "(weights and constants)", bytes: run.memory.resident_bytes }, ...run.memory.largest], 1);
}

const byBottleneck = (rows, pointOf) => [...groupBy(rows, (op) => op.bottleneck)]
  .map(([name, group]) => dots(`${name}-bound`, TIME_COLOURS[name], group.map(pointOf)));

function showEstimates() {
  const timed = ops.filter((op) => op.simulated_cycles > 0 && op.estimated_cycles > 0);
  const cycles = timed.flatMap((op) => [op.simulated_cycles, op.estimated_cycles]);
  const range = timed.length ? { min: smallest(cycles) / 1.3, max: largest(cycles) * 1.3 } : { min: 1, max: 10 };
  const pointOf = (op) => ({
    x: op.simulated_cycles, y: op.estimated_cycles,
    tip: [opName(op), `${grouped(op.simulated_cycles)} cycles; estimate ${change(op.estimated_cycles / op.simulated_cycles)}`],
  });
  scatter(card("Estimate against simulation", "One point for each op. The planner and the simulator share no timing code.", "half"), 280,
    [...byBottleneck(timed, pointOf), line("equal", GREY, [range.min, range.max].map((x) => ({ x, y: x })), DASHED)],
    logAxis("simulated cycles", compact, range), logAxis("estimated cycles", compact, range));
}

function showRoofline() {
  const working = ops.map((op, row) => ({ ...op, intensity: op.flops / detail.received_bytes[row] }))
    .filter((op) => op.flops > 0 && op.simulated_cycles > 0);
  if (!working.length) return;
  const { exchange, clock_hz: clock } = machine;
  const peak = clock * largest(working.map((op) => op.flops / op.ideal_cycles));
  const ports = clock * machine.tiles * exchange.bytes_per_cycle * (exchange.paired && exchange.topology === "all-to-all" ? 2 : 1);
  const ridge = peak / ports;
  const finite = [ridge, ...working.map((op) => op.intensity).filter(Number.isFinite)];
  const [min, max] = [smallest(finite) / 2, largest(finite) * 4];
  const pointOf = (op) => {
    const y = (op.flops * clock) / op.simulated_cycles;
    const intensity = Number.isFinite(op.intensity) ? `${digits(op.intensity)} FLOP a byte` : "no exchange";
    return { x: Math.min(op.intensity, max), y, tip: [opName(op), `${si("FLOP/s")(y)}, ${intensity}`] };
  };
  const roof = [min, ridge, max].map((x) => ({ x, y: Math.min(peak, x * ports) }));
  scatter(card("Roofline", `Roofs of one chip: ${si("FLOP/s")(peak)}, and ${si("B/s")(ports)} into its tiles.`, "half"), 280,
    [...byBottleneck(working, pointOf), line("roof", GREY, roof)],
    logAxis("FLOP for each byte received", digits, { min, max }), logAxis("FLOP/s", compact, { max: 1.6 * peak }));
}

function showOps() {
  const column = (title, key, format) => ({ title, value: (op) => op[key], format });
  const total = ops.reduce((sum, op) => sum + op.simulated_cycles, 0);
  const timing = [
    column("Cycles", "simulated_cycles", grouped),
    { title: "Share", value: (op) => op.simulated_cycles / total, format: percent },
    { title: "Estimate", value: (op) => op.estimated_cycles / op.simulated_cycles, format: change },
    { title: "Of peak", value: (op) => (op.flops ? op.ideal_cycles / op.simulated_cycles : null), format: percent },
    { ...column("Bound by", "bottleneck"), colours: TIME_COLOURS },
  ];
  table(card("Ops", "Click a heading to sort, or a row to see all of it."), [
    { title: "Op", value: opName }, column("Kind", "kind"),
    ...(simulated ? timing : [column("Estimated cycles", "estimated_cycles", grouped)]),
    { ...column("Plan", "plan"), wraps: true },
  ], ops, 2);
}

showSummary();
if (simulated) {
  if (baseline) showComparison();
  if (detail.timeline.spans.length > 0) showTimeline();
  showBreakdowns();
}
showTiles();
showMemory();
showLiveness();
showLargest();
if (simulated) {
  showEstimates();
  showRoofline();
}
showOps();
