#include "jobs/results/training.h"

#include "compiler/training/training.h"
#include "jobs/results/text.h"

namespace quiltsim {

std::vector<Segment> segments_of(const Program& program, const std::optional<Timing>& timing) {
  std::map<int32_t, Segment> numbered;
  for (RowId id(0); program.rows.contains(id); ++id.value) {
    const Row& row = program.rows[id];
    if (row.pass != Pass::Recompute) continue;
    Segment& segment = numbered[row.segment];
    segment.nodes.push_back(row.name);
    segment.nodes.insert(segment.nodes.end(), row.fused.begin(), row.fused.end());
    segment.cycles += timing ? timing->rows[id].total() : row.estimated_cycles;
  }
  std::vector<Segment> segments;
  for (auto& [number, segment] : numbered) segments.push_back(std::move(segment));
  return segments;
}

Segment joined(const std::vector<Segment>& segments) {
  Segment total;
  for (const Segment& segment : segments) {
    total.nodes.insert(total.nodes.end(), segment.nodes.begin(), segment.nodes.end());
    total.cycles += segment.cycles;
  }
  return total;
}

std::string describe_recompute(const Program& program, const std::optional<Timing>& timing) {
  const std::vector<Segment> segments = segments_of(program, timing);
  if (segments.empty()) return "nothing";
  const Segment total = joined(segments);
  const TrainingFacts& training = program.training;
  const std::optional<Bytes> saved = training.saved_bytes;
  const std::string effect =
      saved
          ? fmt::format("{} the fullest tile's peak by {} bytes", *saved < 0 ? "raise" : "lower",
                        grouped(std::abs(*saved)))
          : fmt::format("keep {} fewer bytes of whole tensors", grouped(training.unstashed_bytes));
  return fmt::format("{} ops in {} segments {}, for {} cycles", grouped(total.nodes.size()),
                     grouped(segments.size()), effect, grouped(total.cycles));
}

std::optional<int64_t> skipped_steps(const Values& values) {
  const auto counter = values.variables.find(std::string(kSkippedSteps));
  if (counter == values.variables.end() || counter->second.size() == 0) return std::nullopt;
  return convert(counter->second, DType::I64).integers()[0];
}

}  // namespace quiltsim
