#include "compiler/pooling/pooling.h"

#include <gmock/gmock.h>

#include <cmath>

#include "compiler/driver/compile.h"
#include "compiler/pooling/baseline_pools.h"
#include "compiler/training/training.h"
#include "simulator/simulate.h"
#include "support/networks.h"
#include "target/machine_file.h"

namespace quiltsim::pooling {
namespace {

using testing::ElementsAre;

constexpr Dimension kWindowed = {16, 8, 2, 2};
constexpr Dimension kIndependent = {6, 6};

Machine with_tiles(int64_t tiles) { return load_machine("mk2", {fmt::format("tiles={}", tiles)}); }

Problem half(int64_t batch, int64_t channels, std::vector<Dimension> dimensions,
             int64_t group = 1) {
  return {Kind::Max, Pass::Forward, DType::F16, batch, channels, std::move(dimensions), group};
}

TEST(Folding, AGrainIsEightBytes) {
  EXPECT_EQ(grain_of(DType::F16), 4);
  EXPECT_EQ(grain_of(DType::F32), 2);
  EXPECT_THAT(fold_factors(half(8, 5, {kIndependent})), ElementsAre(1, 1));
}

TEST(Folding, TakesOnlyIndependentDimensions) {
  EXPECT_THAT(fold_factors(half(8, 3, {kWindowed, {8, 4, 1, 2}, {8, 8, 1, 1, 2}})),
              ElementsAre(4, 1, 1, 1));
  EXPECT_THAT(fold_factors(half(3, 1, {kWindowed})), ElementsAre(1, 1));
}

TEST(Folding, PrefersGroupedDimensionsAndThenTheInnermost) {
  const Problem problem = half(4, 1, {kIndependent, kIndependent});
  EXPECT_THAT(fold_factors(problem), ElementsAre(1, 2, 2));
  EXPECT_THAT(fold_factors(problem, {0}), ElementsAre(4, 1, 1));
  EXPECT_EQ(folded(problem, {1, 2, 2}), half(4, 4, {{3, 3}, {3, 3}}));
}

class PoolPlanner : public testing::Test {
 protected:
  Machine machine_ = with_tiles(24);
  Planner planner_{machine_};
};

TEST_F(PoolPlanner, CostsTheVertexTheHaloAndAChangeOfGrouping) {
  // Each worker has one row of 8 outputs; a piece reads 6 x 17 positions of 8 bytes.
  const double vertex = 125 + 13 + 6 * (35 + 15 + 3 * (23 + 3 * 8 + 4));
  const Shape chunks = {1, 6, 8};
  EXPECT_EQ(planner_.cost(half(6, 4, {{33, 16, 3, 2}}, 4), 4, chunks), vertex + 816 / 4);
  EXPECT_EQ(planner_.cost(half(6, 4, {{33, 16, 3, 2}}, 8), 4, chunks), vertex + 816 / 4 + 816 / 4);
}

TEST_F(PoolPlanner, MaxGradientsHaveExtraOperands) {
  const auto bytes = [&](Kind kind, Pass pass) {
    const Problem problem = {kind, pass, DType::F16, 1, 4, {kWindowed}, 4};
    const Shape chunks = {1, 1, 8};
    return 4 * (planner_.cost(problem, 4, chunks) - planner_.vertex_cycles(problem, 4, chunks));
  };
  EXPECT_EQ(bytes(Kind::Average, Pass::Backward), 128);
  EXPECT_EQ(bytes(Kind::Max, Pass::Scale), 128 + 64);
  EXPECT_EQ(bytes(Kind::Max, Pass::Backward), 2 * 128 + 64);
}

TEST_F(PoolPlanner, TheSmallerPieceOfAnUnevenSplitCanBeTheSlowest) {
  const Problem problem = half(11, 4, {kWindowed}, 4);
  const double smaller = planner_.vertex_cycles(problem, 4, Shape{1, 5, 8});
  EXPECT_GT(smaller, planner_.vertex_cycles(problem, 4, Shape{1, 6, 8}));
  EXPECT_EQ(planner_.cost(problem, 4, Shape{1, 6, 8}), smaller + 6 * 128 / 4);
}

TEST_F(PoolPlanner, FindsWhatExhaustiveSearchFinds) {
  std::mt19937 random(1);
  const auto upto = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  // The chunks of even splits.
  const auto chunks = [](int64_t extent) {
    std::set<int64_t> sizes;
    for (int64_t count = 1; count <= extent; ++count) sizes.insert(ceil_div(extent, count));
    return sizes;
  };
  for (int trial = 0; trial < 200; ++trial) {
    Problem problem = half(upto(6), upto(80), {{99, upto(30), upto(3), upto(3)}}, upto(48));
    problem.pass = static_cast<Pass>(upto(3) - 1);
    const int64_t outputs = problem.dimensions[0].output;
    double best = INFINITY;
    for (int64_t group = 4; group <= 32 && group - 4 < problem.input_group; group += 4) {
      const int64_t groups = ceil_div(problem.channels, group);
      for (const int64_t a : chunks(groups)) {
        for (const int64_t b : chunks(problem.batch)) {
          for (const int64_t c : chunks(outputs)) {
            if (ceil_div(groups, a) * ceil_div(problem.batch, b) * ceil_div(outputs, c) > 24)
              continue;
            best = std::min(best, planner_.cost(problem, group, Shape{a, b, c}));
          }
        }
      }
    }
    ASSERT_EQ(planner_.cheapest(problem, 1)->cycles, best) << trial;
  }
}

TEST_F(PoolPlanner, PrunesAndRemembersEstimates) {
  const Problem problem = half(64, 4, {{512, 256, 2, 2}}, 4);
  planner_.cheapest(problem, 1);
  const size_t estimates = planner_.estimates();
  // There are 84 ways to split two dimensions over at most 24 tiles.
  EXPECT_LT(estimates, 84);
  planner_.cheapest(problem, 1);
  EXPECT_EQ(planner_.estimates(), estimates);
}

TEST_F(PoolPlanner, TakesThePreferredGroupingIfItCostsLessThanFourThirds) {
  std::set<bool> outcomes;
  for (const int64_t batch : {1, 24, 600}) {
    for (const int64_t channels : {16, 20, 64}) {
      const Problem problem = half(batch, channels, {kWindowed}, 4);
      const bool worth =
          3 * planner_.cheapest(problem, 16)->cycles < 4 * planner_.cheapest(problem, 1)->cycles;
      EXPECT_EQ(planner_.plan(problem).group, worth ? 16 : 4);
      outcomes.insert(worth);
    }
  }
  EXPECT_EQ(outcomes.size(), 2);
  EXPECT_EQ(planner_.plan(half(24, 12, {kWindowed}, 4)).group, 4);
}

TEST_F(PoolPlanner, Fp32PrefersEightChannelsForMaxAndFourForOthers) {
  EXPECT_EQ(planner_.plan({Kind::Max, Pass::Forward, DType::F32, 24, 64, {kWindowed}, 2}).group, 8);
  EXPECT_EQ(planner_.plan({Kind::Sum, Pass::Forward, DType::F32, 24, 64, {kWindowed}, 2}).group, 4);
}

TEST(PoolPlan, PrintsReadably) {
  EXPECT_EQ(to_string(half(2, 64, {kWindowed, kWindowed}), {16, {1, 2, 3, 4}, 99}),
            "16 channels a group; splits: 4 of groups, 1 of batch, 3 x 2 of outputs; 99 cycles");
}

/// Pools the third dimension with windows of 3 at a stride of 2. The fourth is independent.
void add_pool(Network& network, const Shape& shape, Fn reduction) {
  const TensorId x = network.input("x", shape);
  const Shape result = {shape[0], shape[1], (shape[2] - 1) / 2, shape[3]};
  Access read = Access::identity(4);
  read.dims[2] = Index::of(2) * 2 + Index::of(4);
  Builder& builder = network.builder;
  builder.begin("pool", reduction == Fn::ReduceMax ? "MaxPool" : "AveragePool");
  builder.mark(reduction == Fn::ReduceMax ? Idiom::MaxPool : Idiom::AveragePool);
  const TensorId y =
      builder.compute({result[0], result[1], result[2], result[3], 3}, AxisSet::of(4), {read}, {x},
                      [&](const auto& v) { return call(reduction, v[0]).to(network.type); });
  builder.output("y", builder.reshape(y, result));
  network.feed[gradient_name("y")] = random_tensor(network.random, network.type, result);
}

void expect_right_values(const Program& program, const Graph& graph, const NamedTensors& feed) {
  StreamTensors inputs;
  for (StreamId id(0); program.streams.contains(id); ++id.value) {
    if (program.streams[id].direction == Direction::Load)
      inputs[id] = {feed.at(program.streams[id].name)};
  }
  const NamedTensors wanted = Reference(graph).step(feed);
  const auto stored =
      simulate(program, program.machine, {.values = true, .check_memory = true}, inputs)
          .values.stored;
  ASSERT_EQ(stored.size(), wanted.size());
  for (const auto& [id, tensors] : stored) {
    EXPECT_THAT(
        tensors[0].reals(),
        testing::Pointwise(testing::DoubleNear(4e-3), wanted.at(program.streams[id].name).reals()));
  }
}

TEST(BaselinePools, EveryPassRunsItsPlanAndGivesTheRightValues) {
  const Machine machine = with_tiles(12);
  for (const Shape& shape : {Shape{2, 1, 9, 6}, {4, 3, 7, 5}, {1, 1, 9, 3}, {3, 40, 11, 2}}) {
    for (const int variant : {0, 1, 2, 3}) {
      SCOPED_TRACE(fmt::format("{} {}", quiltsim::to_string(shape), variant));
      Network network(variant == 3 ? DType::F32 : DType::F16);
      add_pool(network, shape, variant == 0 ? Fn::ReduceSum : Fn::ReduceMax);
      Graph graph = grow_training(network.graph,
                                  {.loss = LossKind::External,
                                   .input_gradients = true,
                                   .pool_ties = variant == 2 ? PoolTies::Share : PoolTies::First})
                        .graph;
      const Program program = compile(graph, machine, {.baseline_pools = true});
      expect_right_values(program, graph, network.feed);

      int64_t passes = 0;
      std::string plans;
      for (const Row& row : program.rows) {
        plans += row.plan + '\n';
        for (const PlanRecord& plan : row.plans) {
          // A pinned step has no runners-up in other forms.
          const auto same_form = [&](const PlanChoice& other) {
            return other.form == plan.chosen.form;
          };
          const bool slides = plan.extents.size() >= 4 && plan.extents != shape;
          if (slides && std::ranges::all_of(plan.runners_up, same_form)) ++passes;
        }
      }
      EXPECT_GE(passes, 2) << plans;
      EXPECT_THAT(std::ranges::find(program.rows, "pool", &Row::name)->plans[0].chosen.form,
                  testing::StartsWith("vector, lanes i1"));
    }
  }
}

TEST(BaselinePools, FoldTheDimensionThatTheInputsLayoutGroups) {
  Network network(DType::F16);
  add_pool(network, {8, 1, 9, 8}, Fn::ReduceMax);
  const PinSource pins = baseline_pool_pins(network.graph, with_tiles(12));
  const Op& pool =
      *std::ranges::find_if(network.graph.ops, [](const Op& op) { return op.as<op::Compute>(); });
  for (const int lane : {0, 3}) {
    const Placement source{{.shape = {8, 1, 9, 8}, .lane = lane, .group = 8}};
    EXPECT_EQ(pins(pool, std::array{&source})->form,
              fmt::format("vector, lanes i1, folds 4 of i{} into i1", lane));
  }
}

TEST(GraphPlanner, FoldsFewChannelsAndKeepsTheValues) {
  Network network(DType::F16);
  add_pool(network, {4, 3, 7, 4}, Fn::ReduceMax);
  const Pins pins = {
      {{"pool"},
       {"vector, lanes i1, folds 2 of i0 into i1, folds 2 of i3 into i1", {2, 1, 3, 1, 1}}}};
  const Program program = compile(network.graph, with_tiles(12), {.pins = pins});
  require_followed(pins, program);
  expect_right_values(program, network.graph, network.feed);
  const Op& pool =
      *std::ranges::find_if(network.graph.ops, [](const Op& op) { return op.as<op::Compute>(); });
  EXPECT_THAT(foldings_of(problem_of(network.graph, pool), 1, with_tiles(12)),
              testing::ElementsAre(Folding{1, {{0, 4}}}, Folding{1, {{3, 4}}}));
}

}  // namespace
}  // namespace quiltsim::pooling
