#include "compiler/driver/compile_training.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/driver/measure.h"
#include "compiler/graph/editing.h"
#include "compiler/graph/expand.h"
#include "compiler/scale/balance.h"
#include "compiler/scale/places.h"
#include "compiler/slabs/attention.h"

namespace quiltsim {
namespace {

constexpr int kMostAttempts = 5;
/// A program this near to the budget is not worth another attempt.
constexpr double kNearEnough = 0.02;
/// A pipeline that is further over the budget than this is not worth cutting again.
constexpr double kNearMiss = 0.2;
/// A choice that the model puts further over its target than this is not worth compiling.
constexpr double kModelError = 0.05;

/// A repeat's descriptors and exchange code take about as much as this many descriptors.
constexpr Bytes kDescriptorsPerRepeat = 4;

/// No price of memory saves this many times the budget.
constexpr Bytes kHopeless = 4;

/// Splits each norm into its parts, so that its small statistics can stay while its result goes.
void expand_norms(Graph& graph) {
  Builder builder(graph);
  for (Op& op : std::exchange(graph.ops, {})) {
    if (!op.as<op::Norm>()) {
      graph.ops.push_back(std::move(op));
      continue;
    }
    builder.follow(op);
    const auto first = std::ssize(graph.ops);
    const std::vector<TensorId> results = expand(builder, op.body, op.inputs);
    for (auto part = graph.ops.begin() + first; part != graph.ops.end(); ++part) {
      for (size_t k = 0; k < results.size(); ++k) {
        std::ranges::replace(part->inputs, results[k], op.outputs[k]);
        std::ranges::replace(part->outputs, results[k], op.outputs[k]);
      }
    }
  }
}

/// A softmax whose scores are too large to hold, and the ops around it whose results are too. If
/// they all run again in the backward pass, both passes can work on slabs.
Repeats large_scores(const Graph& graph, const Repeats& candidates, Bytes chip_bytes) {
  const Table<TensorId, TensorId> roots = view_roots(graph);
  const Table<TensorId, int32_t> makers = producers(graph);
  Repeats repeats(graph.ops.size());
  const auto offer = [&](int32_t position) {
    repeats[position] = candidates[position] && graph.bytes(graph.ops[position].outputs[0]) >
                                                    largest_whole_tensor(chip_bytes) / 2;
  };
  for (auto position = static_cast<int32_t>(repeats.size()); position-- > 0;) {
    const Op& op = graph.ops[position];
    if (has_large_scores(graph, op, chip_bytes)) offer(position);
    if (!repeats[position] || (op.as<op::Compute>() && !expr_of(op))) continue;
    for (const TensorId input : op.inputs) offer(makers[roots[input]]);
  }
  for (int32_t position = 0; position < std::ssize(repeats); ++position) {
    const auto follows = [&](TensorId input) -> bool { return repeats[makers[roots[input]]]; };
    const Op& op = graph.ops[position];
    if (expr_of(op) && std::ranges::any_of(op.inputs, follows)) offer(position);
  }
  return repeats;
}

/// A graph as the chooser sees it. Views and stored tensors have no step.
class Model {
 public:
  Model(const Graph& graph, const GraphCosts& costs, const Repeats& candidates,
        const Machine& machine)
      : op_count_(graph.ops.size()) {
    problem.repeat_bytes = kDescriptorsPerRepeat * machine.tile.descriptor_bytes;
    const Table<TensorId, TensorId> roots = view_roots(graph);
    Table<TensorId, RecomputeProblem::Value> values(graph.tensors.size());
    for (size_t position = 0; position < op_count_; ++position) {
      const Op& op = graph.ops[position];
      if (!is_step(op)) continue;
      RecomputeProblem::Step step{std::llround(costs.cycles[position]),
                                  costs.temporary_bytes[position]};
      step.repeatable = candidates[position];
      step.late = is_late(op);
      for (const TensorId input : op.inputs) {
        if (values[roots[input]].valid()) step.inputs.push_back(values[roots[input]]);
      }
      for (const TensorId output : op.outputs) {
        step.outputs.push_back(values[output] = problem.bytes.add(costs.tile_bytes[output]));
      }
      // An element-wise op is fused away or overwrites an input, so the two are not live at once.
      const auto* compute = op.as<op::Compute>();
      if (compute && compute->reduced.empty() && !step.inputs.empty()) {
        const auto bytes = [&](RecomputeProblem::Value value) { return problem.bytes[value]; };
        step.temporary -=
            std::min(bytes(std::ranges::max(step.inputs, {}, bytes)), bytes(step.outputs[0]));
      }
      problem.steps.push_back(std::move(step));
      positions_.push_back(position);
    }
  }

