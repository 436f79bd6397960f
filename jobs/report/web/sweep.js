// The page of a study.
const { study, fill, axes, points } = data;
const finished = points.filter((point) => point.status === "ok");
const models = [...new Set(points.map((point) => point.model))];
const MEASURES = {
  time: { title: "time for a sample", format: seconds, of: (point) => point.seconds / point.samples },
  energy: { title: "energy for a sample", format: joules, of: (point) => point.energy_joules / point.samples },
  area: { title: "area", format: area, of: (point) => point.area_mm2 },
};
// With `fill` the areas are all but equal, and what they buy takes their place.
const measureOf = (name) => (name === "area" && fill
  ? { title: fill, format: formats.get(fill), of: (point) => valueOf(point, fill) } : MEASURES[name]);
const isNumeric = (key) => points.every(({ settings }) => settings[key] !== "" && Number.isFinite(Number(settings[key])));
const formatOf = (key) => (!isNumeric(key) ? String : key.endsWith("_bytes") ? bytes : key.endsWith("_hz") ? si("Hz")
  : key.endsWith("bytes_per_second") ? si("B/s") : key.endsWith("_seconds") ? seconds : digits);
const formats = new Map(axes.map((key) => [key, formatOf(key)]));
const valueOf = (point, key) => (formats.get(key) === String ? point.settings[key] : Number(point.settings[key]));
const shown = (point, key) => formats.get(key)(valueOf(point, key));
const described = (point, keys = axes) => keys.map((key) => `${key} ${shown(point, key)}`);
const tipOf = (point) => [
  ...described(point), Object.values(MEASURES).map(({ of, format }) => format(of(point))).join(", "), `bound by ${point.bottleneck}`,
];
const measureAxis = ({ title, format, of }, rows) => (
  largest(rows.map(of)) > 12 * smallest(rows.map(of)) ? logAxis(title, format) : axis(title, format, { grace: "5%" }));

const capital = (word) => word[0].toUpperCase() + word.slice(1);
function keyWithFewValues(rows, except) {
  const counts = axes.map((key) => [key, groupBy(rows, (point) => point.settings[key]).size]);
  return counts.filter(([key, count]) => key !== except && count > 1 && count <= 5).sort((a, b) => a[1] - b[1])[0]?.[0];
}

/** A chart that is drawn anew for each choice. */
function choosable(section, label, choices, draw) {
  let plot;
  chooser(section, label, choices, (choice) => {
    const box = plot?.canvas.parentNode;
    plot?.destroy();
    box?.remove();
    plot = draw(choice);
  });
}

function showFront(rows, x, y) {
  const [across, up] = [x, y].map(measureOf);
  const section = card(`${capital(y)} against ${(x === "area" && fill) || x}`, "Large points are on the Pareto front.", "half");
  choosable(section, "Colour", [...new Set([keyWithFewValues(rows) ?? "bottleneck", "bottleneck", ...axes])], (key) => {
    const groups = groupBy(rows, (point) => (key === "bottleneck" ? point.bottleneck : shown(point, key)));
    const datasets = [...groups].map(([name, group], k) => {
      const colour = key === "bottleneck" ? TIME_COLOURS[name] : PALETTE[k % PALETTE.length];
      return dots(key === "bottleneck" ? `${name}-bound` : name, colour, group.map((point) => ({ x: across.of(point), y: up.of(point), tip: tipOf(point) })), {
        pointRadius: group.map((point) => (point.pareto ? 6.5 : 3)),
      });
    });
    return scatter(section, 300, datasets, measureAxis(across, rows), measureAxis(up, rows));
  });
}

/** The best point at each value of a key, with a line for each value of another key that has few. */
function showEffect(rows, name) {
  const measure = MEASURES[name];
  const section = card(`Least ${name}`, "The best point at each value of a key.", "half");
  choosable(section, "Key", axes, (key) => {
    const split = keyWithFewValues(rows, key);
    const datasets = [...groupBy(rows, (point) => (split ? described(point, [split])[0] : name))].map(([label, group], k) => {
      const best = [...groupBy(group, (point) => point.settings[key]).values()]
        .map((same) => same.reduce((a, b) => (measure.of(b) < measure.of(a) ? b : a)))
        .map((point) => ({ x: valueOf(point, key), y: measure.of(point), tip: tipOf(point) }));
      return line(label, PALETTE[k], best.sort((a, b) => a.x - b.x), { pointRadius: 3.5, borderWidth: 2 });
    });
    const x = isNumeric(key) ? axis(key, formats.get(key))
      : { type: "category", offset: true, labels: [...new Set(rows.map((point) => point.settings[key]))] };
    return scatter(section, 280, datasets, x, measureAxis(measure, rows));
  });
}

function showModel(model) {
  const rows = finished.filter((point) => point.model === model);
  if (models.length > 1) add(add(document.body, "header"), "h1", {}, model);
  if (!rows.length) {
    card("No point ran to the end", "The table gives the cause for each.", "alert");
    return;
  }
  figures(Object.values(MEASURES).filter((measure) => !fill || measure !== MEASURES.area).map(({ title, format, of }) => {
    const best = rows.reduce((a, b) => (of(b) < of(a) ? b : a));
    return [`Least ${title}`, format(of(best)), described(best).join("  ·  ")];
  }));
  if (axes.length) for (const name of ["time", "energy"]) showEffect(rows, name);
  showFront(rows, "area", "time");
  showFront(rows, "time", "energy");
}

function showPoints() {
  const column = (title, key, format) => ({ title, value: (point) => point[key], format });
  table(card("Points", "Time and energy are for one sample. Click a heading to sort."), [
    ...(models.length > 1 ? [column("Model", "model")] : []),
    ...axes.map((key) => ({ title: key, value: (point) => valueOf(point, key), format: isNumeric(key) && formats.get(key) || undefined })),
    { title: "Status", value: (point) => (point.pareto ? "on the front" : point.status) },
    ...Object.entries(MEASURES).map(([name, { of, format }]) => ({ title: capital(name), value: of, format })),
    column("Power", "power_watts", watts), column("Utilisation", "utilisation", percent),
    { ...column("Bound by", "bottleneck"), colours: TIME_COLOURS }, { ...column("Cause", "message"), wraps: true },
  ], points, axes.length + (models.length > 1) + 1, 1);
}

const counts = [...groupBy(points, (point) => point.status)].map(([status, group]) => `${grouped(group.length)} ${status}`);
heading(study, [...(models.length > 1 ? [] : models), `${grouped(points.length)} points: ${counts.join(", ")}`,
  "energy and area come from assumed coefficients"].join("  ·  "));
models.forEach(showModel);
showPoints();
