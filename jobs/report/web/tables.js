// Tables, to sort, filter and save.

const MOST_ROWS = 2000;

const column = (title, key, format) => ({ title, value: (row) => row[key], format });

/**
 * A column is {title, value(row), format}. With a format it holds numbers. With `total` the last
 * line adds up the rows that the filter leaves. A `hidden` one is only saved.
 * A click on a row goes to `onClick`, or else shows all of its text, and what `details` adds.
 */
function table(section, allColumns, rows, { sortedBy = "", order = -1, onClick, details } = {}) {
  const columns = allColumns.filter(({ hidden }) => !hidden);
  const filter = add(section.firstChild, "input", { type: "search", placeholder: "Filter", hidden: rows.length < 8, oninput: draw });
  const element = add(add(section, "div", { className: "scroll" }), "table");
  const head = add(add(element, "thead"), "tr");
  const body = add(element, "tbody");
  const foot = add(element, "tfoot");
  const footer = add(section, "p");
  const classOf = ({ format, wraps, whole }) => (format ? "number" : wraps ? "wraps" : whole ? "whole" : "");
  const absent = (value) => value === undefined || value === null || Number.isNaN(value);
  const textOf = (value, k) => (absent(value) ? "" : (columns[k].format ?? String)(value));
  let sorted = columns.findIndex(({ title }) => title === sortedBy);
  columns.forEach((own, index) => {
    const sort = () => {
      order = index === sorted ? -order : own.format ? -1 : 1;
      sorted = index;
      draw();
    };
    add(head, "th", { className: classOf(own), tabIndex: 0, onclick: sort, onkeydown: ({ key }) => key === "Enter" && sort() }, own.title);
  });
  const lines = rows.map((row) => ({ row, values: columns.map(({ value }) => value(row)) }));
  const textsOf = (line) => (line.texts ??= line.values.map(textOf));
  let shown, marked;

  function addLine(parent, texts, properties) {
    const tr = add(parent, "tr", properties);
    texts.forEach((text, k) => {
      const cell = add(tr, "td", { className: classOf(columns[k]), title: text });
      if (columns[k].colours?.[text]) add(cell, "i", { className: "dot" }).style.background = columns[k].colours[text];
      cell.append(text);
    });
    return tr;
  }

  function toggle(tr, row) {
    const open = tr.classList.toggle("open");
    if (!details) return;
    if (!open) {
      tr.nextSibling.remove();
      return;
    }
    tr.after(add(body, "tr", { className: "details" }));
    details(add(tr.nextSibling, "td", { colSpan: columns.length }), row);
  }

  function draw() {
    const wanted = filter.value.trim().toLowerCase();
    shown = lines.filter((line) => !wanted || textsOf(line).some((text) => text.toLowerCase().includes(wanted)));
    if (sorted >= 0) {
      shown.sort(({ values: { [sorted]: a } }, { values: { [sorted]: b } }) => absent(a) - absent(b) || order * (a < b ? -1 : a > b ? 1 : 0));
    }
    [...head.children].forEach((cell, index) => cell.setAttribute("aria-sort", index !== sorted ? "none" : order > 0 ? "ascending" : "descending"));
    body.replaceChildren();
    for (const line of shown.slice(0, MOST_ROWS)) {
      const act = () => (onClick ? onClick(line.row) : toggle(line.tr, line.row));
      line.tr = addLine(body, textsOf(line), {
        className: line.row === marked ? "selected" : "", tabIndex: 0, onclick: act, onkeydown: ({ key }) => key === "Enter" && act(),
      });
    }
    foot.replaceChildren();
    if (columns.some(({ total }) => total)) {
      const label = wanted ? "Total of these rows" : "Total";
      addLine(foot, columns.map(({ total }, k) => (total ? textOf(sum(shown.map(({ values }) => values[k])), k) : k === 0 ? label : "")));
    }
    footer.hidden = shown.length <= MOST_ROWS && !wanted;
    footer.textContent = shown.length <= MOST_ROWS ? `${grouped(shown.length)} of ${counted(lines.length, "row")}.`
      : `The first ${grouped(MOST_ROWS)} of ${grouped(shown.length)} rows. Sort or filter to see others; the CSV has them all.`;
  }
  csvButton(section, () => [allColumns.map(({ title }) => title), ...shown.map(({ row }) => allColumns.map(({ value }) => value(row)))]);
  draw();

  /** Marks a row, and brings it into the table's view. */
  return (row) => {
    marked = row;
    for (const line of lines) line.tr?.classList.toggle("selected", line.row === row);
    const tr = body.querySelector(".selected");
    const box = element.parentNode;
    if (tr && Math.abs(tr.offsetTop - box.scrollTop - box.clientHeight / 2) > box.clientHeight / 2 - tr.offsetHeight) {
      box.scrollTop = tr.offsetTop - box.clientHeight / 2;
    }
  };
}
