// The ops of a run, and the panel of the one that is selected.
const { run, detail, baseline } = data;
const { machine, ops } = run;
const simulated = "simulated" in run.cycles;
const opName = (op) => (op.pass === "forward" ? op.name : `${op.name} (${op.pass})`);
const duration = (cycles) => seconds(cycles / machine.clock_hz);
const TIME_KINDS = ["compute", "exchange", "sync", "off_chip"];

ops.forEach((op, row) => {
  op.splits = detail.splits[row].map((split) => ({
    ...split,
    axes: split.axes.map(([name, extent, chunk, slab, summed]) => ({ name, extent, chunk, slab, summed, parts: Math.ceil(extent / chunk) }))
      .filter(({ extent }) => extent > 1),
  }));
  // The others only bring its operands into shape, or finish its results.
  const sizes = op.splits.map(({ axes }) => axes.reduce((size, { extent }) => size * extent, 1));
  op.mainStep = sizes.indexOf(largest(sizes));
});

/** Called with the op that is selected, or with null. */
const selectionWatchers = [];
const selectOp = (op) => selectionWatchers.forEach((watch) => watch(op));

const cutAxes = (split) => split.axes.filter(({ parts }) => parts > 1);
const briefSplit = (split) => `${counted(split.tiles, "tile")}${cutAxes(split).map(({ name, parts }, k) => `${k ? " ×" : ":"} ${name} in ${grouped(parts)}`).join("")}`;

function splitInWords(split) {
  const names = (axes) => axes.map(({ name }) => name).join(", ");
  const cuts = cutAxes(split).map(({ name, extent, chunk, parts }) => `${name} (${grouped(extent)}) into ${grouped(parts)} chunks of ${extent % chunk ? "up to " : ""}${grouped(chunk)}`);
  const whole = split.axes.filter(({ parts }) => parts === 1);
  const summed = cutAxes(split).filter((one) => one.summed);
  return [
    `The ${split.kernel} kernel runs on ${counted(split.tiles, "tile")}.`,
    cuts.length > 0 && `It cuts ${cuts.join("; ")}.`,
    whole.length > 0 && `Each tile takes all of: ${names(whole)}.`,
    summed.length > 0 && `Cutting ${names(summed)} leaves ${grouped(summed.reduce((all, { parts }) => all * parts, 1))} partial results for a later step to combine.`,
    ...split.axes.filter(({ slab }) => slab > 0).map(({ name, slab }) => `To save memory, a tile goes through ${name} in slabs of ${grouped(slab)}.`),
  ].filter(Boolean).join(" ");
}

/** A bar for each axis, cut into its chunks. The first is one tile's. */
function drawSplit(section, { axes }) {
  const shareOf = ({ chunk, extent }) => `${grouped(chunk)} of ${grouped(extent)}`;
  const draw = (pen, { width, height }) => {
    const left = largest(axes.map(({ name }) => textWidth(name))) + 10;
    const length = width - left - largest(axes.map(shareOf).map(textWidth)) - 10;
    axes.forEach(({ name, extent, chunk, parts, summed }, k) => {
      const y = 4 + 26 * k;
      const step = (length * chunk) / extent;
      const colour = summed ? ORANGE : BLUE;
      Object.assign(pen, { fillStyle: `${colour}55` }).fillRect(left, y, length, 18);
      Object.assign(pen, { fillStyle: colour }).fillRect(left, y, Math.max(step, 1.5), 18);
      for (let part = 1; step >= 2.5 && part < parts; part++) pen.clearRect(left + part * step - 0.5, y, 1, 18);
      write(pen, name, left - 8, y + 9, "right", "--ink");
      write(pen, shareOf(axes[k]), left + length + 8, y + 9);
    });
    writeLegend(pen, [["one tile's chunk", BLUE], ["of an axis that is reduced", ORANGE]], 0, height - 10);
  };
  const keys = ["name", "extent", "chunk", "parts", "slab", "summed"];
  drawing(section, 26 * axes.length + 30, draw, () => [keys, ...axes.map((one) => keys.map((key) => one[key]))]);
}

function showOp(panel, op) {
  const head = card(opName(op), `${op.kind}, ${op.pass} pass`, "", panel);
  button(head.firstChild, "Close", "Or press Escape", () => selectOp(null));
  facts(head, [
    ["Estimate", `${grouped(op.estimated_cycles)} cycles`], ["Work", op.flops > 0 && si("FLOP")(op.flops)],
    ["Fused nodes", op.fused.join(", ") || "none"],
  ]);
  if (simulated) {
    table(card("Cycles", "", "", panel), [
      { title: "Part", value: words, colours: Object.fromEntries(TIME_KINDS.map((kind) => [words(kind), TIME_COLOURS[kind]])) },
      { title: "Cycles", value: (kind) => op[`${kind}_cycles`], format: grouped, total: true },
      { title: "Share", value: (kind) => op[`${kind}_cycles`] / op.simulated_cycles, format: percent, total: true },
    ], TIME_KINDS);
  }
  if (op.splits.length > 0) {
    const section = card("Split", " ", "", panel);
    chooser(section, "Step", op.splits.map(({ kernel }, k) => `Step ${k + 1} of ${op.splits.length}: ${kernel}`), (choice, k) => {
      section.querySelector("p").textContent = splitInWords(op.splits[k]);
      drawSplit(section, op.splits[k]);
    }, op.mainStep);
  }
  facts(panel, [["Plan", op.plan]]);
}

function showOps() {
  const total = sum(ops.map((op) => op.simulated_cycles));
  const timing = [
    { ...column("Cycles", "simulated_cycles", grouped), total: true },
    { title: "Share", value: (op) => op.simulated_cycles / total, format: percent, total: true },
    { title: "Estimate", value: (op) => op.estimated_cycles / op.simulated_cycles, format: change },
    { title: "Of peak", value: (op) => (op.flops ? op.ideal_cycles / op.simulated_cycles : null), format: percent },
    { ...column("Bound by", "bottleneck"), colours: TIME_COLOURS },
    ...TIME_KINDS.map((kind) => ({ ...column(`${kind}_cycles`, `${kind}_cycles`), hidden: true })),
  ];
  const note = `Click a heading to sort, or a row to open it.${simulated && run.scaling.idle_cycles.length > 1 ? " Cycles add up all chips." : ""}`;
  selectionWatchers.push(table(card("Ops", note), [
    { title: "Op", value: opName }, column("Kind", "kind"),
    ...(simulated ? timing : [column("Estimated cycles", "estimated_cycles", grouped)]),
    { title: "Split of the main step", value: (op) => (op.splits.length > 0 ? briefSplit(op.splits[op.mainStep]) : op.plan), wraps: true },
  ], ops, { sortedBy: simulated ? "Cycles" : "Estimated cycles", onClick: selectOp }));

  const panel = add(document.body, "aside", { hidden: true, ariaLabel: "The selected op" });
  selectionWatchers.push((op) => {
    for (const section of panel.children) section.plot?.destroy();
    panel.replaceChildren();
    panel.hidden = !op;
    if (op) showOp(panel, op);
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && selectOp(null));
}
