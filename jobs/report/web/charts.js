// Charts, which follow the theme and can be saved.

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Object.assign(Chart.defaults.plugins.legend, { position: "bottom" });
Object.assign(Chart.defaults.plugins.legend.labels, { boxWidth: 10, boxHeight: 10 });

/** Draws a chart in the page's colours, with this many pixels to one of the page's. */
function paint(plot, density = plot.currentDevicePixelRatio) {
  const [text, rule] = [theme("--faint"), theme("--line")];
  for (const { ticks, title, grid } of Object.values(plot.options.scales)) {
    [ticks.color, title.color, grid.color, grid.borderColor] = [text, text, rule, rule];
  }
  plot.options.plugins.legend.labels.color = text;
  if (plot.config.type === "doughnut") plot.data.datasets[0].borderColor = theme("--card");
  plot.options.devicePixelRatio = density;
  plot.resize();
  plot.update();
}

/** Dark on white, at least 2,400 pixels wide: 300 dots an inch across a page. */
function savePicture(section, plot) {
  const density = Math.max(3, Math.ceil(2400 / plot.width));
  applyTheme("light");
  paint(plot, density);
  const picture = Object.assign(document.createElement("canvas"), { width: plot.canvas.width, height: plot.canvas.height });
  const pen = Object.assign(picture.getContext("2d"), { fillStyle: "#fff" });
  pen.fillRect(0, 0, picture.width, picture.height);
  pen.drawImage(plot.canvas, 0, 0);
  paint(plot, devicePixelRatio);
  applyTheme();
  download(section, "png", picture.toDataURL());
}

/** A row for each point, in plain units. */
function pointRows({ data: { datasets }, options: { scales } }) {
  const points = datasets.flatMap(({ label, data: list }) => list.filter(({ y }) => y !== null)
    .map(({ x, y, tip }) => [label, x, y, [tip || []].flat().join("; ")]));
  return [["series", ...["x", "y"].map((name) => scales[name].title.text || name), "note"], ...points];
}

/** Replaces the section's chart, if it has one. `rows` gives its CSV. */
function chart(section, height, config, rows = pointRows) {
  if (!section.plot) {
    button(section.firstChild, "PNG", "Save the picture, at print quality", () => savePicture(section, section.plot));
    csvButton(section, () => section.rows(section.plot));
    add(add(section, "div", { className: "plot" }), "canvas", { role: "img", ariaLabel: titleOf(section) });
  }
  section.plot?.destroy();
  const box = section.querySelector(".plot");
  box.style.height = `${height}px`;
  Object.assign(section, { rows, plot: new Chart(box.firstChild, config) });
  paint(section.plot);
  return section.plot;
}

/** A chart that `draw` makes with the pen, within the axes that `options` gives. */
const drawing = (section, height, draw, rows, options = { scales: { x: { display: false }, y: { display: false } } }) => chart(section, height, {
  type: "scatter",
  data: { datasets: [] },
  options: { events: [], ...options },
  plugins: [{
    afterDatasetsDraw(plot) {
      plot.ctx.save();
      Object.assign(plot.ctx, { font: LABEL_FONT, textBaseline: "middle" });
      draw(plot.ctx, plot);
      plot.ctx.restore();
    },
  }],
}, rows);

const LABEL_FONT = `12px ${Chart.defaults.font.family}`;
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: LABEL_FONT });
const textWidth = (text) => ruler.measureText(text).width;

function write(pen, text, x, y, textAlign = "left", colour = "--faint") {
  Object.assign(pen, { textAlign, fillStyle: theme(colour) }).fillText(text, x, y);
}

/** Writes a legend of [name, colour] from the left. */
function writeLegend(pen, entries, x, y) {
  for (const [name, colour] of entries) {
    Object.assign(pen, { fillStyle: colour }).fillRect(x, y - 5, 10, 10);
    write(pen, name, x + 15, y);
    x += 30 + textWidth(name);
  }
}

const axis = (text, format, more = {}) => ({
  type: "linear", title: { display: Boolean(text), text }, ticks: { callback: format, maxTicksLimit: 9, maxRotation: 0 }, ...more,
});

/** Labels and rules only the powers of ten, or also 2 and 5 times them on a short axis. */
const logAxis = (text, format, more = {}) => axis(text, format, {
  type: "logarithmic",
  afterBuildTicks(scale) {
    const range = scale.max / scale.min;
    const leads = range > 300 ? "1" : range > 10 ? "125" : "123456789";
    scale.ticks = scale.ticks.filter(({ value }) => new RegExp(`^[${leads}]\\.00e`).test(value.toExponential(2)));
  },
  ...more,
});

