#include "jobs/sweep/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "jobs/results/writers.h"
#include "jobs/settings/invocation.h"

namespace quiltsim {
namespace {

using Texts = std::vector<std::string>;
using Fields = std::vector<SweepTable::Field>;

bool needs_no_quotes(std::string_view text) {
  const auto is_alphanumeric = [](char letter) { return std::isalnum(letter & 0xff) != 0; };
  const auto plain = [&](char letter) {
    return is_alphanumeric(letter) || std::string_view("_-+=./").find(letter) != text.npos;
  };
  return text.empty() || (is_alphanumeric(text[0]) && std::ranges::all_of(text, plain));
}

template <typename Number>
std::optional<Number> number_in(const std::string& text) {
  Number number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return stop == end && error == std::errc() ? std::optional(number) : std::nullopt;
}

std::string csv_line(Texts cells) {
  for (std::string& cell : cells) {
    const bool is_number = cell.ends_with("inf") || cell.ends_with("nan")
                               ? false
                               : number_in<double>(cell).has_value();
    if (!is_number && !needs_no_quotes(cell)) cell = csv_text(cell);
  }
  return fmt::format("{}\n", fmt::join(cells, ","));
}

SweepTable::Cell value_in(const std::string& text) {
  if (text.empty()) return {};
  if (text == "true" || text == "false") return text == "true";
  if (const auto whole = number_in<int64_t>(text)) return *whole;
  if (const auto real = number_in<double>(text)) return *real;
  return text;
}

template <typename Value>
SweepTable::Field value(const std::string& column, const Value& held) {
  return {column, fmt::format("{}", held), true};
}

void add_settings(Fields& row, const Study& study, const Point& point) {
  for (const std::string& key : study.varied_keys) row.push_back(value(key, point.value_of(key)));
}

void add_score(Fields& row, const std::optional<Score>& score, const std::string& suffix = "") {
  for (const auto& [name, figure] : {std::pair{"objective", &Score::objective},
                                     {"seconds", &Score::seconds},
                                     {"energy_joules", &Score::energy_joules},
                                     {"area_mm2", &Score::area_mm2}}) {
    row.push_back(score ? value(name + suffix, *score.*figure) : value(name + suffix, ""));
  }
}

void add_ending(Fields& row, const std::string& message, const std::vector<const Point*>& points) {
  Texts commands;
  for (const Point* point : points) commands.push_back(command_line(point->arguments()));
  row.insert(row.end(),
             {{"message", message}, {"command", fmt::format("{}", fmt::join(commands, "; "))}});
}

SweepTable::Field status(Status held) { return {"status", std::string(name_of(held))}; }

Fields row_of(const Study& study, const PointResult& result) {
  const auto& [point, outcome, on_front] = result;
  Fields row = {{"model", point->model->name}};
  add_settings(row, study, *point);
  row.push_back(status(outcome.status));
  for (const std::string& name : figure_names()) {
    row.push_back(outcome.figures.contains(name) ? value(name, outcome.figures.at(name))
                                                 : value(name, ""));
  }
  row.insert(row.end(), {{"bottleneck", outcome.bottleneck}, value("pareto", on_front)});
  add_ending(row, outcome.message, {point});
  return row;
}

Fields row_of(const Study& study, const DesignResult& design) {
  Fields row;
  add_settings(row, study, *design.points[0]);
  row.push_back(status(design.status));
  add_score(row, design.score);
  row.push_back(value("pareto", design.on_front));
  add_ending(row, design.message, design.points);
  return row;
}

Fields row_of(const Effect& effect) {
  const auto& [key, from, to] = effect.increase;
  Fields row = {{"key", key}, value("from", from), value("to", to), status(effect.design.status)};
  add_score(row, effect.change, "_change");
  add_score(row, effect.for_a_step, "_for_a_step");
  add_ending(row, effect.design.message, effect.design.points);
  return row;
}

}  // namespace

void SweepTable::add(const Fields& row) {
  Texts& texts = rows_.emplace_back();
  for (const auto& [column, text, is_value] : row) {
    texts.push_back(text);
    if (rows_.size() > 1) continue;
    columns_.push_back(column);
    holds_values_.push_back(is_value);
  }
}

std::vector<std::vector<SweepTable::Cell>> SweepTable::cells() const {
  std::vector<std::vector<Cell>> cells;
  for (const Texts& row : rows_) {
    std::vector<Cell>& typed = cells.emplace_back();
    for (size_t k = 0; k < row.size(); ++k)
      typed.push_back(holds_values_[k] ? value_in(row[k]) : row[k]);
  }
  return cells;
}

std::string SweepTable::csv(const std::string& only) const {
  const size_t column = std::ranges::find(columns_, only) - columns_.begin();
  std::string text = csv_line(columns_);
  for (const Texts& row : rows_) {
    if (only.empty() || row[column] == "true") text += csv_line(row);
  }
  return text;
}

SweepTables sweep_tables(const Study& study, const StudyResults& results) {
  SweepTables tables;
  for (const PointResult& point : results.points) tables.points.add(row_of(study, point));
  for (const DesignResult& design : results.designs) tables.designs.add(row_of(study, design));
  for (const Effect& effect : results.effects) tables.sensitivity.add(row_of(effect));
  return tables;
}

}  // namespace quiltsim
