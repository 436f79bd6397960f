#include "jobs/sweep/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "jobs/results/text.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

using Cells = std::vector<std::string>;

constexpr size_t kRowsShown = 10;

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

struct FrontRow {
  const Point* point = nullptr;
  Score score;
  std::string last;
};

/// The rows with the least objective.
std::string front_table(const Study& study, const std::string& title, const char* last_column,
                        std::vector<FrontRow> front) {
  std::ranges::stable_sort(front, {}, [](const FrontRow& row) {
    return std::pair(row.score.objective, row.score.area_mm2);
  });
  std::string text = fmt::format("\n{}: {} on the Pareto front", title, grouped(front.size()));
  if (front.size() > kRowsShown)
    text += fmt::format("; the {} {}", study.objective ? "best" : "fastest", kRowsShown);
  front.resize(std::min(front.size(), kRowsShown));
  std::vector<Cells> rows = {study.varied_keys};
  rows[0].insert(rows[0].end(), {"time/sample", "energy/sample", "mm2", last_column});
  for (const auto& [point, score, last] : front) {
    Cells& row = rows.emplace_back();
    for (const std::string& key : study.varied_keys) row.push_back(point->value_of(key));
    row.insert(row.end(), {with_prefix(score.seconds, "s"), with_prefix(score.energy_joules, "J"),
                           fmt::format("{:.0f}", score.area_mm2), last});
  }
  return text + '\n' + aligned(rows);
}

std::string fronts_of_models(const Study& study, const std::vector<PointResult>& points) {
  std::map<const StudyModel*, std::vector<FrontRow>> fronts;
  for (const PointResult& result : points) {
    if (!result.on_front) continue;
    const Score score = *design_result(StudyObjective::Seconds, {&result, 1}).score;
    fronts[result.point->model].push_back({result.point, score, result.outcome.bottleneck});
  }
  std::string text;
  for (const auto& [model, front] : fronts)
    text += front_table(study, printable(model->name), "bound by", front);
  return text;
}

std::string front_of_designs(const Study& study, const std::vector<DesignResult>& designs) {
  std::vector<FrontRow> front;
  for (const DesignResult& design : designs) {
    if (!design.on_front) continue;
    front.push_back(
        {design.points[0], *design.score, fmt::format("{:.4g}", design.score->objective)});
  }
  if (front.empty()) return "No design is ok for every model.\n";
  return front_table(
      study, fmt::format("{} designs by {}", grouped(designs.size()), name_of(*study.objective)),
      "objective", front);
}

std::string effects_table(double step, const std::vector<Effect>& effects) {
  if (effects.empty()) return "";
  const auto share = [](double change) { return fmt::format("{:+.1f}%", 100 * change); };
  std::vector<Cells> rows = {{"resource", "tried", "objective", "time", "energy", "area"}};
  for (const auto& [increase, design, change, scaled] : effects) {
    Cells& row = rows.emplace_back(Cells{increase.key, share(increase.to / increase.from - 1)});
    if (!scaled) {
      row.emplace_back(name_of(design.status));
      continue;
    }
    row.insert(row.end(), {share(scaled->objective), share(scaled->seconds),
                           share(scaled->energy_joules), share(scaled->area_mm2)});
  }
  return fmt::format("\nThe best design, for each {:.3g}% more of a resource\n{}", 100 * step,
                     aligned(rows));
}

}  // namespace

std::string sweep_summary(const Study& study, const StudyResults& results) {
  std::map<Status, int64_t> counts;
  std::string first_error;
  for (const PointResult& result : results.points) {
    ++counts[result.outcome.status];
    if (result.outcome.status == Status::Error && first_error.empty()) {
      first_error = fmt::format("The first error: {}\n", printable(result.outcome.message));
    }
  }
  Cells tally;
  for (const auto& [status, count] : counts) {
    tally.push_back(fmt::format("{} {}", grouped(count), name_of(status)));
  }
  return fmt::format(
      "{}: {}\n{}{}{}", printable(study.name), fmt::join(tally, ", "), first_error,
      study.objective ? front_of_designs(study, results.designs)
                      : fronts_of_models(study, results.points),
      study.sensitivity ? effects_table(study.sensitivity->step, results.effects) : "");
}

}  // namespace quiltsim
