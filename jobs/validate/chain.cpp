#include "jobs/validate/chain.h"

#include <algorithm>
#include <cmath>

#include "jobs/prepare.h"
#include "jobs/results/text.h"
#include "jobs/validate/benchmarks.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

constexpr size_t kOpsShown = 5;
constexpr size_t kNameWidth = 48;

Results timed(const Job& job) {
  Results results = prepare(job).results;
  simulate(job, {}, results);
  return results;
}

Cycles on_chip(const Results& results) { return cycles_of(*results.timing, Timed::OnChip); }

double share_of(Cycles part, Cycles whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<Cycles>(1, whole));
}

/// A row's figure and its reference.
using RowFigures = std::function<std::pair<Cycles, Cycles>(RowId)>;

Agreement compare(const Program& program, Agreement agreement, const RowFigures& figures) {
  std::vector<Agreement::Miss>& misses = agreement.worst;
  for (RowId id(0); program.rows.contains(id); ++id.value) {
    const auto [cycles, reference] = figures(id);
    agreement.cycles += cycles;
    agreement.reference += reference;
    agreement.distance += std::abs(cycles - reference);
    const Row& row = program.rows[id];
    if (cycles != reference) misses.push_back({row.name, row.pass, cycles, reference});
  }
  std::ranges::stable_sort(misses, std::greater(), [](const Agreement::Miss& miss) {
    return std::abs(miss.cycles - miss.reference);
  });
  misses.resize(std::min(misses.size(), kOpsShown));
  return agreement;
}

/// Compares a figure for each row with its simulated cycles. Rows that go off chip count as exact.
Agreement compare_on_chip(const Results& results, Agreement names,
                          const std::function<Cycles(RowId)>& figure) {
  return compare(results.program, std::move(names), [&](RowId id) {
    const CycleSplit& split = results.timing->rows[id];
    const Cycles simulated = cycles_of(split, Timed::OnChip);
    return std::pair(split.off_chip > 0 ? simulated : figure(id), simulated);
  });
}

/// The part of a row's estimate that is not compute.
Cycles estimate_between_kernels(const Row& row) {
  using enum Feature;
  double cycles = 0;
  for (const Feature feature : {Sync, Latency, MessageWords, MessageRuns, Contention, MeshLinks,
                                OffChipLatency, OffChipBytes}) {
    const auto term = std::ranges::find(row.terms, name_of(feature), &CostTerm::name);
    if (term != row.terms.end()) cycles += term->cycles;
  }
  return std::llround(cycles);
}

Agreement compare_between_kernels(const Results& results, Agreement names, Timed part) {
  return compare(results.program, std::move(names), [&](RowId id) -> RowFigures::result_type {
    const CycleSplit& split = results.timing->rows[id];
    if (part == Timed::OnChip && split.off_chip > 0) return {0, 0};
    return std::pair(estimate_between_kernels(results.program.rows[id]),
                     split.total() - split.compute);
  });
}

struct Contest {
  PinnedStep step;
  const PlanRecord* record = nullptr;
};

std::vector<Contest> costliest_steps(const Job& job, const Program& program, size_t count) {
  std::vector<Contest> contests;
  for (const Row& row : program.rows) {
    for (int64_t k = 0; k < std::ssize(row.plans); ++k) {
      const PinnedStep step{row.name, row.pass, k};
      if (row.plans[k].runners_up.empty() || job.compile.pins.contains(step)) continue;
      contests.push_back({step, &row.plans[k]});
    }
  }
  std::ranges::stable_sort(contests, std::greater(),
                           [](const Contest& contest) { return contest.record->chosen.cycles; });
  contests.resize(std::min(contests.size(), count));
  return contests;
}

/// Nothing, and a reason in `not_run`, if the model cannot follow the plan or no longer fits.
std::optional<Cycles> cycles_with(Job job, const PinnedStep& step, const PlanChoice& plan,
                                  std::vector<std::string>& not_run) {
  job.compile.pins[step] = {.form = plan.form, .chunks = plan.chunks};
  try {
    return on_chip(timed(job));
  } catch (const InputError& error) {
    not_run.emplace_back(error.what());
  } catch (const DoesNotFit&) {
    not_run.push_back(fmt::format("a runner-up of {} does not fit", step.op));
  }
  return {};
}

}  // namespace

