#include "jobs/results/op_table.h"

#include "jobs/results/bottleneck.h"

namespace quiltsim {

OpTable op_table(const Results& results) {
  const auto& rows = results.program.rows;
  OpTable table;
  const auto add = [&](std::string name, const auto& items, auto cell_of) {
    table.columns.push_back({std::move(name)});
    for (const auto& item : items)
      table.columns.back().cells.emplace_back(std::invoke(cell_of, item));
  };
  add("name", rows, &Row::name);
  add("kind", rows, &Row::kind);
  add("pass", rows, [](const Row& row) { return std::string(name_of(row.pass)); });
  add("estimated_cycles", rows, &Row::estimated_cycles);
  if (results.timing) {
    const auto& splits = results.timing->rows;
    add("simulated_cycles", splits, &CycleSplit::total);
    add("compute_cycles", splits, &CycleSplit::compute);
    add("exchange_cycles", splits, &CycleSplit::exchange);
    add("sync_cycles", splits, &CycleSplit::sync);
    add("off_chip_cycles", splits, &CycleSplit::off_chip);
    add("bottleneck", splits,
        [](const CycleSplit& split) { return std::string(bottleneck(split)); });
  }
  add("flops", rows, &Row::flops);
  add("ideal_cycles", ideal_cycles(results), std::identity());
  add("unit", rows, &Row::unit);
  add("fused", rows, &Row::fused);
  add("plan", rows, &Row::plan);
  return table;
}

}  // namespace quiltsim
