// Runs after a page's own script, drives it as a user would, and leaves its verdict on the body.
function need(holds, complaint) {
  if (!holds) throw new Error(complaint);
}
const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const sectionOf = (title) => all("section").find((section) => section.querySelector("h2").textContent.startsWith(title));
const press = (section, text) => all("button", section).find((one) => one.textContent === text).click();
const numberIn = (cell) => parseFloat(cell.textContent.replaceAll(",", ""));
const rowsIn = (section) => all("tbody tr:not(.details)", section);
const placeOf = (section, title) => all("th", section).findIndex((cell) => cell.textContent === title);
const numbersIn = (section, title) => rowsIn(section).map((row) => numberIn(row.cells[placeOf(section, title)]));
const totalIn = (section, title) => numberIn(section.querySelector("tfoot tr").cells[placeOf(section, title)]);
const pixelsOf = (canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
const hasColour = (canvas, colour) => new Uint32Array(pixelsOf(canvas).buffer).some((pixel) => (pixel & 0xffffff) === parseInt(colour.match(/\w\w/g).reverse().join(""), 16));

function choose(select, index) {
  select.selectedIndex = index;
  select.dispatchEvent(new Event("change"));
}

function type(section, text) {
  Object.assign(section.querySelector("input"), { value: text }).dispatchEvent(new Event("input"));
}

/** `across` and `down` are shares of the chart's area. */
function point(plot, kind, across, down = 0.5) {
  const [box, { left, width, top, height }] = [plot.canvas.getBoundingClientRect(), plot.chartArea];
  plot.canvas.dispatchEvent(new PointerEvent(kind, { bubbles: true, clientX: box.left + left + across * width, clientY: box.top + top + down * height }));
}

// Keeps what the page hands to the browser to save.
let saved;
HTMLAnchorElement.prototype.click = function keep() { saved = this; };
const blobs = new Map();
URL.createObjectURL = (blob) => [...blobs.set(`blob:${blobs.size}`, blob).keys()].at(-1);
Blob = class { constructor([text]) { this.text = text; } };

function csvOf(section) {
  press(section, "CSV");
  need(/^[a-z0-9-]+\.csv$/.test(saved.download), `a file is called ${saved.download}`);
  const [header, ...rows] = blobs.get(saved.href).text.trimEnd().split("\n")
    .map((text) => [...`${text},`.matchAll(/("(?:[^"]|"")*"|[^,]*),/g)].map(([, field]) => field.replace(/^"|"$/g, "").replaceAll('""', '"')));
  need(rows.every((row) => row.length === header.length), `ragged rows in ${saved.download}`);
  need(!rows.flat().some((field) => /^[=@]/.test(field)), `a formula in ${saved.download}`);
  return rows.map((row) => Object.fromEntries(header.map((name, k) => [name, row[k]])));
}

function checkContent() {
  const count = Object.keys(Chart.instances).length;
  need(count === expected.charts, `${count} charts`);
  need(all("canvas").every((canvas) => pixelsOf(canvas).some(Boolean)), "a blank chart");
  need(!document.querySelector("img") && document.scripts.length === 4, "a name became markup");
  const text = document.body.innerText;
  for (const part of expected.texts) need(text.includes(part), `no text ${part}`);
  need(!/NaN|undefined|Infinity/.test(text), "a figure is not a number");
  need(document.querySelector("header code").textContent.startsWith("quiltsim "), "no command");
}

function checkZoom(section) {
  const { plot } = section;
  const span = () => plot.scales.x.max - plot.scales.x.min;
  const whole = span();
  const band = section.querySelector(".band");
  for (let round = 0; round < 12; round++) {
    point(plot, "pointerdown", 0.5);
    point(plot, "pointermove", 0.75);
    need(Math.abs(band.offsetWidth - plot.chartArea.width / 4) < 2, "a drag does not show its selection");
    point(plot, "pointerup", 0.75);
    need(round > 0 || Math.abs(span() / whole - 0.25) < 0.01 || span() === 4, "dragging does not zoom");
    const labels = plot.scales.x.ticks.map(({ label }) => label);
    need(labels.length > 1 && new Set(labels).size === labels.length, `ticks ${labels}`);
  }
  need(band.hidden && section.innerText.includes("Showing"), "a zoomed chart does not give its range");
  plot.canvas.dispatchEvent(new MouseEvent("dblclick"));
  need(span() === whole, "a double click does not go back");
}

function checkSaving(section) {
  const rows = csvOf(section);
  if (!section.plot) return need(rows.length === rowsIn(section).length, `${saved.download} lacks rows`);
  need(rows.length > 0, `${saved.download} is empty`);
  const { width } = section.plot.canvas;
  press(section, "PNG");
  const header = Uint8Array.from(atob(saved.href.split(",")[1].slice(0, 32)), (letter) => letter.charCodeAt(0));
  need(new DataView(header.buffer).getUint32(16) >= 2400, `${saved.download} is too small to print`);
  return need(section.plot.canvas.width === width, "saving changes the chart");
}

function checkThemes() {
  const select = document.querySelector("header select");
  const written = () => all("canvas").filter((canvas) => hasColour(canvas, theme("--faint"))).length;
  choose(select, 1);
  const light = theme("--faint");
  choose(select, 2);
  need(theme("--faint") !== light && written() === expected.charts, "a chart keeps its colours in the dark theme");
  dispatchEvent(new Event("beforeprint"));
  need(theme("--faint") === light && written() === expected.charts, "printing is not light");
  need(all(".scroll").every((box) => box.scrollHeight <= box.clientHeight + 1 && box.scrollWidth <= box.clientWidth + 1), "printing cuts a table");
  need(all("canvas").every((canvas) => Math.abs(canvas.offsetWidth - canvas.parentNode.clientWidth) <= 1), "printing cuts a chart");
  dispatchEvent(new Event("afterprint"));
  need(theme("--faint") !== light, "the theme does not come back after printing");
}

function checkTable(section) {
  const heading = section.querySelector("th.number:not([aria-sort$=ing])") ?? section.querySelector("th.number");
  for (const click of [1, 2]) {
    heading.click();
    const values = csvOf(section).map((row) => row[heading.textContent]).filter(Boolean);
    const sign = heading.getAttribute("aria-sort") === "ascending" ? 1 : -1;
    need(values.length > 1 && values.every((value, k) => !(sign * (value - values[k - 1]) < 0)), `unsorted after click ${click}`);
  }
  const texts = () => rowsIn(section).map((row) => [...row.cells].map((cell) => cell.textContent.toLowerCase()));
  const before = texts();
  for (const wanted of new Set([...before[0], "1024", "624"].filter(Boolean))) {
    type(section, wanted);
    need(`${texts()}` === `${before.filter((row) => row.some((text) => text.includes(wanted)))}`, `the filter ${wanted} finds other rows`);
  }
  type(section, "");
}

function checkTimeline() {
  const section = sectionOf("Timeline");
  const slices = csvOf(section);
  const total = run.cycles.simulated;
  const cyclesOf = (list, kinds = TIME_KINDS) => sum(list.flatMap((slice) => kinds.map((kind) => Number(slice[`${kind}_cycles`]))));
  const fronts = [...groupBy(slices.filter(({ lane }) => !lane.includes("background")), ({ lane }) => lane).values()];
  need(largest(slices.map((slice) => Number(slice.end_cycle))) === total, "the timeline ends before the run");
  fronts.forEach((list, chip) => need(cyclesOf(list) + run.scaling.idle_cycles[chip] === total, `chip ${chip} does not add up`));
  for (const kind of TIME_KINDS) need(cyclesOf(fronts.flat(), [kind]) === run.cycles[kind], `${kind} does not add up`);
  if (fronts.length > 1) {
    const [busy, idle] = ["Busy", "Idle"].map((title) => numbersIn(sectionOf("Busy and idle"), title));
    need(busy.length === fronts.length && busy.every((cycles, chip) => cycles + idle[chip] === total), "busy and idle do not add up");
  }
  const copies = slices.filter(({ lane }) => lane.includes("background"));
  const overlaps = (copy) => fronts.flat().some((one) => one.compute_cycles > 0 && +one.start_cycle < +copy.end_cycle && +copy.start_cycle < +one.end_cycle);
  need(copies.some(overlaps) === expected.overlaps, `copies ${expected.overlaps ? "do not " : ""}overlap compute`);

  const bar = fronts[0].reduce((a, b) => (cyclesOf([b]) > cyclesOf([a]) ? b : a));
  const down = 0.5 / new Set(slices.map(({ lane }) => lane)).size;
  for (const kind of ["pointerdown", "pointerup"]) point(section.plot, kind, (+bar.start_cycle + +bar.end_cycle) / 2 / total, down);
  need(titleOf(document.querySelector("aside")) === bar.op, "a click on a bar does not open its op");
  need(document.querySelector("tr.selected").cells[0].textContent === bar.op, "a click on a bar does not select its row");
}

function checkOps() {
  const panel = document.querySelector("aside");
  for (const row of rowsIn(sectionOf("Ops")).slice(0, 12)) {
    row.click();
    const op = ops.find((one) => opName(one) === row.cells[0].textContent && one.kind === row.cells[1].textContent);
    need(op.fused.every((node) => panel.innerText.includes(node)), "an op lacks its fused nodes");
    if (simulated) need(sum(numbersIn(sectionOf("Cycles"), "Cycles")) === numberIn(row.cells[2]), "an op's parts do not add up");
    const split = sectionOf("Split");
    need(Boolean(split) === Boolean(op.plan), "an op lacks its split");
    if (!split) continue;
    const axes = csvOf(split);
    need(split.innerText.includes(`on ${grouped(axes.reduce((tiles, { parts }) => tiles * parts, 1))} tile`), "a split's chunks are not its tiles");
    need(axes.every(({ name }) => split.innerText.includes(name)), "a split does not name its axes");
  }
  press(panel, "Close");
  need(panel.hidden, "the op stays open");
}

function checkRun() {
  const parts = numbersIn(sectionOf("Memory at the peak"), "Bytes");
  need(parts.every((part) => part > 0) && sum(parts) === run.memory.peak_tile_bytes, "memory does not add up");
  const kinds = groupBy(csvOf(sectionOf("Memory at the peak")), (row) => row.Kind);
  need(sum((kinds.get("resident") ?? []).map((row) => Number(row.Bytes))) === run.memory.resident_bytes, "weights do not count once");
  const live = csvOf(sectionOf("Live memory")).filter(({ series }) => !["SRAM", "budget"].includes(series));
  need(Number(live.find(({ series }) => series === "peak").bytes) === largest(live.map((row) => Number(row.bytes))), "the mark is not at the peak");
  if (simulated) checkTimeline();
  checkOps();
  if (!baseline) return;
  const changes = sectionOf("Change of each op");
  const [scale, unit] = changes.innerText.includes("nanoseconds") ? [1e9, (one) => one.seconds] : [1, (one) => one.cycles.simulated];
  const wanted = scale * (unit(run) - unit(baseline));
  const rows = csvOf(changes);
  need(Math.abs(sum(rows.map((row) => Number(row.Change))) - wanted) < 1e-3 && Math.abs(totalIn(changes, "Change") - wanted) <= 0.5, "the changes do not add up");
  need(ops.every((op) => changes.innerText.includes(opName(op))), "an op's name is cut short");
}

function checkStudy() {
  const section = sectionOf("Points");
  type(section, "1 KiB");
  need(rowsIn(section).length === points.filter((row) => row["tile.sram_bytes"] === 1024).length, "a size is not found as it is shown");
  rowsIn(section)[0].click();
  need(section.querySelector(".details code").textContent.includes("--set=tile.sram_bytes=1 KiB"), "a row lacks its command");
  type(section, "");
}

try {
  checkContent();
  all("section:has(.zooms)").forEach(checkZoom);
  all("section:has(canvas, table)").forEach(checkSaving);
  for (const select of all("section select")) for (const { index } of select.options) choose(select, index);
  checkTable(all("section:has(table)").at(-1));
  if (data.run) checkRun();
  if (data.points) checkStudy();
  checkThemes();
  document.body.dataset.verdict = "passed";
} catch (error) {
  document.body.dataset.verdict = error;
}