  Repeats ops_of(const Repeats& steps) const {
    Repeats ops(op_count_);
    for (size_t step = 0; step < steps.size(); ++step) ops[positions_[step]] = steps[step];
    return ops;
  }

  Repeats steps_of(const Repeats& ops) const {
    Repeats steps;
    for (const size_t position : positions_) steps.push_back(ops[position]);
    return steps;
  }

  Repeats leanest() const { return ops_of(leanest_repeats(problem, kAsNeeded)); }

  RecomputeProblem problem;

 private:
  size_t op_count_;
  std::vector<size_t> positions_;
};

class TrainingCompiler {
 public:
  TrainingCompiler(TrainingGraph training, const Machine& machine, CompileOptions options)
      : training_(std::move(training)),
        machine_(machine),
        options_(std::move(options)),
        after_pass_(std::exchange(options_.after_pass, {})),
        budget_(budget_of(machine, options_)) {
    if (!options_.cache) options_.cache = make_plan_cache();
    options_.scale.sums_gradients = training_.sums_batches;
  }

  Program run(const RecomputeOptions& recompute) {
    Attempt chosen = choose(recompute);
    if (chosen.graph) {
      CompileOptions observed = options_;
      observed.after_pass = after_pass_;
      std::optional<OneRound> only = round_at(chosen.prices);
      plan_chips(*chosen.graph, machine_, observed, only ? &*only : nullptr);
    }
    if (!chosen.repeats) {
      chosen.facts.saved_bytes = 0;
    } else if (fits(chosen)) {
      // Recomputing can raise the peak as well, so only plans without it can tell.
      const Bytes plain = plain_peak_ ? *plain_peak_ : compile_with(none(), chosen.prices).peak;
      chosen.facts.saved_bytes = plain - chosen.peak;
    }
    Program program = emit(chosen.stages, machine_, options_);
    program.training = std::move(chosen.facts);
    return program;
  }

 private:
  /// With none, the compiler raises them until the graph fits.
  using Prices = std::optional<MemoryPrices>;

  struct Attempt {
    Stages stages;
    TrainingFacts facts;
    Prices prices, next_prices;
    Bytes peak = 0;
    bool repeats = false;
    std::optional<Graph> graph;  ///< Kept only to be shown to the observer of passes.
  };

  static std::optional<OneRound> round_at(const Prices& prices) {
    return prices ? std::optional(OneRound{*prices}) : std::nullopt;
  }
  Repeats none() const { return Repeats(training_.graph.ops.size()); }

  Repeats scores_to_repeat(const RecomputeOptions& recompute) const {
    return large_scores(training_.graph, candidate_ops(training_, recompute),
                        machine_.tile.sram_bytes * machine_.tiles);
  }

  Attempt choose(const RecomputeOptions& recompute) {
    if (options_.scale.stages > 1) return run_pipeline(recompute);
    const Repeats fixed = fixed_repeats(training_, recompute);
    if (recompute.mode != RecomputeMode::Auto) return compile_with(fixed);
    best_ = compile_with(fixed, MemoryPrices());
    if (fits(best_)) return std::move(best_);
    const Repeats scores = scores_to_repeat(recompute);
    if (std::ranges::count(scores, true) > 0) offer(compile_with(scores));
    if (fits(best_)) return std::move(best_);

    expand_norms(training_.graph);
    const Repeats candidates = candidate_ops(training_, recompute);
    // The first prices cost far fewer cycles for their bytes than recomputing does.
    choose_at({1}, candidates);
    if (fits(best_)) return std::move(best_);
    const Repeats leanest = descend(candidates);
    // Only this may send activations and code to remote memory too.
    if (!fits(best_) && (options_.scale.phases || !options_.scale.places.empty()))
      offer(compile_with(leanest));
    return std::move(best_);
  }

