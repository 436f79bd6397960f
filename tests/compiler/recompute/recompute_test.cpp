#include <gmock/gmock.h>

#include <functional>
#include <set>
#include <utility>

#include "compiler/recompute/modes.h"
#include "support/networks.h"

namespace quiltsim {
namespace {

using testing::ElementsAre;

struct Recompute : testing::Test {
  Recompute() {
    net.classifier(3);
    training = grow_training(net.graph, {.optimizer = {.learning_rate = 0.1}, .gradients = true});
  }

  Graph rewritten(const RecomputeOptions& options) const {
    return recompute(training.graph, fixed_repeats(training, options));
  }

  std::set<std::string> recomputed(const RecomputeOptions& options) const {
    std::set<std::string> names;
    for (const Op& op : rewritten(options).ops) {
      if (op.site.pass == Pass::Recompute) names.insert(op.origin.name);
    }
    return names;
  }

  /// The results of the third step, with the value that each variable then takes.
  NamedTensors third_step(Graph graph) const {
    Builder builder(graph);
    for (const Op& op : std::vector(graph.ops)) {
      if (op.as<op::Assign>()) builder.output(std::to_string(op.inputs[0].value), op.inputs[1]);
    }
    Reference reference(graph);
    reference.step(net.feed);
    reference.step(net.feed);
    return reference.step(net.feed);
  }

