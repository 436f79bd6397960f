#include "jobs/sweep/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <deque>

#include "jobs/report/page.h"
#include "jobs/results/text.h"
#include "jobs/results/writers.h"
#include "target/atomic_file.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

using Cells = std::vector<std::string>;

constexpr size_t kPointsShown = 10;

std::string joined(const Cells& cells, std::string_view between) {
  return fmt::format("{}", fmt::join(cells, between));
}

/// Whether text needs no quotes, in a shell or in a CSV file.
bool is_plain(std::string_view text) {
  const auto plain = [](char letter) {
    return std::isalnum(letter & 0xff) != 0 ||
           std::string_view("_-+=./").find(letter) != std::string_view::npos;
  };
  return std::ranges::all_of(text, plain);
}

std::string command_line(const Point& point) {
  std::string line = "quiltsim";
  for (const std::string& word : point.arguments()) {
    std::string quoted = "'";
    for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
    line += ' ' + (is_plain(word) ? word : quoted + '\'');
  }
  return line;
}

std::string csv_line(Cells cells) {
  for (std::string& cell : cells) {
    if (!cell.empty() && !(is_plain(cell) && std::isalnum(cell[0]) != 0)) cell = csv_text(cell);
  }
  return joined(cells, ",") + '\n';
}

Cells header_of(const Study& study) {
  Cells header = {"model"};
  for (const Cells& part : {study.varied_keys,
                            {"status"},
                            figure_names(),
                            {"bottleneck", "pareto", "message", "command"}}) {
    header.insert(header.end(), part.begin(), part.end());
  }
  return header;
}

/// A cell's text, and whether it may stand for a number or a truth value.
struct Field {
  std::string text;
  bool is_value = false;
};

std::vector<Field> fields_of(const Study& study, const PointResult& result) {
  const auto& [point, outcome, on_front] = result;
  std::vector<Field> fields = {{point->model->name}};
  for (const std::string& key : study.varied_keys) fields.push_back({point->value_of(key), true});
  fields.push_back({std::string(name_of(outcome.status))});
  for (const std::string& name : figure_names()) {
    const auto found = outcome.figures.find(name);
    fields.push_back(
        {found == outcome.figures.end() ? "" : fmt::format("{}", found->second), true});
  }
  fields.insert(fields.end(), {{outcome.bottleneck},
                               {on_front ? "true" : "false", true},
                               {outcome.message},
                               {command_line(*point)}});
  return fields;
}

template <typename Number>
std::optional<Number> number_in(const std::string& text) {
  Number number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return stop == end && error == std::errc() ? std::optional(number) : std::nullopt;
}

SweepTable::Cell typed(const Field& field) {
  const std::string& text = field.text;
  if (!field.is_value) return text;
  if (text.empty()) return {};
  if (text == "true" || text == "false") return text == "true";
  if (const auto whole = number_in<int64_t>(text)) return *whole;
  if (const auto real = number_in<double>(text)) return *real;
  return text;
}

std::string to_csv(const Study& study, const std::vector<PointResult>& results, bool only_front) {
  std::string text = csv_line(header_of(study));
  for (const PointResult& result : results) {
    if (only_front && !result.on_front) continue;
    Cells cells;
    for (Field& field : fields_of(study, result)) cells.push_back(std::move(field.text));
    text += csv_line(std::move(cells));
  }
  return text;
}

std::string point_json(const Study& study, const PointResult& result) {
  const auto& [point, outcome, on_front] = result;
  Cells settings;
  for (const std::string& key : study.varied_keys) {
    settings.push_back(json_text(key) + ':' + json_text(point->value_of(key)));
  }
  std::string text = fmt::format(
      R"({{"model":{},"settings":{{{}}},"status":"{}","pareto":{},"bottleneck":{},"message":{})",
      json_text(point->model->name), joined(settings, ","), name_of(outcome.status), on_front,
      json_text(outcome.bottleneck), json_text(outcome.message));
  for (const auto& [name, figure] : outcome.figures) {
    text += fmt::format(",{}:{}", json_text(name), figure);
  }
  return text + '}';
}