  /// Offers the fewest repeats that seem to fit at these prices. `lean` are those of `best_`, if it
  /// fits at them.
  void choose_at(const MemoryPrices& prices, const Repeats& candidates, const Repeats* lean = {}) {
    const GraphCosts costs = measure(training_.graph, machine_, options_, prices);
    const ScaleOptions& scale = options_.scale;
    if (scale.batches() == 1 && !scale.phases && scale.places.empty())
      plain_peak_ = costs.peak_bytes;
    if (plain_peak_.value_or(0) <= budget_) offer(compile_with(none(), prices));
    if (fits(best_) && !best_.repeats) return;
    // The model is most exact near a choice whose real peak is known.
    const bool from_lean = lean && budget_ - best_.peak < costs.peak_bytes - budget_;
    search(Model(training_.graph, costs, candidates, machine_), from_lean ? *lean : none(),
           from_lean ? best_.peak : costs.peak_bytes, prices);
  }

  /// Finds prices at which the leanest repeats fit, in a way that does not depend on the budget.
  /// Returns those repeats.
  Repeats descend(const Repeats& candidates) {
    MemoryPrices prices{MemoryPrices::kLeanRound}, after_least;
    Repeats leanest;
    Bytes least = INT64_MAX;
    while (prices.round <= MemoryPrices::kLastRound) {
      // Limits come from the profile of one choice, so from then on it stays.
      const bool has_limits = prices.round > MemoryPrices::kDearestRound;
      Repeats repeats = has_limits ? leanest : leanest_at(prices, candidates);
      Attempt lean = compile_with(repeats, prices);
      const bool gains = lean.peak < least;
      if (gains) {
        least = lean.peak;
        leanest = std::move(repeats);
        after_least = *lean.next_prices;
      }
      offer(std::move(lean));
      if (fits(best_)) choose_at(prices, candidates, &leanest);
      if (fits(best_) || best_.peak > kHopeless * budget_ || (has_limits && !gains)) break;
      if (gains) {
        prices = after_least;
      } else {
        prices = {MemoryPrices::kDearestRound + 1, after_least.limits, prices.round - 1};
      }
      // The leanest repeats leave a flat profile, in which no layer has room to spare.
      if (prices.round <= MemoryPrices::kDearestRound) prices.limits.clear();
    }
    return leanest;
  }

  Repeats leanest_at(const MemoryPrices& prices, const Repeats& candidates) const {
    const GraphCosts costs = measure(training_.graph, machine_, options_, prices);
    return Model(training_.graph, costs, candidates, machine_).leanest();
  }

  /// Stashes dominate a stage's memory, so Auto recomputes either nothing or each whole stage.
  Attempt run_pipeline(RecomputeOptions recompute) {
    check(options_.scale, machine_);
    const std::vector<double> cycles = measure(training_.graph, machine_, options_, {}).cycles;
    const bool automatic = recompute.mode == RecomputeMode::Auto;
    const auto repeats = [&] {
      Repeats chosen = fixed_repeats(training_, recompute);
      const Repeats scores = automatic ? scores_to_repeat(recompute) : none();
      std::transform(chosen.begin(), chosen.end(), scores.begin(), chosen.begin(),
                     std::logical_or());
      return chosen;
    };
    if (automatic) {
      balance_stages(training_.graph, cycles, machine_, options_.scale, budget_, false);
      best_ = compile_with(repeats());
      if (fits(best_)) return std::move(best_);
      recompute.mode = RecomputeMode::Pipeline;
    }
    if (recompute.mode == RecomputeMode::Pipeline) recompute.mode = RecomputeMode::All;
    const auto cut_for = [&](Bytes budget) {
      balance_stages(training_.graph, cycles, machine_, options_.scale, budget,
                     recompute.mode == RecomputeMode::All);
      // Otherwise a stage would repeat the work of those before it.
      recompute.stage_inputs = stage_inputs(training_.graph);
      return compile_with(repeats());
    };
    best_ = cut_for(budget_);
    // The cut counts only weights, so a near miss tells it how much room the rest needs.
    const Bytes excess = best_.peak - budget_;
    if (excess > 0 && excess <= kNearMiss * budget_) offer(cut_for(budget_ - 2 * excess));
    return std::move(best_);
  }