  Network net;
  TrainingGraph training;
};

TEST_F(Recompute, NeverChangesGradientsMasksOrStatistics) {
  const NamedTensors expected = third_step(training.graph);
  for (const auto mode : {RecomputeMode::NormOnly, RecomputeMode::Standard, RecomputeMode::All}) {
    EXPECT_FALSE(recomputed({mode}).empty());
    EXPECT_TRUE(third_step(rewritten({mode})) == expected);
  }
  for (int trial = 0; trial < 10; ++trial) {
    Repeats repeats = repeatable_ops(training);
    for (auto&& repeat : repeats) repeat = repeat != 0 ? net.random() % 3 : 0;
    EXPECT_TRUE(third_step(recompute(training.graph, repeats)) == expected);
  }
}

TEST(RecomputeAsNeeded, RunsAnOpAgainAfterALongWaitAndChangesNoGradient) {
  Network deep;
  deep.classifier(8);
  const TrainingGraph training = grow_training(deep.graph, {.gradients = true});
  Repeats repeats = repeatable_ops(training);
  const Graph once = recompute(training.graph, repeats);
  std::ranges::replace(repeats, kOnce, kAsNeeded);
  const Graph often = recompute(training.graph, repeats);
  const auto runs = [](const Graph& graph) {
    return std::ranges::count_if(graph.ops, [](const Op& op) {
      return op.site.pass == Pass::Recompute && op.origin.name == "add0";
    });
  };
  EXPECT_EQ(runs(once), 1);
  EXPECT_GT(runs(often), 2);
  EXPECT_TRUE(Reference(often).step(deep.feed) == Reference(training.graph).step(deep.feed));
}

TEST_F(Recompute, NormOnlyTakesExactlyTheNorms) {
  EXPECT_THAT(recomputed({RecomputeMode::NormOnly}), ElementsAre("norm0", "norm1", "norm2"));
  EXPECT_THAT(recomputed({RecomputeMode::None}), ElementsAre());
}

TEST_F(Recompute, AllKeepsCheckpointsAndWhatFollowsTheLast) {
  const RecomputeOptions options{RecomputeMode::All, {"add0", "add1"}};
  EXPECT_THAT(recomputed(options), ElementsAre("fc0", "fc1", "norm0", "norm1", "relu0", "relu1"));
  EXPECT_LT(stashed_bytes(rewritten(options)), stashed_bytes(training.graph));
  EXPECT_THROW(rewritten({RecomputeMode::All, {"missing"}}), InputError);
}

TEST_F(Recompute, PipelineKeepsEachStagesInputs) {
  const auto named = std::ranges::find(net.graph.tensors, "add0", &TensorInfo::name);
  const TensorId boundary(named - net.graph.tensors.begin());
  EXPECT_THAT(recomputed({RecomputeMode::Pipeline, {}, {boundary}}),
              ElementsAre("fc0", "norm0", "relu0"));
  EXPECT_THROW(rewritten({RecomputeMode::Pipeline}), InputError);
}

TEST_F(Recompute, EachSegmentEndsAtAGradientOpThatReadsIt) {
  Network deep;
  deep.classifier(12);
  training = grow_training(deep.graph, {});
  const Graph graph = rewritten({RecomputeMode::Standard});
  int segments = 0;
  for (size_t k = 0; k + 1 < graph.ops.size(); ++k) {
    const Op& op = graph.ops[k];
    const Op& next = graph.ops[k + 1];
    if (op.site.pass != Pass::Recompute || next.site.pass == Pass::Recompute) continue;
    EXPECT_EQ(op.site.segment, segments++);
    EXPECT_EQ(next.site.pass, Pass::Backward);
    EXPECT_NE(std::ranges::find_first_of(next.inputs, op.outputs), next.inputs.end());
  }
  EXPECT_GT(segments, 1);
}

TEST(StandardIntervals, NarrowToSingleOps) {
  std::vector<int64_t> expected = {4, 3, 2, 1};
  expected.resize(4 + 15, 1);
  EXPECT_EQ(standard_intervals(25), expected);
  EXPECT_THAT(standard_intervals(1), ElementsAre(1));
  EXPECT_THAT(standard_intervals(0), ElementsAre());
}

using Value = RecomputeProblem::Value;

/// A branching forward pass, and a backward pass that mirrors it.
RecomputeProblem random_problem(std::mt19937& random, int count) {
  const auto pick = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  RecomputeProblem problem;
  problem.steps.push_back({.outputs = {problem.bytes.add(pick(1, 50))}});
  for (int k = 1; k <= count; ++k) {
    std::vector inputs = {Value(k - 1)};
    if (k > 1 && pick(0, 2) == 0) inputs.emplace_back(pick(std::max(0, k - 5), k - 2));
    problem.steps.push_back(
        {pick(1, 1000), pick(0, 20), inputs, {problem.bytes.add(pick(1, 100))}, true});
  }
  for (int k = count; k >= 1; --k) {
    std::vector<Value> inputs = pick(0, 3) == 0 ? std::vector{Value(k)} : problem.steps[k].inputs;
    inputs.emplace_back(problem.bytes.size() - 1);
    problem.steps.push_back(
        {0, pick(0, 20), inputs, {problem.bytes.add(pick(1, 40))}, false, true});
  }
  return problem;
}

TEST(Chooser, CountsLiveBytesAndAddedCycles) {
  // Values 0 and 1 are made in turn, and then read in the opposite order.
  RecomputeProblem problem{.bytes = {100, 10, 1}};
  problem.steps = {{7, 0, {}, {Value(0)}, true},
                   {9, 0, {}, {Value(1)}, true},
                   {0, 50, {Value(1)}, {Value(2)}, false, true},
                   {0, 0, {Value(0), Value(2)}, {}, false, true}};
  EXPECT_EQ(outcome_of(problem, Repeats(4)).peak, 161);
  const RecomputeOutcome outcome = outcome_of(problem, {true, false, false, false});
  EXPECT_EQ(outcome.peak, 101);
  EXPECT_EQ(outcome.added, 7);
  EXPECT_EQ(choose_repeats(problem, 161), Repeats(4));
}

/// Writes out every run with values of its own, and adds up at each what is yet to be read.
RecomputeOutcome slow_outcome(const RecomputeProblem& problem, const Repeats& repeats) {
  struct Run {
    size_t step;
    size_t last_read;
  };
  // Step k makes value k.
  std::vector<Run> runs;
  std::vector<size_t> original(repeats.size()), latest(repeats.size());
  std::vector<int> needed(repeats.size(), -1);
  RecomputeOutcome outcome;
  const auto run = [&](size_t step, bool late) {
    for (const Value input : problem.steps[step].inputs)
      runs[(late && repeats[input.value] != 0 ? latest : original)[input.value]].last_read =
          runs.size();
    runs.push_back({step, runs.size()});
    return runs.size() - 1;
  };
  for (int now = 0; now < std::ssize(repeats); ++now) {
    std::set<size_t> segment;
    const std::function<void(size_t)> demand = [&](size_t step) {
      for (const Value input : problem.steps[step].inputs) {
        const int32_t k = input.value;
        if (repeats[k] == 0) continue;
        const int before = std::exchange(needed[k], now);
        if (before >= 0 && (repeats[k] == kOnce || now - before <= kLongestWait)) continue;
        segment.insert(k);
        demand(k);
      }
    };
    if (problem.steps[now].late) demand(now);
    for (const size_t step : segment) {
      latest[step] = run(step, true);
      outcome.added += problem.steps[step].cycles;
      ++outcome.runs;
    }
    original[now] = run(now, problem.steps[now].late);
  }
  for (size_t moment = 0; moment < runs.size(); ++moment) {
    Bytes live = problem.steps[runs[moment].step].temporary;
    for (size_t k = 0; k <= moment; ++k)
      live += runs[k].last_read >= moment ? problem.bytes[Value(runs[k].step)] : 0;
    outcome.peak = std::max(outcome.peak, live);
  }
  return outcome;
}

TEST(Chooser, CountsAsAScheduleThatIsWrittenOut) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const RecomputeProblem problem = random_problem(random, 40);
    Repeats repeats;
    for (const auto& step : problem.steps)
      repeats.push_back(step.repeatable ? std::min<int>(random() % 8, kAsNeeded) : 0);
    const RecomputeOutcome fast = outcome_of(problem, repeats),
                           slow = slow_outcome(problem, repeats);
    EXPECT_EQ(std::tie(fast.peak, fast.added, fast.runs),
              std::tie(slow.peak, slow.added, slow.runs))
        << trial;
  }
}

