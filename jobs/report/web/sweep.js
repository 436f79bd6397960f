// The page of a study.
const { study, command, fill, axes, limits, models, objective, search, step } = data;
const [points, designs, effects] = [data.points, data.designs, data.sensitivity]
  .map(({ columns, rows }) => rows.map((row) => Object.fromEntries(columns.map((name, k) => [name, row[k]]))));
const isOk = (row) => row.status === "ok";
// A design's figures are for one sample already.
const forASample = (key) => (row) => (row[key] ?? NaN) / (row.samples ?? 1);
const MEASURES = {
  time: { title: "time for a sample", format: seconds, of: forASample("seconds") },
  energy: { title: "energy for a sample", format: joules, of: forASample("energy_joules") },
  area: { title: "area", format: area, of: (row) => row.area_mm2 },
};
const OBJECTIVE = {
  title: { seconds: "time", energy_joules: "energy", energy_delay: "energy × time" }[objective],
  format: { seconds, energy_joules: joules, energy_delay: si("J·s") }[objective],
  of: (row) => row.objective,
};
const formats = new Map(axes.map((key) => [key, points.every((point) => typeof point[key] === "number") ? keyFormat(key) : undefined]));
// With `fill` the areas are all but equal, and what they buy takes their place.
const SPENT = formats.get(fill) ? { title: fill, format: formats.get(fill), of: (row) => row[fill] } : MEASURES.area;
const shown = (row, key) => (formats.get(key) ?? String)(row[key] ?? "");
const described = (row, keys = axes) => keys.map((key) => `${key} ${shown(row, key)}`);
const tipOf = (row) => [
  ...described(row), Object.values(MEASURES).map(({ of, format }) => format(of(row))).join(", "), ...(row.bottleneck ? [`bound by ${row.bottleneck}`] : []),
];
const measureAxis = ({ title, format, of }, rows) => (
  largest(rows.map(of)) > 12 * smallest(rows.map(of)) ? logAxis(title, format) : axis(title, format, { grace: "5%" }));
const least = (rows, { of }) => rows.reduce((a, b) => ((of(b) - of(a) || b.area_mm2 - a.area_mm2) < 0 ? b : a));

function keyWithFewValues(rows, except) {
  const counts = axes.map((key) => [key, groupBy(rows, (row) => row[key]).size]);
  return counts.filter(([key, count]) => key !== except && count > 1 && count <= 5).sort((a, b) => a[1] - b[1])[0]?.[0];
}

function showFront(rows, across, up) {
  const section = card(`${capital(up.title)} against ${across.title}`.replaceAll(" for a sample", ""), "Large points are on the Pareto front.", "half");
  const keys = new Set([keyWithFewValues(rows), rows[0].bottleneck && "bottleneck", ...axes, "status"].filter(Boolean));
  chooser(section, "Colour", [...keys], (key) => {
    const sorted = formats.get(key) ? [...rows].sort((a, b) => a[key] - b[key]) : rows;
    const datasets = [...groupBy(sorted, (row) => shown(row, key))].map(([name, group], k) => {
      const colour = key === "bottleneck" ? TIME_COLOURS[name] : PALETTE[k % PALETTE.length];
      return dots(key === "bottleneck" ? `${name}-bound` : name, colour, group.map((row) => ({ x: across.of(row), y: up.of(row), tip: tipOf(row) })), {
        pointRadius: group.map((row) => (row.pareto ? 6.5 : 3)),
      });
    });
    scatter(section, 300, datasets, measureAxis(across, rows), measureAxis(up, rows));
  });
}

/** The best row at each value of a key, with a line for each value of another key that has few. */
function showEffect(rows, measure) {
  const section = card(`Least ${measure.title}`, `The best at each value of a key${search ? ", among those tried" : ""}.`, "half");
  chooser(section, "Key", axes, (key) => {
    const split = !search && keyWithFewValues(rows, key);
    const datasets = [...groupBy(rows, (row) => (split ? described(row, [split])[0] : measure.title))].map(([label, group], k) => {
      const best = [...groupBy(group, (row) => row[key]).values()].map((same) => least(same, measure))
        .map((row) => ({ x: formats.get(key) ? row[key] : shown(row, key), y: measure.of(row), tip: tipOf(row) }));
      return line(label, PALETTE[k], best.sort((a, b) => a.x - b.x), { pointRadius: 3.5, borderWidth: 2 });
    });
    const x = formats.get(key) ? axis(key, formats.get(key))
      : { type: "category", offset: true, title: { text: key }, labels: [...new Set(rows.map((row) => shown(row, key)))] };
    scatter(section, 280, datasets, x, measureAxis(measure, rows));
  });
}

