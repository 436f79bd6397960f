// Runs after a page's own script, and leaves its verdict on the body.
function verdict() {
  const charts = Object.values(Chart.instances);
  if (charts.length !== expected.charts) return `${charts.length} charts`;
  const blank = (canvas) => !canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
  if ([...document.querySelectorAll("canvas")].some(blank)) return "a blank chart";
  if (document.querySelector("img") || document.scripts.length !== 4) return "a name became markup";
  const text = document.body.innerText;
  const missing = expected.texts.find((part) => !text.includes(part));
  if (missing) return `no text ${missing}`;
  if (/NaN|undefined|Infinity/.test(text)) return "a figure is not a number";

  for (const chart of charts.filter(({ canvas }) => canvas.ondblclick)) {
    const span = () => chart.scales.x.max - chart.scales.x.min;
    const [whole, { left, width }] = [span(), chart.chartArea];
    chart.canvas.onpointerdown({ offsetX: left + width / 4 });
    chart.canvas.onpointerup({ offsetX: left + width / 2 });
    if (Math.abs(span() / whole - 0.25) > 0.01) return "dragging does not zoom";
    chart.canvas.ondblclick();
    if (span() !== whole) return "a double click does not go back";
  }
  for (const select of document.querySelectorAll("select")) {
    for (const { index } of select.options) {
      select.selectedIndex = index;
      select.onchange();
    }
  }
  const last = [...document.querySelectorAll("table")].at(-1);
  const heading = last.querySelector("th.number:not([aria-sort$=ing])") ?? last.querySelector("th.number");
  for (const click of [1, 2]) {
    heading.click();
    const values = [...last.tBodies[0].rows].map((row) => parseFloat(row.cells[heading.cellIndex].textContent.replaceAll(",", "")));
    const sign = heading.getAttribute("aria-sort") === "ascending" ? 1 : -1;
    if (values.length < 2 || values.some((value, k) => sign * (value - values[k - 1]) < 0)) return `unsorted after click ${click}`;
  }
  return "passed";
}

try {
  document.body.dataset.verdict = verdict();
} catch (error) {
  document.body.dataset.verdict = error;
}
