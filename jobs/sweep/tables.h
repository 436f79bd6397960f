#pragma once

#include <variant>

#include "jobs/sweep/stages.h"

namespace quiltsim {

/// What one of a sweep's CSV files holds.
class SweepTable {
 public:
  /// Empty where a row has no value.
  using Cell = std::variant<std::monostate, bool, int64_t, double, std::string>;
  /// A cell's text, and whether it may stand for a number or a truth value.
  struct Field {
    std::string column;
    std::string text;
    bool is_value = false;
  };

  /// Every row has the same columns.
  void add(const std::vector<Field>& row);

  const std::vector<std::string>& columns() const { return columns_; }
  /// With numbers as numbers.
  std::vector<std::vector<Cell>> cells() const;
  /// `only` names a column that must be true.
  std::string csv(const std::string& only = "") const;

 private:
  std::vector<std::string> columns_;
  std::vector<bool> holds_values_;
  std::vector<std::vector<std::string>> rows_;
};

struct SweepTables {
  SweepTable points;
  SweepTable designs;      ///< Empty without an objective.
  SweepTable sensitivity;  ///< Empty unless the study asks for it.
};

SweepTables sweep_tables(const Study& study, const StudyResults& results);

}  // namespace quiltsim
