#include "jobs/results/generation.h"

#include <algorithm>

#include "compiler/decoders/generation_graph.h"
#include "jobs/results/energy.h"

namespace quiltsim {
namespace {

constexpr int64_t kMostPoints = 256;

/// Counts how often each function runs. It visits only the calls.
class RunCounter {
 public:
  explicit RunCounter(const Program& program) : runs(program.functions.size()) {
    for (const Function& function : program.functions) {
      std::vector<CallStep>& own = calls_.emplace_back();
      for (const Step& step : function) {
        if (const auto* call = std::get_if<CallStep>(&step.action)) own.push_back(*call);
      }
    }
    add({program.chips[0].main});
  }

  Table<FunctionId, int64_t> runs;

 private:
  void add(const CallStep& call) {
    const int64_t trips =
        call.trips ? std::clamp<int64_t>(call.trips->at(counters_), 0, call.count) : call.count;
    runs[call.function] += trips;
    if (calls_[call.function].empty()) return;
    counters_.insert(counters_.begin(), 0);
    for (; counters_[0] < trips; ++counters_[0]) {
      for (const CallStep& inner : calls_[call.function]) add(inner);
    }
    counters_.erase(counters_.begin());
  }

  Table<FunctionId, std::vector<CallStep>> calls_;
  Shape counters_;
};

Table<RowId, double> remote_bytes_by_row(const Program& program) {
  const Table<FunctionId, int64_t> runs = RunCounter(program).runs;
  Table<RowId, double> bytes(program.rows.size());
  for (FunctionId id(0); runs.contains(id); ++id.value) {
    for (const Step& step : program.functions[id]) {
      const auto* off_chip = std::get_if<OffChipStep>(&step.action);
      if (off_chip == nullptr) continue;
      for (const OffChipCopy& copy : off_chip->copies) {
        if (port_of(copy.endpoint) == Port::Remote)
          bytes[copy.row] += static_cast<double>(copy.bytes(1)) * static_cast<double>(runs[id]);
      }
    }
  }
  return bytes;
}

class PhaseMeter {
 public:
  explicit PhaseMeter(const Results& results)
      : results_(results),
        ideal_(ideal_cycles(results)),
        remote_(remote_bytes_by_row(results.program)) {}

  double seconds(Cycles cycles) const {
    return static_cast<double>(cycles) / results_.machine.clock_hz;
  }

  /// The mean of `passes` that lie between two marks, and whose rows' names begin with `prefix`.
  PhaseFigures between(const HostMark& from, const HostMark& to, std::string_view prefix,
                       int64_t passes) const {
    const double each = 1 / static_cast<double>(passes);
    Timing part{.cycles = to.cycles - from.cycles, .activity = to.activity};
    for (const auto& [name, count] : activity_counters())
      part.activity.*count -= from.activity.*count;
    PhaseFigures figures{
        .seconds = each * seconds(part.cycles),
        .joules = each * energy_joules(results_.machine, part).total(),
        .remote_bytes = each * static_cast<double>(part.activity.remote_bytes),
        .exchanged_bytes = each * static_cast<double>(part.activity.received_bytes)};
    for (RowId id(0); ideal_.contains(id); ++id.value) {
      const Row& row = results_.program.rows[id];
      if (!row.name.starts_with(prefix)) continue;
      const std::string_view name = std::string_view(row.name).substr(prefix.size());
      (name.starts_with(kWeightRows)  ? figures.weight_bytes
       : name.starts_with(kCacheRows) ? figures.cache_bytes
                                      : figures.activation_bytes) += each * remote_[id];
      figures.flops += each * row.flops;
      figures.compute_share += ideal_[id] / static_cast<double>(part.cycles);
    }
    figures.memory_share =
        figures.remote_bytes / results_.machine.remote.bytes_per_second / figures.seconds;
    return figures;
  }

 private:
  const Results& results_;
  const Table<RowId, double> ideal_, remote_;
};

/// Every so many, with the last.
std::vector<PhaseFigures::Point> thinned(const std::vector<PhaseFigures::Point>& all) {
  const int64_t stride = ceil_div(std::ssize(all), kMostPoints);
  std::vector<PhaseFigures::Point> some;
  for (int64_t k = (std::ssize(all) - 1) % stride; k < std::ssize(all); k += stride)
    some.push_back(all[k]);
  return some;
}

}  // namespace

GenerationFigures generation_figures(const Results& results) {
  const Generation& generation = *results.generation;
  std::vector<const HostMark*> chunks, tokens;
  for (const HostMark& mark : results.timing->host_marks) {
    const std::string& name = results.program.streams[mark.stream].name;
    if (name != kLogitStream) (name == kPromptStream ? chunks : tokens).push_back(&mark);
  }
  ensure(std::ssize(tokens) == generation.new_tokens, "{} tokens reached the host", tokens.size());
  const PhaseMeter meter(results);
  GenerationFigures figures{meter.between({}, *tokens[0], kPrefillRows, 1)};
  std::vector<PhaseFigures::Point> points;
  for (int64_t k = 1; k < std::ssize(chunks); ++k)
    points.push_back({k * generation.chunk, meter.seconds(chunks[k]->cycles)});
  points.push_back({generation.prompt_tokens, figures.prefill.seconds});
  figures.prefill.curve = thinned(points);
  if (generation.new_tokens == 1) return figures;

  const HostMark end{{}, results.timing->cycles, results.timing->activity};
  figures.decode = meter.between(*tokens[0], end, kDecodeRows, generation.new_tokens - 1);
  points.clear();
  for (int64_t k = 1; k < generation.new_tokens; ++k) {
    points.push_back(
        {generation.prompt_tokens + k, meter.seconds(tokens[k]->cycles - tokens[k - 1]->cycles)});
  }
  figures.decode->curve = thinned(points);
  return figures;
}

}  // namespace quiltsim
