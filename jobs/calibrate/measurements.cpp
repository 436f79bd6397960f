#include "jobs/calibrate/measurements.h"

#include <cmath>

#include "jobs/csv_table.h"
#include "target/error.h"
#include "target/types.h"

namespace quiltsim {
namespace {

Measurement measurement_of(const CsvTable::Row& row) {
  const auto either = [&](const char* first, const char* second) {
    require(row.cell(first).empty() != row.cell(second).empty(), "a row needs either {} or {}",
            first, second);
    return row.cell(first).empty() ? second : first;
  };
  const auto positive = [&](const char* column) {
    const double value = row.number(column).value_or(0);
    require(value > 0, "'{}' is not a positive number", row.cell(column));
    return value;
  };
  Measurement measurement{.subject = row.cell(either("benchmark", "model")),
                          .options = row.cell("options"),
                          .in_seconds = row.cell("cycles").empty()};
  measurement.value = positive(either("cycles", "seconds"));
  if (!row.cell("size").empty()) {
    const double size = positive("size");
    require(size == std::floor(size) && size <= kMaxElements,
            "the size '{}' is not a whole number up to 2^40", row.cell("size"));
    measurement.size = static_cast<int64_t>(size);
  }
  measurement.place = row.place;
  return measurement;
}

}  // namespace

std::vector<Measurement> read_measurements(const std::filesystem::path& path,
                                           std::optional<char> decimal_mark) {
  const CsvTable table(path,
                       {.needed = {{"benchmark", "model"}, {"cycles", "seconds"}},
                        .header = "benchmark or model, and cycles or seconds",
                        .text_columns = {"benchmark", "model", "options"},
                        .number_columns = {"size", "cycles", "seconds"}},
                       decimal_mark);
  std::vector<Measurement> measurements;
  table.for_each_row(
      [&](const CsvTable::Row& row) { measurements.push_back(measurement_of(row)); });
  return measurements;
}

}  // namespace quiltsim
