#include "tools/validate/chain.h"

#include <algorithm>

#include "target/spelling.h"
#include "tools/results/text.h"
#include "tools/validate/benchmarks.h"

namespace quiltsim {
namespace {

constexpr size_t kOpsShown = 5;
constexpr size_t kNameWidth = 48;

Results run(const Job& job) {
  Results results = prepare(job).results;
  simulate(job, {}, results);
  return results;
}

Cycles on_chip(const Results& results) { return cycles_of(*results.timing, Timed::OnChip); }

double percent_of(Cycles part, Cycles whole) {
  return 100 * static_cast<double>(part) / static_cast<double>(std::max<Cycles>(1, whole));
}

/// Compares a figure for each on-chip row with the simulated one.
std::string compare(const Results& results, const std::string& title,
                    const std::function<Cycles(RowId)>& figure) {
  std::vector<std::pair<Cycles, RowId>> misses;
  Cycles difference = 0, distance = 0;
  for (RowId id(0); results.program.rows.contains(id); ++id.value) {
    const CycleSplit& split = results.timing->rows[id];
    if (split.off_chip > 0) continue;
    const Cycles error = figure(id) - split.total();
    difference += error;
    distance += std::abs(error);
    if (error != 0) misses.emplace_back(-std::abs(error), id);
  }
  const Cycles whole = on_chip(results);
  std::string text = fmt::format("{}: {} against {} cycles, {:+.1f}% in total, {:.1f}% by op\n",
                                 title, grouped(whole + difference), grouped(whole),
                                 percent_of(difference, whole), percent_of(distance, whole));
  std::ranges::sort(misses);
  misses.resize(std::min(misses.size(), kOpsShown));
  for (const auto& [order, id] : misses) {
    const Row& row = results.program.rows[id];
    text += fmt::format("  {:<{}} {:<9}{:>12} against {:>10}\n", shortened(row.name, kNameWidth),
                        kNameWidth, name_of(row.pass), grouped(figure(id)),
                        grouped(results.timing->rows[id].total()));
  }
  return text;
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

/// Nothing, and a line in `notes`, if the model cannot follow the plan or no longer fits.
std::optional<Cycles> cycles_with(Job job, const PinnedStep& step, const PlanChoice& plan,
                                  std::string& notes) {
  job.compile.pins[step] = {.form = plan.form, .chunks = plan.chunks};
  try {
    return on_chip(run(job));
  } catch (const InputError& error) {
    notes += fmt::format("  Not run: {}\n", printable(error.what()));
  } catch (const DoesNotFit&) {
    notes += fmt::format("  Not run: a runner-up of {} does not fit\n", printable(step.op));
  }
  return {};
}

}  // namespace

std::string compare_estimates(const Job& job) {
  const Results results = run(job);
  return compare(results, "Estimated against simulated",
                 [&](RowId id) { return results.program.rows[id].estimated_cycles; });
}

std::string measure_regret(Job job, int64_t steps) {
  job.compile.cache = make_plan_cache();
  const Results chosen = run(job);
  require(!chosen.stored, "regret needs a model, but {} is already compiled", job.model.string());
  const Cycles whole = on_chip(chosen);
  const std::vector<Contest> contests = costliest_steps(job, chosen.program, steps);
  std::string lines, notes;
  Cycles largest = 0, sum = 0, planned = 0;
  int64_t tried = 0, unusable = 0;
  for (const auto& [step, record] : contests) {
    Cycles gain = 0;
    for (const PlanChoice& plan : record->runners_up) {
      const std::optional<Cycles> cycles = cycles_with(job, step, plan, notes);
      ++(cycles ? tried : unusable);
      gain = std::max(gain, whole - cycles.value_or(whole));
    }
    largest = std::max(largest, gain);
    sum += gain;
    planned += record->chosen.cycles;
    if (gain == 0) continue;
    lines += fmt::format("  {:<{}} step {}: a runner-up saves {} cycles\n",
                         shortened(step.op, kNameWidth), kNameWidth, step.step, grouped(gain));
  }
  return fmt::format(
      "Regret: {:.2f}% of {} cycles against the best single change, {:.2f}% if all gains add up\n"
      "Simulated {} runners-up of {} steps that make {:.0f}% of the cycles; {} could not run\n{}",
      percent_of(largest, whole - largest), grouped(whole), percent_of(sum, whole - sum), tried,
      contests.size(), percent_of(planned, whole), unusable, lines + notes);
}

std::string compare_fidelities(Job job) {
  job.simulate.fidelity = Fidelity::Fast;
  const Results fast = run(job);
  const auto stepped = [&](const std::string& title, bool conflicts) {
    const SimulateOptions options{.fidelity = Fidelity::Cycle, .bank_conflicts = conflicts};
    const Timing timing = simulate(fast.program, fast.machine, options).timing;
    return compare(fast, title, [&](RowId id) { return timing.rows[id].total(); });
  };
  return stepped("Cycle-stepped against fast", false) +
         stepped("With bank conflicts at the program's addresses", true);
}

}  // namespace quiltsim