  bool fits(const Attempt& attempt) const { return attempt.peak <= budget_; }

  /// Keeps the fastest program that fits, or else the smallest.
  void offer(Attempt attempt) {
    if (fits(best_) ? fits(attempt) && cycles_of(attempt.stages, machine_, options_) <
                                           cycles_of(best_.stages, machine_, options_)
                    : attempt.peak < best_.peak) {
      best_ = std::move(attempt);
    }
  }

  /// The model knows nothing of weights, code or gaps between buffers, so each real peak corrects
  /// the budget that it is given.
  void search(const Model& model, const Repeats& start, Bytes peak, const MemoryPrices& prices) {
    std::vector<Repeats> tried = {model.steps_of(start)};
    Bytes target = INT64_MAX;
    for (int misses = 0; misses < kMostAttempts; ++misses) {
      const Bytes modelled = outcome_of(model.problem, tried.back()).peak;
      const Bytes spare = budget_ - peak;
      if (modelled > target || (spare >= 0 && spare <= kNearEnough * budget_)) break;
      // Each miss aims further below the budget, so that the attempts do not creep up on it.
      target =
          modelled + spare - (fits(best_) ? std::abs(spare) / 4 : budget_ * misses * misses / 200);
      Repeats steps = choose_repeats(model.problem, target);
      const Bytes miss = outcome_of(model.problem, steps).peak - target;
      if (miss > kModelError * budget_ || std::ranges::count(tried, steps) != 0) break;
      Attempt attempt = compile_with(model.ops_of(tried.emplace_back(std::move(steps))), prices);
      peak = attempt.peak;
      if (fits(attempt)) offer(std::move(attempt));
    }
  }

  Attempt compile_with(const Repeats& repeats, const Prices& prices = {}) const {
    Graph graph = recompute(training_.graph, repeats);
    TrainingFacts facts{.steps = graph.steps,
                        .frozen = training_.frozen,
                        .loss_scale = training_.loss_scale,
                        .stashed_bytes = stashed_bytes(graph),
                        .guesses = training_.guesses,
                        .labels = training_.labels,
                        .classes = training_.classes};
    facts.unstashed_bytes = stashed_bytes(training_.graph) - facts.stashed_bytes;
    for (const Parameter& parameter : training_.parameters) {
      facts.trained.push_back(parameter.name);
      facts.trained_elements += element_count(graph.shape(parameter.weight));
    }
    std::optional<Graph> kept = after_pass_ ? std::optional(graph) : std::nullopt;
    std::optional<OneRound> only = round_at(prices);
    Stages stages = plan_chips(std::move(graph), machine_, options_, only ? &*only : nullptr);
    const Bytes peak = peak_of(stages);
    const bool any = std::ranges::any_of(stages, [](const auto& stage) {
      return std::ranges::any_of(stage->schedule.graph.ops, [](const Op& op) {
        return op.as<op::Compute>() && op.site.pass == Pass::Recompute;
      });
    });
    return {std::move(stages),
            std::move(facts),
            prices,
            only ? Prices(only->next) : Prices(),
            peak,
            any,
            std::move(kept)};
  }

  TrainingGraph training_;
  const Machine& machine_;
  CompileOptions options_;
  AfterPass after_pass_;
  Bytes budget_;
  Attempt best_;
  std::optional<Bytes> plain_peak_;  ///< Without recomputing, at the latest prices, if known.
};

}  // namespace

Program compile_training(TrainingGraph training, const Machine& machine, CompileOptions options,
                         const RecomputeOptions& recompute) {
  return TrainingCompiler(std::move(training), machine, std::move(options)).run(recompute);
}

}  // namespace quiltsim