/** Points carry their own `tip`: the lines of their tooltip. */
const tips = { callbacks: { title: () => "", label: ({ raw }) => raw.tip ?? "" }, displayColors: false, filter: ({ raw }, index) => raw.tip && index < 3 };
const dots = (label, colour, points, more = {}) => ({
  label, data: points, backgroundColor: `${colour}b0`, borderColor: colour, borderWidth: 1, pointRadius: 3.5, pointHoverRadius: 6, ...more,
});
const line = (label, colour, points, more = {}) => ({
  label, data: points, showLine: true, backgroundColor: colour, borderColor: colour, borderWidth: 1.5, pointRadius: 0, ...more,
});
const DASHED = { borderDash: [5, 4], backgroundColor: "transparent" };

/** In a unit, with the fewest digits that tell the ticks apart. */
const distinct = (unit) => (value, index, ticks) => {
  const step = ticks.length > 1 ? smallest(ticks.slice(1).map((tick, k) => tick.value - ticks[k].value)) : value;
  return si(unit, value > 0 ? Math.min(15, Math.max(3, Math.floor(Math.log10(value)) - Math.floor(Math.log10(step) + 1e-6) + 1)) : 3)(value);
};

function scatter(section, height, datasets, x, y, plugins = []) {
  return chart(section, height, {
    type: "scatter",
    data: { datasets },
    options: { scales: { x, y }, interaction: { mode: "nearest", intersect: false }, plugins: { tooltip: tips } },
    plugins,
  });
}

/** A horizontal bar for each label in each series, which is [name, colour, values]. */
function bars(section, height, labels, series, x, format, stacked = false) {
  return chart(section, height, {
    type: "bar",
    data: { labels, datasets: series.map(([label, backgroundColor, values]) => ({ label, backgroundColor, data: values, maxBarThickness: 22 })) },
    options: {
      indexAxis: "y",
      scales: { x: { ...x, stacked }, y: { stacked, grid: { display: false }, ticks: { autoSkip: labels.length > 40 } } },
      plugins: { tooltip: { callbacks: { label: ({ raw, dataset }) => `${dataset.label}: ${format(raw)}` } } },
    },
  }, () => [["", ...series.map(([name]) => name)], ...labels.map((label, k) => [label, ...series.map((one) => one[2][k])])]);
}

/**
 * Dragging across the chart zooms in on x, down to `least`; a double click goes back. A click with
 * no drag goes to `onClick`. `describe` words the range.
 */
function makeZoomable(section, least, describe, onClick) {
  const { plot } = section;
  const { canvas } = plot;
  const { min, max } = plot.options.scales.x;
  const band = add(canvas.parentNode, "div", { className: "band", hidden: true });
  const shown = add(section, "p", { className: "range", hidden: true });
  const range = add(shown, "span");
  const zoom = (from, to) => {
    Object.assign(plot.options.scales.x, { min: from, max: to });
    plot.update();
    shown.hidden = from === min && to === max;
    range.textContent = `Showing ${describe(from, to)}, ${percent((to - from) / (max - min))} of the whole. `;
  };
  button(shown, "Show all", "Or double-click the chart", () => zoom(min, max));
  const pixelOf = ({ clientX }) => Math.min(Math.max(clientX - canvas.getBoundingClientRect().left, plot.chartArea.left), plot.chartArea.right);
  let start = null;
  const ends = (event) => [start, pixelOf(event)].sort((a, b) => a - b);
  canvas.classList.add("zooms");
  canvas.ondblclick = () => zoom(min, max);
  canvas.onpointerdown = (event) => { start = pixelOf(event); };
  addEventListener("pointermove", (event) => {
    if (start === null) return;
    const [left, right] = ends(event);
    band.hidden = false;
    Object.assign(band.style, { left: `${left}px`, width: `${right - left}px`, top: `${plot.chartArea.top}px`, height: `${plot.chartArea.height}px` });
  });
  for (const ending of ["pointerup", "pointercancel"]) {
    addEventListener(ending, (event) => {
      if (start === null) return;
      const pixels = ends(event);
      const [from, to] = pixels.map((pixel) => plot.scales.x.getValueForPixel(pixel));
      [start, band.hidden] = [null, true];
      if (ending === "pointercancel") return;
      if (pixels[1] - pixels[0] <= 4) onClick(event);
      else zoom(Math.max(min, Math.min(from, max - least)), Math.min(max, Math.max(to, from + least)));
    });
  }
}