TEST(Chooser, RepeatsMoreThanOnceOnlyIfTheBudgetNeedsIt) {
  std::mt19937 random(1);
  const RecomputeProblem problem = random_problem(random, 200);
  const Bytes once = outcome_of(problem, leanest_repeats(problem, kOnce)).peak;
  const Bytes often = outcome_of(problem, leanest_repeats(problem, kAsNeeded)).peak;
  ASSERT_LT(often, once * 9 / 10);
  EXPECT_LE(outcome_of(problem, choose_repeats(problem, once * 9 / 10)).peak, once * 9 / 10);
  EXPECT_EQ(std::ranges::count(choose_repeats(problem, 2 * once), kAsNeeded), 0);
}

TEST(Chooser, RepeatsOnlyOnceInAChainThatIsTooLongToSearchFurther) {
  std::mt19937 random(1);
  const RecomputeProblem problem = random_problem(random, 1200);
  EXPECT_EQ(std::ranges::count(choose_repeats(problem, 1), kAsNeeded), 0);
}

TEST(Chooser, IsWithinTwoPercentOfExhaustiveSearch) {
  std::mt19937 random(1);
  constexpr int kOps = 12;
  for (int trial = 0; trial < 40; ++trial) {
    const RecomputeProblem problem = random_problem(random, kOps);
    std::vector<RecomputeOutcome> outcomes;
    for (int subset = 0; subset < 1 << kOps; ++subset) {
      Repeats repeats(problem.steps.size());
      for (int k = 0; k < kOps; ++k) repeats[k + 1] = (subset >> k & 1) != 0;
      outcomes.push_back(outcome_of(problem, repeats));
    }
    const Bytes least = std::ranges::min(outcomes, {}, &RecomputeOutcome::peak).peak;
    EXPECT_EQ(outcome_of(problem, leanest_repeats(problem, kOnce)).peak, least) << trial;
    for (int quarter = 0; quarter < 4; ++quarter) {
      const Bytes budget = least + (outcomes[0].peak - least) * quarter / 4;
      Cycles best = INT64_MAX;
      for (const auto& [peak, added, runs] : outcomes)
        best = peak <= budget ? std::min(best, added) : best;
      const RecomputeOutcome found = outcome_of(problem, choose_repeats(problem, budget));
      EXPECT_LE(found.peak, budget) << trial;
      EXPECT_LE(found.added, best + best / 50) << trial;
    }
  }
}

TEST(Chooser, FitsAThousandLayersIntoAQuarterOfTheirMemory) {
  std::mt19937 random(1);
  const RecomputeProblem problem = random_problem(random, 1000);
  const Bytes budget = outcome_of(problem, Repeats(problem.steps.size())).peak / 4;
  EXPECT_LE(outcome_of(problem, choose_repeats(problem, budget)).peak, budget);
}

}  // namespace
}  // namespace quiltsim
