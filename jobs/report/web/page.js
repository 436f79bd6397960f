// What the pages share. Users' text reaches the document only as text nodes.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const theme = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
const PALETTE = ["#3572d8", "#ee8b2d", "#1fa385", "#9a63d4", "#d9527f", "#8a94a6", "#b59b1e", "#31aed1"];
const [BLUE, ORANGE, GREEN, PURPLE, PINK, GREY] = PALETTE;
const TIME_COLOURS = {
  compute: BLUE, exchange: ORANGE, sync: PURPLE, off_chip: GREEN,
  host: GREEN, remote: PINK, link: PALETTE[7], idle: GREY, none: GREY,
};

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.color = theme("--faint");
Chart.defaults.borderColor = theme("--line");
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Object.assign(Chart.defaults.plugins.legend, { position: "bottom" });
Object.assign(Chart.defaults.plugins.legend.labels, { boxWidth: 10, boxHeight: 10 });

// ---- Numbers

const grouped = (value) => Math.round(value).toLocaleString("en-US");
const digits = (value) => (Math.abs(value) >= 1000 ? grouped(value) : `${Number(value.toPrecision(3))}`);
const percent = (share) => (Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "-");
const change = (ratio) => ((ratio > 1 && ratio < Infinity ? "+" : "") + percent(ratio - 1)).replace(/^.0\.0%/, "0.0%");
const words = (key) => key.replaceAll("_", " ");
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

function scaled(value, base, prefixes, start) {
  let at = start;
  for (; Math.abs(value) >= base && at + 1 < prefixes.length; at++) value /= base;
  for (; value !== 0 && Math.abs(value) < 1 && at > 0; at--) value *= base;
  return `${digits(value)} ${prefixes[at]}`;
}
const si = (unit) => (value) => (scaled(value, 1000, ["p", "n", "µ", "m", "", "k", "M", "G", "T", "P"], 4) + unit).trim();
const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"], 0);
const [seconds, joules, watts, compact] = ["s", "J", "W", ""].map(si);
const area = (value) => `${digits(value)} mm²`;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// ---- Elements

function add(parent, tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return parent.appendChild(element);
}

function heading(title, note) {
  document.title = `${title} - quiltsim`;
  const header = add(document.body, "header");
  add(header, "h1", {}, title);
  add(header, "p", {}, note);
}

/** Each figure is [label, value, note, class of the note]. */
function figures(list) {
  const row = add(document.body, "div", { className: "figures" });
  for (const [label, value, note, className = ""] of list) {
    const figure = add(row, "div", { className: "figure" });
    add(figure, "span", {}, label);
    add(figure, "b", {}, value);
    add(add(figure, "span"), "small", { className }, note);
  }
}

function card(title, note, className = "") {
  const section = add(document.body, "section", { className });
  add(section, "div", { className: "controls" });
  add(section, "h2", {}, title);
  if (note) add(section, "p", {}, note);
  return section;
}

/** Calls `show` with the first choice now, and with each later one. */
function chooser(section, label, choices, show) {
  const select = add(section.firstChild, "select", { ariaLabel: label, onchange: () => show(choices[select.selectedIndex]) });
  for (const choice of choices) add(select, "option", {}, choice);
  select.hidden = choices.length < 2;
  show(choices[0]);
}

// ---- Charts

function chart(section, height, config) {
  const box = add(section, "div", { className: "plot" });
  box.style.height = `${height}px`;
  return new Chart(add(box, "canvas", { role: "img", ariaLabel: section.querySelector("h2").textContent }), config);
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

function scatter(section, height, datasets, x, y) {
  return chart(section, height, {
    type: "scatter",
    data: { datasets },
    options: { scales: { x, y }, interaction: { mode: "nearest", intersect: false }, plugins: { tooltip: tips } },
  });
}

// ---- Tables

const MOST_ROWS = 2000;

/** A column is {title, value(row), format}. With a format it holds numbers. */
function table(section, columns, rows, sortedBy = -1, order = -1) {
  const filter = add(section.firstChild, "input", { type: "search", placeholder: "Filter", hidden: rows.length < 20, oninput: draw });
  const element = add(add(section, "div", { className: "scroll" }), "table");
  const head = add(add(element, "thead"), "tr");
  const body = add(element, "tbody");
  const footer = add(section, "p");
  const classOf = ({ format, wraps }) => (format ? "number" : wraps ? "wraps" : "");
  columns.forEach((column, index) => {
    const sort = () => {
      order = index === sortedBy ? -order : column.format ? -1 : 1;
      sortedBy = index;
      draw();
    };
    add(head, "th", { className: classOf(column), tabIndex: 0, onclick: sort, onkeydown: ({ key }) => key === "Enter" && sort() }, column.title);
  });
  const cells = rows.map((row) => columns.map((column) => column.value(row)));
  const absent = (value) => value === undefined || value === null || Number.isNaN(value);

  function draw() {
    const wanted = filter.value.toLowerCase();
    const shown = cells.filter((row) => row.some((cell) => `${cell}`.toLowerCase().includes(wanted)));
    if (sortedBy >= 0) {
      shown.sort(({ [sortedBy]: a }, { [sortedBy]: b }) => absent(a) - absent(b) || order * (a < b ? -1 : a > b ? 1 : 0));
    }
    [...head.children].forEach((cell, index) => cell.setAttribute("aria-sort", index !== sortedBy ? "none" : order > 0 ? "ascending" : "descending"));
    body.replaceChildren();
    for (const row of shown.slice(0, MOST_ROWS)) {
      const tr = add(body, "tr", { onclick: () => tr.classList.toggle("open") });
      columns.forEach((column, index) => {
        const text = absent(row[index]) ? "" : (column.format ?? String)(row[index]);
        const cell = add(tr, "td", { className: classOf(column), title: text });
        if (column.colours && text) add(cell, "i", { className: "dot" }).style.background = column.colours[text];
        cell.append(text);
      });
    }
    footer.hidden = shown.length <= MOST_ROWS;
    footer.textContent = `The first ${grouped(MOST_ROWS)} of ${grouped(shown.length)} rows. Sort or filter to see others.`;
  }
  draw();
}
