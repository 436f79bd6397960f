#include "compiler/driver/compile_training.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/graph/expand.h"
#include "compiler/scale/balance.h"

namespace quiltsim {
namespace {

constexpr int kMostAttempts = 5;
/// A program this near to the budget is not worth another attempt.
constexpr double kNearEnough = 0.02;
/// Further over the budget than this, slower plans alone rarely fit, and take long to say so.
constexpr double kSqueezable = 0.2;
/// A choice that the model puts further over its target than this is not worth compiling.
constexpr double kModelError = 0.05;

/// No pressure level saves this many times the budget.
constexpr Bytes kHopeless = 4;

Bytes peak_of(const Program& program) {
  Bytes peak = 0;
  for (const ChipProgram& chip : program.chips) peak = std::max(peak, chip.memory.peak());
  return peak;
}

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

/// A graph as the chooser sees it. Views and stored tensors have no step.
class Model {
 public:
  Model(const Graph& graph, const GraphCosts& costs, const Repeats& candidates)
      : op_count_(graph.ops.size()) {
    const Table<TensorId, TensorId> roots = view_roots(graph);
    Table<TensorId, RecomputeProblem::Value> values(graph.tensors.size());
    for (size_t position = 0; position < op_count_; ++position) {
      const Op& op = graph.ops[position];
      if (op.is_view() || op.as<op::Stored>() || op.as<op::Assign>()) continue;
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

  Repeats leanest() const { return ops_of(leanest_repeats(problem)); }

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
        budget_(options_.memory_budget > 0 ? options_.memory_budget : machine.tile.sram_bytes) {
    if (!options_.cache) options_.cache = make_plan_cache();
    options_.scale.sums_gradients = training_.sums_batches;
  }

  Program run(const RecomputeOptions& recompute) {
    Attempt chosen = choose(recompute);
    if (chosen.graph) {
      CompileOptions observed = chosen.options;
      observed.after_pass = after_pass_;
      compile(*chosen.graph, machine_, observed);
    }
    if (!chosen.repeats) {
      chosen.program.training.saved_bytes = 0;
    } else if (fits(chosen)) {
      // Recomputing can raise the peak as well, so only a compilation without it can tell.
      const Attempt plain = compile_with(Repeats(training_.graph.ops.size()), chosen.options);
      chosen.program.training.saved_bytes = plain.peak - chosen.peak;
    }
    return std::move(chosen.program);
  }

 private:
  struct Attempt {
    Program program;
    CompileOptions options;
    Bytes peak = 0;
    bool repeats = false;
    std::optional<Graph> graph;  ///< Kept only to be shown to the observer of passes.
  };

  Attempt choose(const RecomputeOptions& recompute) {
    if (options_.scale.stages > 1) return run_pipeline(recompute);
    const Repeats fixed = fixed_repeats(training_, recompute);
    if (recompute.mode != RecomputeMode::Auto) return compile_with(fixed, options_);
    best_ = compile_with(fixed, at_pressure(0));
    if (fits(best_)) return std::move(best_);
    if (best_.peak - budget_ <= kSqueezable * budget_) {
      CompileOptions leaner = options_;
      leaner.pressure_level = 1;
      offer(compile_with(fixed, leaner));
    }
    if (fits(best_)) return std::move(best_);

    expand_norms(training_.graph);
    const Repeats candidates = candidate_ops(training_, recompute);
    // The first pressure level costs far fewer cycles for its bytes than recomputing does.
    for (int pressure_level = 1; pressure_level < kPressureLevels && !fits(best_);
         ++pressure_level) {
      const GraphCosts costs = measure(training_.graph, machine_, at_pressure(pressure_level));
      const Model model(training_.graph, costs, candidates);
      search(model, costs.peak_bytes, at_pressure(pressure_level));
      if (!fits(best_)) offer(compile_with(model.leanest(), at_pressure(pressure_level)));
      if (best_.peak > kHopeless * budget_) break;
    }
    return std::move(best_);
  }

  /// Stashes dominate a stage's memory, so Auto recomputes either nothing or each whole stage.
  Attempt run_pipeline(RecomputeOptions recompute) {
    const bool automatic = recompute.mode == RecomputeMode::Auto;
    if (automatic) {
      cut_stages(training_.graph, machine_, options_);
      best_ = compile_with(fixed_repeats(training_, recompute), options_);
      if (fits(best_)) return std::move(best_);
      recompute.mode = RecomputeMode::Pipeline;
    }
    if (recompute.mode == RecomputeMode::Pipeline) recompute.mode = RecomputeMode::All;
    const auto cut_for = [&](Bytes budget) {
      CompileOptions cutting = options_;
      cutting.memory_budget = budget;
      cut_stages(training_.graph, machine_, cutting, recompute.mode == RecomputeMode::All);
      // Otherwise a stage would repeat the work of those before it.
      recompute.stage_inputs = stage_inputs(training_.graph);
      return compile_with(fixed_repeats(training_, recompute), options_);
    };
    best_ = cut_for(budget_);
    // The cut counts only weights, so a near miss tells it how much room the rest needs.
    const Bytes excess = best_.peak - budget_;
    if (excess > 0 && excess <= kSqueezable * budget_) offer(cut_for(budget_ - 2 * excess));
    return std::move(best_);
  }

  bool fits(const Attempt& attempt) const { return attempt.peak <= budget_; }

  /// Plans that bend to the budget would hide what a choice of repeats saves.
  CompileOptions at_pressure(int pressure_level) const {
    CompileOptions options = options_;
    options.pressure_level = pressure_level;
    options.squeeze = false;
    return options;
  }

  /// Keeps the fastest program that fits, or else the smallest.
  void offer(Attempt attempt) {
    if (fits(best_)
            ? fits(attempt) && attempt.program.estimated_cycles < best_.program.estimated_cycles
            : attempt.peak < best_.peak) {
      best_ = std::move(attempt);
    }
  }

  /// The model knows nothing of weights, code or gaps between buffers, so each real peak corrects
  /// the budget that it is given.
  void search(const Model& model, Bytes peak, const CompileOptions& options) {
    std::vector<Repeats> tried = {Repeats(model.problem.steps.size())};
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
      Attempt attempt = compile_with(model.ops_of(tried.emplace_back(std::move(steps))), options);
      peak = attempt.peak;
      if (fits(attempt)) offer(std::move(attempt));
    }
  }

  Attempt compile_with(const Repeats& repeats, const CompileOptions& options) const {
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
    Program program = compile(std::move(graph), machine_, options);
    program.training = std::move(facts);
    const Bytes peak = peak_of(program);
    const bool any = std::ranges::count(program.rows, Pass::Recompute, &Row::pass) > 0;
    return {std::move(program), options, peak, any, std::move(kept)};
  }

  TrainingGraph training_;
  const Machine& machine_;
  CompileOptions options_;
  AfterPass after_pass_;
  Bytes budget_;
  Attempt best_;
};

}  // namespace

Program compile_training(TrainingGraph training, const Machine& machine, CompileOptions options,
                         const RecomputeOptions& recompute) {
  return TrainingCompiler(std::move(training), machine, std::move(options)).run(recompute);
}

}  // namespace quiltsim
