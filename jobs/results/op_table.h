#pragma once

#include "jobs/results/results.h"

namespace quiltsim {

/// The per-op table, as the JSON and the CSV both give it.
struct OpTable {
  using Cell = std::variant<int64_t, double, std::string, std::vector<std::string>>;
  struct Column {
    std::string name;
    std::vector<Cell> cells;
  };
  std::vector<Column> columns;
};

/// Has the simulated columns only if the program was run.
OpTable op_table(const Results& results);

}  // namespace quiltsim
