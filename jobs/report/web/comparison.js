// This run against an earlier one.

const flattened = (value, key = "") => (value instanceof Object
  ? Object.entries(value).flatMap(([name, inner]) => flattened(inner, key ? `${key}.${name}` : name))
  : [[key, value]]);

/** By name. Those that choose the machine are left to its keys. */
function optionsOf({ model_path: path, options }) {
  const pairs = options.map((word) => /^(--dim=[^=]*|[^=]*)=?(.*)$/s.exec(word).slice(1)).filter(([name]) => name !== "--set");
  return new Map([["model", path], ...[...groupBy(pairs, ([name]) => name)].map(([name, same]) => [name, same.map(([, value]) => value || "on").join(" ")])]);
}

/** Each is [name, the baseline's value, this run's]. */
function differences() {
  const between = (then, now, otherwise) => [...new Set([...now.keys(), ...then.keys()])].filter((name) => then.get(name) !== now.get(name))
    .map((name) => [name, `${then.get(name) ?? otherwise}`, `${now.get(name) ?? otherwise}`]);
  const [keysThen, keysNow] = [baseline, run].map((one) => new Map(flattened(one.machine)));
  // A key that is younger than the baseline is no difference.
  const keys = between(keysThen, keysNow, "").filter(([name]) => keysThen.has(name));
  if (!baseline.invocation) return keys;
  const [then, now] = [baseline, run].map(({ invocation }) => optionsOf(invocation).set("command", invocation.command.split(" ")[1]));
  return [...between(then, now, "default"), ...keys];
}

/** Each op's part of a run's time, in cycles or else nanoseconds. With the idle time, the parts add up to the run. */
function timeByOp(one, chips, inCycles) {
  const unit = inCycles ? 1 : 1e9 / one.machine.clock_hz;
  const cyclesOf = (rows) => sum(rows.map((op) => op.simulated_cycles));
  const parts = [...groupBy(one.ops, opName)].map(([name, same]) => [name, cyclesOf(same)]);
  const idle = chips * one.cycles.simulated - cyclesOf(one.ops);
  return new Map([...parts, ...(idle ? [["(idle chips)", idle]] : [])].map(([name, cycles]) => [name, (cycles * unit) / chips]));
}

function showComparison() {
  const totals = [
    ["Time", (r) => r.seconds, seconds], ["Cycles", (r) => r.cycles.simulated, grouped],
    ["Samples a second", (r) => r.samples_per_second, digits], ["Utilisation", (r) => r.utilisation, percent],
    ["Energy", (r) => r.energy_joules.total, joules], ["Area", (r) => r.area_mm2.total, area],
    ["Fullest tile", (r) => r.memory.peak_tile_bytes, bytes],
  ];
  const both = (title, one) => ({ title, value: ([, of, format]) => format(of(one)), format: String });
  table(card(`Compared with ${baseline.file}`, `The baseline ran ${baseline.model}.`, "half"), [
    column("Figure", 0), both("Baseline", baseline), both("This run", run),
    { title: "Change", value: ([, of]) => of(run) / of(baseline) - 1, format: (share) => change(1 + share) },
  ], totals);

  const differing = differences();
  const section = card("What differs", !baseline.invocation ? "Machine keys. The baseline's file does not record its options."
    : differing.length > 0 ? "Options and machine keys." : "The options and the machines are the same.", "half");
  table(section, ["Setting", "Baseline", "This run"].map((title, k) => ({ ...column(title, k), whole: true })), differing);
  facts(section, [["Baseline", baseline.invocation?.command, true]]);

  const inCycles = baseline.machine.clock_hz === machine.clock_hz;
  const chips = run.scaling.idle_cycles.length;
  const [then, now] = [timeByOp(baseline, baseline.chips, inCycles), timeByOp(run, chips, inCycles)];
  const moved = [...new Set([...now.keys(), ...then.keys()])]
    .map((name) => ({ name, then: then.get(name) ?? 0, now: now.get(name) ?? 0 })).map((row) => ({ ...row, change: row.now - row.then }))
    .sort((a, b) => Math.abs(b.change) - Math.abs(a.change));
  const whole = sum([...then.values()]);
  const note = `In ${inCycles ? "cycles" : "nanoseconds, as the clocks differ"}${Math.max(chips, baseline.chips) > 1 ? ", as a mean over the chips in use" : ""}. Matched by name and pass.`;
  table(card("Change of each op", note, "short"), [
    { ...column("Op", "name"), whole: true },
    ...[column("Baseline", "then", grouped), column("This run", "now", grouped), column("Change", "change", signed(grouped)),
      { title: "Of the baseline's run", value: (row) => row.change / whole, format: (share) => change(1 + share) }].map((one) => ({ ...one, total: true })),
  ], moved, { onClick: ({ name }) => selectOp(ops.find((op) => opName(op) === name) ?? null) });
}