std::string to_html(const Study& study, const std::vector<PointResult>& results) {
  Cells axes, points;
  for (const std::string& key : study.varied_keys) axes.push_back(json_text(key));
  for (const PointResult& result : results) points.push_back(point_json(study, result));
  return web_page("sweep.js", fmt::format(R"({{"study":{},"fill":{},"axes":[{}],"points":[{}]}})",
                                          json_text(study.name),
                                          json_text(study.fill.empty() ? "" : study.fill[0][0].key),
                                          joined(axes, ","), joined(points, ",\n")));
}

std::string aligned(const std::vector<Cells>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Cells& row : rows) {
    for (size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], row[k].size());
  }
  std::string text;
  for (const Cells& row : rows) {
    for (size_t k = 0; k < row.size(); ++k) {
      text += fmt::format("  {:>{}}", printable(row[k]), widths[k]);
    }
    text += '\n';
  }
  return text;
}

std::string front_table(const Study& study, std::vector<const PointResult*> front) {
  std::ranges::stable_sort(front, {},
                           [](auto* result) { return result->outcome.for_a_sample("seconds"); });
  std::string title = fmt::format("\n{}: {} on the Pareto front",
                                  printable(front[0]->point->model->name), grouped(front.size()));
  if (front.size() > kPointsShown) title += fmt::format("; the fastest {}", kPointsShown);
  front.resize(std::min(front.size(), kPointsShown));
  std::vector<Cells> rows = {study.varied_keys};
  rows[0].insert(rows[0].end(), {"time/sample", "energy/sample", "mm2", "bound by"});
  for (const PointResult* result : front) {
    Cells& row = rows.emplace_back();
    for (const std::string& key : study.varied_keys) row.push_back(result->point->value_of(key));
    row.insert(row.end(), {with_prefix(result->outcome.for_a_sample("seconds"), "s"),
                           with_prefix(result->outcome.for_a_sample("energy_joules"), "J"),
                           fmt::format("{:.0f}", result->outcome.figures.at("area_mm2")),
                           result->outcome.bottleneck});
  }
  return title + '\n' + aligned(rows);
}

}  // namespace

SweepTable sweep_table(const Study& study, const std::vector<PointResult>& results) {
  SweepTable table = {header_of(study)};
  for (const PointResult& result : results) {
    std::ranges::transform(fields_of(study, result), std::back_inserter(table.rows.emplace_back()),
                           typed);
  }
  return table;
}

void write_sweep_files(const Study& study, const std::vector<PointResult>& results,
                       const std::filesystem::path& folder) {
  std::deque<AtomicFile> files;
  files.emplace_back(folder / "results.csv").write(to_csv(study, results, false));
  files.emplace_back(folder / "pareto.csv").write(to_csv(study, results, true));
  files.emplace_back(folder / "report.html").write(to_html(study, results));
  for (AtomicFile& file : files) file.close();
  for (AtomicFile& file : files) file.commit();
}

std::string sweep_summary(const Study& study, const std::vector<PointResult>& results) {
  std::map<Status, int64_t> counts;
  std::map<const StudyModel*, std::vector<const PointResult*>> fronts;
  std::string first_error;
  for (const PointResult& result : results) {
    ++counts[result.outcome.status];
    if (result.on_front) fronts[result.point->model].push_back(&result);
    if (result.outcome.status == Status::Error && first_error.empty()) {
      first_error = fmt::format("The first error: {}\n", printable(result.outcome.message));
    }
  }
  Cells tally;
  for (const auto& [status, count] : counts) {
    tally.push_back(fmt::format("{} {}", grouped(count), name_of(status)));
  }
  std::string text =
      fmt::format("{}: {}\n{}", printable(study.name), joined(tally, ", "), first_error);
  for (const auto& [model, front] : fronts) text += front_table(study, front);
  return text;
}

}  // namespace quiltsim
