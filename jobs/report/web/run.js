// The page of one run.

/** The mean over the chips in use. The parts add up to the run's cycles. */
function timeParts() {
  const { compute, exchange, sync, off_chip: offChip, remote, link } = run.cycles;
  const { idle_cycles: waits } = run.scaling;
  const parts = { compute, exchange, sync, host: offChip - remote - link, remote, link, idle: sum(waits) };
  return Object.fromEntries(Object.entries(parts).filter(([, cycles]) => cycles > 0).map(([name, cycles]) => [name, cycles / waits.length]));
}

function showSummary() {
  const chips = machine.chips > 1 ? `${machine.chips} chips of ` : "";
  heading(`${run.model} on ${machine.name}`, [
    run.training ? `Training, ${counted(run.training.steps, "step")}` : run.generation ? describeGeneration() : "Inference",
    `${chips}${grouped(machine.tiles)} tiles at ${si("Hz")(machine.clock_hz)}`,
    `${bytes(machine.tile.sram_bytes)} a tile`,
    `${machine.exchange.topology} exchange`,
    !simulated ? "not simulated" : run.values ? "values computed" : "timing only",
  ], invocationFacts(run.invocation));
  const peak = run.memory.peak_tile_bytes;
  const memory = ["Fullest tile", bytes(peak), `${percent(peak / tileLimit)} of ${bytes(tileLimit)}`, peak > tileLimit ? "bad" : ""];
  const die = ["Area", area(run.area_mm2.total), "assumed coefficients"];
  if (!simulated) {
    figures([memory, ["Estimated time", duration(run.cycles.estimated), `${grouped(run.cycles.estimated)} cycles`], die]);
    if (detail.misfit) add(card("The model does not fit", "", "alert"), "pre", {}, detail.misfit);
    return;
  }
  const flops = sum(ops.map((op) => op.flops));
  figures([
    ["Time", seconds(run.seconds), `${grouped(run.cycles.simulated)} cycles`],
    ["Planner's estimate", change(run.cycles.estimated / run.cycles.simulated), `${grouped(run.cycles.estimated)} cycles`],
    ["Throughput", `${digits(run.samples_per_second ?? 0)}/s`, `${counted(run.samples, "sample")} a run`],
    ["Utilisation", percent(run.utilisation), si("FLOP/s")(flops / run.seconds)],
    ["Bottleneck", run.bottleneck, `${percent(timeParts()[run.bottleneck] / run.cycles.simulated)} of the time`],
    ["Energy", joules(run.energy_joules.total), watts(run.energy_joules.total / run.seconds)],
    memory,
  ]);
}

function showParts(title, note, unit, parts, format, colourOf) {
  const total = sum(parts.map(([, amount]) => amount));
  chart(card(title, note, "third"), 150, {
    type: "doughnut",
    data: {
      labels: parts.map(([name, amount]) => `${words(name)}  ${percent(amount / total)}`),
      datasets: [{ data: parts.map(([, amount]) => amount), backgroundColor: parts.map(([name]) => colourOf[name]) }],
    },
    options: {
      cutout: "62%",
      plugins: { legend: { position: "right", labels: { padding: 7 } }, tooltip: { callbacks: { label: ({ raw }) => format(raw) } } },
    },
  }, () => [["part", unit], ...parts]);
}

function showBreakdowns() {
  const colours = { matrix: BLUE, cores: PALETTE[7], sram: PINK, exchange: ORANGE, off_chip: GREEN, clock: PURPLE, leakage: GREY };
  const parts = ({ total, ...rest }) => Object.entries(rest);
  const voltage = run.relative_voltage === 1 ? "" : `, at ${digits(run.relative_voltage)} times the nominal voltage`;
  showParts("Time", `${seconds(run.seconds)}, after a one-off load of ${duration(run.cycles.load)}`, "cycles", parts(timeParts()), duration, TIME_COLOURS);
  showParts("Energy", `${joules(run.energy_joules.total)}, from assumed coefficients${voltage}`, "joules", parts(run.energy_joules), joules, colours);
  showParts("Area", `${area(run.area_mm2.total)}, from assumed coefficients`, "mm2", parts(run.area_mm2), area, colours);
}

