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

// ---- Numbers

const grouped = (value) => (Math.round(value) + 0).toLocaleString("en-US");
const rounded = (value, places) => (Math.abs(value) >= 10 ** places ? grouped(value) : `${Number(value.toPrecision(places))}`);
const digits = (value) => rounded(value, 3);
const percent = (share) => (Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "-");
const change = (ratio) => ((ratio > 1 && ratio < Infinity ? "+" : "") + percent(ratio - 1)).replace(/^.0\.0%/, "0.0%");
const words = (key) => key.replaceAll("_", " ");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const signed = (format) => (value) => (value > 0 ? "+" : "") + format(value);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

function scaled(value, base, prefixes, start, places = 3) {
  let at = start;
  for (; Math.abs(value) >= base && at + 1 < prefixes.length; at++) value /= base;
  for (; value !== 0 && Math.abs(value) < 1 && at > 0; at--) value *= base;
  return `${rounded(value, places)} ${prefixes[at]}`;
}
const si = (unit, places) => (value) => (scaled(value, 1000, ["p", "n", "µ", "m", "", "k", "M", "G", "T", "P"], 4, places) + unit).trim();
const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"], 0);
const [seconds, joules, watts, compact] = ["s", "J", "W", ""].map((unit) => si(unit));
const area = (value) => `${digits(value)} mm²`;

/** For the values of a machine key, by its unit. */
const keyFormat = (key) => (key.endsWith("_bytes") ? bytes : key.endsWith("_hz") ? si("Hz") : key.endsWith("bytes_per_second") ? si("B/s")
  : key.endsWith("_seconds") ? seconds : (value) => rounded(value, Math.abs(value) < 1000 ? 6 : 3));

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

const button = (parent, text, title, onclick) => add(parent, "button", { type: "button", title, onclick }, text);

function copyable(parent, text) {
  const box = add(parent, "div", { className: "command" });
  const code = add(box, "code", {}, text);
  button(box, "Copy", "Copy the command", (event) => {
    event.stopPropagation();
    getSelection().selectAllChildren(code);
    document.execCommand("copy");
  });
}

/** Each fact is [label, text, whether it is a command]. Those with no text are left out. */
function facts(parent, list) {
  const grid = add(parent, "dl");
  for (const [label, text, isCommand] of list.filter((fact) => fact[1])) {
    add(grid, "dt", {}, label);
    if (isCommand) copyable(add(grid, "dd"), text);
    else add(grid, "dd", {}, text);
  }
}

const invocationFacts = ({ model_path: path, options, command, from_memory: lacking }) => [
  ["Model", path], ["Options", options.join(" ") || "none"], ["Command", command, true],
  ["It lacks", lacking.length > 0 && `What was passed in memory: ${lacking.join(", ")}`],
];

function heading(title, notes, list) {
  document.title = `${title} - quiltsim`;
  const header = add(document.body, "header");
  const controls = add(header, "div", { className: "controls" });
  chooser(header, "Theme", ["System theme", "Light", "Dark"], (choice) => {
    chosenTheme = { Light: "light", Dark: "dark" }[choice];
    applyTheme();
  });
  button(controls, "Print", "Print the page", () => print());
  add(header, "h1", {}, title);
  add(header, "p", {}, notes.join("  ·  "));
  facts(header, list);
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

function card(title, note, className = "", parent = document.body) {
  const section = add(parent, "section", { className });
  add(section, "div", { className: "controls" });
  add(section, "h2", {}, title);
  if (note) add(section, "p", {}, note);
  return section;
}
const titleOf = (section) => section.querySelector("h2").textContent;

/** Calls `show` with the `first` choice now, and with each later one. */
function chooser(section, label, choices, show, first = 0) {
  const select = add(section.firstChild, "select", {
    ariaLabel: label, onchange: () => show(choices[select.selectedIndex], select.selectedIndex),
  });
  for (const choice of choices) add(select, "option", {}, choice);
  Object.assign(select, { hidden: choices.length < 2, selectedIndex: first });
  show(choices[first], first);
}

// ---- Saving

function download(section, extension, href) {
  const name = titleOf(section).toLowerCase().replace(/[^a-z0-9]+/g, "-").replace(/^-|-$/g, "").slice(0, 80);
  Object.assign(document.createElement("a"), { href, download: `${name || "quiltsim"}.${extension}` }).click();
}

/** As in the command's own CSV files, text that a spreadsheet would take for a formula starts with '. */
function csvField(value) {
  if (typeof value === "number") return Number.isFinite(value) ? `${value}` : "";
  const text = `${value ?? ""}`;
  return text && `"${/^\s*[=+\-@]/.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

/** `rows` gives the header and the rows, when they are wanted. */
const csvButton = (section, rows) => button(section.firstChild, "CSV", "Save the figures", () => {
  const text = rows().map((row) => `${row.map(csvField).join(",")}\n`).join("");
  download(section, "csv", URL.createObjectURL(new Blob([text], { type: "text/csv" })));
});

// ---- Themes and printing

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let chosenTheme;

function applyTheme(name = chosenTheme ?? (prefersDark.matches ? "dark" : "light")) {
  if (document.documentElement.dataset.theme === name) return;
  document.documentElement.dataset.theme = name;
  Object.values(Chart.instances).forEach((plot) => paint(plot));
}

/** The browser lays out the paper after this returns, too late for a chart. So the page takes its printed width first. */
function setPrinting(printing) {
  document.documentElement.classList.toggle("printing", printing);
  applyTheme(printing ? "light" : undefined);
  Object.values(Chart.instances).forEach((plot) => paint(plot, printing ? 3 : devicePixelRatio));
}

prefersDark.addEventListener("change", () => document.documentElement.classList.contains("printing") || applyTheme());
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