function showSearch() {
  const tried = designs.map((row, k) => ({ x: k + 1, y: row.objective, tip: isOk(row) && tipOf(row) })).filter((point, k) => isOk(designs[k]));
  let best = Infinity;
  const record = [...tried, { x: designs.length, y: Infinity }].map(({ x, y }) => ({ x, y: (best = Math.min(best, y)) }));
  scatter(card("Search", "In the order tried. Designs that are not ok leave gaps.", "half"), 280,
    [dots("design", BLUE, tried), line("best so far", ORANGE, record, { stepped: "before" })],
    axis("design", grouped, { min: 0, max: designs.length }), measureAxis(OBJECTIVE, designs.filter(isOk)));
}

function showSensitivity() {
  const share = (value) => change(1 + value);
  const parts = [["Time", "seconds", BLUE], ["Energy", "energy_joules", ORANGE], ["Area", "area_mm2", GREEN]];
  const finished = effects.filter(isOk);
  const more = `${digits(100 * step)}% more`;
  bars(card(`What ${more} of each resource does`, `To the best design. A larger increase is scaled down to ${more}.`), 90 + 30 * finished.length,
    finished.map(({ key }) => key), parts.map(([name, key, colour]) => [name, colour, finished.map((row) => row[`${key}_for_a_step`])]), axis("change", share), share);
  const valueOf = (end) => ({ title: capital(end), value: (row) => keyFormat(row.key)(row[end]), format: String });
  table(card("Sensitivity", "As simulated, with no scaling. Click a row for its commands."), [
    column("Resource", "key"), valueOf("from"), valueOf("to"), { title: "Increase", value: (row) => row.to / row.from - 1, format: share },
    ...[["Objective", "objective"], ...parts].map(([name, key]) => column(name, `${key}_change`, share)), ...ENDING,
  ], effects, { sortedBy: "Objective", order: 1, details });
}

function showBest(rows, measures) {
  if (!rows.length) {
    card("Nothing ran to the end within the limits", "The table gives the cause for each.", "alert");
    return;
  }
  figures(measures.filter((measure) => !fill || measure !== MEASURES.area).map((measure) => {
    const best = least(rows, measure);
    return [measure === OBJECTIVE ? `Best design: least ${measure.title}` : `Least ${measure.title}`, measure.format(measure.of(best)), described(best).join("  ·  ")];
  }));
  if (!axes.length) return;
  if (search) showSearch();
  for (const measure of measures.slice(0, search ? 1 : 2)) showEffect(rows, measure);
  showFront(rows, SPENT, MEASURES.time);
  showFront(rows, MEASURES.time, MEASURES.energy);
}

const details = (cell, row) => copyable(cell, row.command);
const ENDING = [{ ...column("Cause", "message"), wraps: true }, { ...column("Command", "command"), hidden: true }];
const SHARED = [
  ...axes.map((key) => column(key, key, formats.get(key))), { title: "Status", value: (row) => (row.pareto ? "on the front" : row.status) },
  ...Object.entries(MEASURES).map(([name, { of, format }]) => ({ title: capital(name), value: of, format })),
];

const counts = [...groupBy(points, (point) => point.status)].map(([status, group]) => `${grouped(group.length)} ${status}`);
heading(study, [`${counted(points.length, "point")}: ${counts.join(", ")}`, "energy and area come from assumed coefficients"], [
  ...models.map(({ name, weight, arguments: list }) => ["Model", `${name}${objective ? `, weight ${digits(weight)}` : ""}: ${list.join(" ")}`]),
  ["Objective", objective && `Least ${OBJECTIVE.title} for a sample, as a weighted geometric mean over the models`],
  ["Search", search && `${counted(designs.length, "design")} of a budget of ${grouped(search.budget)}, from seed ${search.seed}`],
  ["Limits", Object.entries(limits).map(([name, most]) => `${name} ≤ ${most}`).join(", ")],
  command ? ["Command", command, true] : ["Command", "None, as the study was passed in memory. Each row below has its own."],
]);
if (objective) {
  const others = Object.values(MEASURES).filter(({ title }) => title !== `${OBJECTIVE.title} for a sample`);
  showBest(designs.filter(isOk), [OBJECTIVE, ...others]);
  if (effects.length > 0) showSensitivity();
  table(card("Designs", "Time and energy are for one sample, over the mix of models. Click a row for its commands."),
    [...SHARED, column("Objective", "objective", OBJECTIVE.format), ...ENDING], designs, { sortedBy: "Objective", order: 1, details });
} else {
  for (const { name } of models) {
    if (models.length > 1) add(add(document.body, "header"), "h1", {}, name);
    showBest(points.filter((point) => isOk(point) && point.model === name), Object.values(MEASURES));
  }
}
table(card("Points", "Time and energy are for one sample. Click a heading to sort, or a row for its command."), [
  ...(models.length > 1 ? [column("Model", "model")] : []), ...SHARED,
  column("Power", "power_watts", watts), column("Utilisation", "utilisation", percent), { ...column("Bound by", "bottleneck"), colours: TIME_COLOURS }, ...ENDING,
], points, { sortedBy: "Time", order: 1, details });
