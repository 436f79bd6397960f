// The page of a calibration.
const { machine, clock_hz: clock, keys, rows, combinations = [], advice = [], invocation } = data;
const reference = machine ? "measured" : "simulated";
const errorOf = (when) => Math.sqrt(sum(rows.map((row) => (row[when] / row.measured - 1) ** 2)) / rows.length);
const cyclesOf = (row, when) => row[when] * (row.in_seconds ? clock : 1);
const series = (pointOf) => [["before", GREY], ["after", BLUE]].map(([when, colour]) => dots(when === "after" ? "fitted" : when, colour, rows.map((row) => ({
  x: cyclesOf(row, "measured"), y: pointOf(row, when), tip: [row.name, change(row[when] / row.measured)],
})), { order: when === "after" ? 0 : 1 }));

heading(machine ? `Calibration of ${machine}` : "Calibration of the planner's costs",
  [machine ? counted(rows.length, "timing") : `${counted(rows.length, "op")} of programs that were held out of the fit`], invocationFacts(invocation));
figures([
  ["Error before", percent(errorOf("before")), "root mean square"], ["Error after", percent(errorOf("after")), "root mean square"],
  ["Worst row", percent(largest(rows.map((row) => Math.abs(row.after / row.measured - 1)))), "after the fit"],
  ["Determined", `${keys.filter(({ verdict }) => !verdict.startsWith("not")).length} of ${keys.length}`, machine ? "keys, each alone" : "coefficients"],
]);

const times = rows.flatMap((row) => ["measured", "before", "after"].map((when) => cyclesOf(row, when))).filter((cycles) => cycles > 0);
const range = { min: smallest(times) / 1.3, max: largest(times) * 1.3 };
const across = () => logAxis(`${reference} cycles`, compact, range);
const guide = (label, yOf) => line(label, GREY, [range.min, range.max].map((x) => ({ x, y: yOf(x) })), DASHED);
scatter(card(`Fitted against ${reference}`, "A point for each row.", "half"), 320, [...series(cyclesOf), guide("equal", (x) => x)],
  across(), logAxis(machine ? "simulated cycles" : "estimated cycles", compact, range));
scatter(card("Errors", `As a share of the ${reference} time.`, "half"), 320, [...series((row, when) => row[when] / row.measured - 1), guide("none", () => 0)],
  across(), axis("error", (share) => change(1 + share), { grace: "8%" }));

const exact = (value) => (Math.abs(value) >= 1e9 || (value !== 0 && Math.abs(value) < 1e-3) ? value.toExponential(3) : rounded(value, 5));
const isOpen = combinations.length + advice.length > 0;
table(card(machine ? "Keys" : "Coefficients", "", isOpen ? "half" : ""),
  [column("Key", "key"), column("Before", "before", exact), column("After", "after", exact), column("Standard error", "verdict")], keys);
if (isOpen) {
  const section = card("What is left open", advice.length > 0 ? "To separate the keys, time these microbenchmarks too." : "No microbenchmark separates these keys.", "half");
  table(section, [column("benchmark", "benchmark"), column("size", "size", String),
    { title: "Determines", value: (row) => row.keys.join(", ") || "with those below", whole: true }], advice);
  facts(section, combinations.map((text) => ["Determined", text]));
}
table(card("Rows", ""), [
  { ...column("Row", "name"), whole: true }, { title: "Unit", value: (row) => (row.in_seconds ? "seconds" : "cycles") },
  column(capital(reference), "measured", exact), column("Fitted", "after", exact),
  ...["before", "after"].map((when) => ({ title: `Error ${when}`, value: (row) => row[when] / row.measured - 1, format: (share) => change(1 + share) })),
], rows);