double Agreement::error() const { return share_of(cycles - reference, reference); }
double Agreement::error_by_op() const { return share_of(distance, reference); }

double Regret::of_best_change() const {
  Cycles largest = 0;
  for (const auto& [step, gain] : gains) largest = std::max(largest, gain);
  return share_of(largest, cycles - largest);
}

double Regret::of_all_changes() const {
  Cycles sum = 0;
  for (const auto& [step, gain] : gains) sum += gain;
  return share_of(sum, cycles - sum);
}

std::vector<Agreement> compare_estimates(const Job& job) {
  const Results results = timed(job);
  return {
      compare_on_chip(results, {"on_chip", "Estimated against simulated"},
                      [&](RowId id) { return results.program.rows[id].estimated_cycles; }),
      compare_between_kernels(results, {"exchange_and_waiting", "Exchange and waiting alone"},
                              Timed::OnChip),
      compare_between_kernels(results, {"all_but_compute", "All but compute, with off-chip steps"},
                              Timed::Everything)};
}

Regret measure_regret(Job job) {
  job.compile.cache = make_plan_cache();
  const Results chosen = timed(job);
  require(!chosen.stored, "regret needs a model, but {} is already compiled", job.model.string());
  Regret regret{.cycles = on_chip(chosen)};
  for (const auto& [step, record] : costliest_steps(job, chosen.program, job.costliest_steps)) {
    Cycles gain = 0;
    for (const PlanChoice& plan : record->runners_up) {
      const std::optional<Cycles> cycles = cycles_with(job, step, plan, regret.not_run);
      if (!cycles) continue;
      ++regret.tried;
      gain = std::max(gain, regret.cycles - *cycles);
    }
    ++regret.steps;
    regret.step_cycles += record->chosen.cycles;
    if (gain > 0) regret.gains.emplace_back(step, gain);
  }
  return regret;
}

std::vector<Agreement> compare_fidelities(Job job) {
  job.simulate.fidelity = Fidelity::Fast;
  const Results fast = timed(job);
  const auto stepped = [&](Agreement names, bool conflicts) {
    const SimulateOptions options{
        .fidelity = Fidelity::Cycle, .bank_conflicts = conflicts, .progress = job.progress};
    const Timing timing = simulate(fast.program, fast.machine, options).timing;
    return compare_on_chip(fast, std::move(names),
                           [&](RowId id) { return timing.rows[id].total(); });
  };
  return {stepped({"stepped", "Cycle-stepped against fast"}, false),
          stepped({"bank_conflicts", "With bank conflicts at the program's addresses"}, true)};
}

std::string describe(const std::vector<Agreement>& agreements) {
  std::string text;
  for (const Agreement& each : agreements) {
    text += fmt::format("{}: {} against {} cycles, {:+.1f}% in total, {:.1f}% by op\n", each.title,
                        grouped(each.cycles), grouped(each.reference), 100 * each.error(),
                        100 * each.error_by_op());
    for (const auto& [name, pass, cycles, reference] : each.worst) {
      text += fmt::format("  {:<{}} {:<9}{:>12} against {:>10}\n", shortened(name, kNameWidth),
                          kNameWidth, name_of(pass), grouped(cycles), grouped(reference));
    }
  }
  return text;
}

std::string describe(const Regret& regret) {
  std::string text = fmt::format(
      "Regret: {:.2f}% of {} cycles against the best single change, {:.2f}% if all gains add up\n"
      "Simulated {} runners-up of {} steps that make {:.0f}% of the cycles; {} could not run\n",
      100 * regret.of_best_change(), grouped(regret.cycles), 100 * regret.of_all_changes(),
      regret.tried, regret.steps, 100 * share_of(regret.step_cycles, regret.cycles),
      regret.not_run.size());
  for (const auto& [step, gain] : regret.gains) {
    text += fmt::format("  {:<{}} step {}: a runner-up saves {} cycles\n",
                        shortened(step.op, kNameWidth), kNameWidth, step.step, grouped(gain));
  }
  for (const std::string& reason : regret.not_run) {
    text += fmt::format("  Not run: {}\n", printable(reason));
  }
  return text;
}

}  // namespace quiltsim