function showTiles() {
  const share = (cycles) => percent(cycles / run.cycles.simulated);
  const maps = {
    ...(simulated && { "Time in compute": [detail.tile_compute, share, "cycles"], "Time in exchange": [detail.tile_exchange, share, "cycles"] }),
    Memory: [detail.tile_bytes, bytes, "bytes"],
  };
  const shade = (level) => `hsl(${190 + 40 * level} 72% ${93 - 65 * level}%)`;
  const section = card("Tiles", `Row by row, from tile 0${machine.chips > 1 ? ". Time is shown for each chip in turn, and memory for the fullest" : ""}.`, "half");
  const [HEIGHT, RAMP] = [232, 130];
  chooser(section, "Measure", Object.keys(maps), (choice) => {
    const [values, format, unit] = maps[choice];
    const columns = Math.min(values.length, 2 ** Math.round(Math.log2(Math.sqrt(2.7 * values.length))));
    const rows = Math.ceil(values.length / columns);
    const [least, most] = [smallest(values), largest(values)];
    const placeOf = (at) => [Math.floor(at / machine.tiles), at % machine.tiles];
    const draw = (pen, { width }) => {
      const [across, down] = [width / columns, HEIGHT / rows];
      const gap = across > 4 ? 1 : 0;
      values.forEach((value, tile) => {
        pen.fillStyle = shade(most > least ? (value - least) / (most - least) : 1);
        pen.fillRect((tile % columns) * across, Math.floor(tile / columns) * down, across - gap, down - gap);
      });
      const left = textWidth(format(least)) + 8;
      for (let x = 0; x < RAMP; x++) Object.assign(pen, { fillStyle: shade(x / RAMP) }).fillRect(left + x, HEIGHT + 10, 1.5, 8);
      write(pen, format(least), 0, HEIGHT + 14);
      write(pen, `${format(most)}  ·  ${choice.toLowerCase()}`, left + RAMP + 8, HEIGHT + 14);
    };
    const plot = drawing(section, HEIGHT + 24, draw, () => [["chip", "tile", unit], ...values.map((value, at) => [...placeOf(at), value])]);
    plot.canvas.onpointermove = ({ offsetX, offsetY }) => {
      const at = Math.floor((offsetY / HEIGHT) * rows) * columns + Math.floor((offsetX / plot.width) * columns);
      const [chip, tile] = placeOf(at);
      section.lastChild.textContent = at in values ? `${values.length > machine.tiles ? `chip ${chip}, ` : ""}tile ${tile}: ${format(values[at])}` : "";
    };
  });
  add(section, "output", { className: "reading" });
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
  scatter(card("Estimate against simulation", "One point for each op.", "half"), 280,
    [...byBottleneck(timed, pointOf), line("equal", GREY, [range.min, range.max].map((x) => ({ x, y: x })), DASHED)],
    logAxis("simulated cycles", compact, range), logAxis("estimated cycles", compact, range));
}

function showRoofline() {
  const working = ops.map((op, row) => ({ ...op, intensity: op.flops / detail.received_bytes[row] }))
    .filter((op) => op.flops > 0 && op.simulated_cycles > 0);
  if (!working.length) return;
  const { exchange, clock_hz: clock } = machine;
  const peak = clock * largest(working.map((op) => op.flops / op.ideal_cycles));
  const ports = clock * machine.tiles * exchange.bytes_per_cycle * ((exchange.paired && exchange.topology === "all-to-all") || exchange.topology === "one-way-tori" ? 2 : 1);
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

showSummary();
if (simulated) {
  if (run.generation) showGeneration();
  if (baseline) showComparison();
  if (chipLanes.length > 0 && run.cycles.simulated > 0) showTimeline();
  if (chipLanes.length > 1) showChips();
  showBreakdowns();
}
if (detail.floor) showFloor(detail.floor, `The share of the run for which each link${machine.chips > 1 ? " of the first chip" : ""} is busy.`);
showTiles();
showMemory();
if (detail.live.length > 0) showLiveness();
showPeak();
if (simulated) {
  showEstimates();
  showRoofline();
}
showOps();
