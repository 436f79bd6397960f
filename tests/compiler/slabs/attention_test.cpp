#include <cmath>

#include "compiler/passes/narrow_types.h"
#include "compiler/passes/passes.h"
#include "compiler/slabs/value_bounds.h"
#include "in_slabs.h"

namespace quiltsim {
namespace {

/// Two heads of queries share one of keys.
TensorId attend(Network& network, TensorId queries, int64_t keys, bool causal,
                const std::string& name = "attention") {
  Builder& builder = network.builder;
  const int64_t rows = builder.shape(queries)[1], depth = builder.shape(queries)[2];
  const TensorId key = network.weight(name + ".k", {1, depth, keys});
  const TensorId value = network.weight(name + ".v", {1, keys, depth});
  builder.begin(name, "Attention");
  TensorId scores = builder.matmul(queries, key);
  op::Softmax softmax{.axes = AxisSet::of(2)};
  if (causal) {
    softmax.diagonal = keys - rows;
    scores = builder.map(
        {scores, builder.iota(DType::I32, rows, 1, 3), builder.iota(DType::I32, keys, 2, 3)},
        [&](const auto& v) {
          return select(v[2] <= v[1] + static_cast<double>(keys - rows), v[0],
                        v[0].constant(-INFINITY));
        });
  }
  return builder.matmul(builder.softmax(softmax, scores), value);
}

/// How a model spells a mask that lets query i see the keys from i + `band.low` to i + `band.high`.
struct Masking {
  Interval band;
  bool stored = false;  ///< As a table, and not by comparing positions.
  double hidden = -INFINITY;
  bool tests_nan = false;
  bool external = false;
};

TensorId mask_of(Builder& builder, int64_t rows, int64_t keys, const Masking& masking) {
  const Interval band = masking.band;
  if (!masking.stored) {
    return builder.map({builder.iota(DType::I32, rows, 0, 2), builder.iota(DType::I32, keys, 1, 2)},
                       [&](const auto& v) {
                         return call(Fn::And, v[1] <= v[0] + static_cast<double>(band.high),
                                     v[0] + static_cast<double>(band.low) <= v[1]);
                       });
  }
  Shape seen;
  for (int64_t k = 0; k < rows * keys; ++k) {
    const int64_t ahead = k % keys - k / keys;
    seen.push_back(band.low <= ahead && ahead <= band.high ? 1 : 0);
  }
  const Tensor table = Tensor::of_integers(DType::Bool, {rows, keys}, seen);
  return builder.stored({"mask", [=] { return table; }, {}, masking.external}, DType::Bool,
                        table.shape);
}

/// Softmax(q k + mask) v, as exporters write it.
void spell_out(Network& network, int64_t rows, int64_t keys, int64_t depth,
               const Masking& masking) {
  Builder& builder = network.builder;
  const TensorId queries = network.input("q", {2, rows, depth});
  const TensorId key = network.input("k", {2, depth, keys});
  const TensorId value = network.input("v", {2, keys, depth});
  const TensorId zero = builder.scalar(network.type, 0);
  builder.begin("mask", "Where");
  const TensorId bias = builder.map(Fn::Select, {mask_of(builder, rows, keys, masking), zero,
                                                 builder.scalar(network.type, masking.hidden)});
  builder.begin("scores", "MatMul");
  TensorId weights = builder.softmax({.axes = AxisSet::of(2)},
                                     builder.map(Fn::Add, {builder.matmul(queries, key), bias}));
  if (masking.tests_nan)
    weights = builder.map(Fn::Select, {builder.map(Fn::IsNan, {weights}), zero, weights});
  builder.begin("mix", "MatMul");
  builder.output("y", builder.matmul(weights, value));
}

/// The share of all scores that are computed, in a run that must give the right values.
double computed_share(int64_t rows, int64_t keys, const Masking& masking) {
  Network network;
  spell_out(network, rows, keys, 2, masking);
  const Program program = compile(network.graph, tiny_machine(), {});
  expect_in_slabs(network, program);
  return flops_of(program) / static_cast<double>(16 * rows * keys);
}

TEST(TiledAttention, HasTheValuesOfTheWholeAndSkipsHiddenBlocks) {
  for (const auto& [queries, keys] : {std::pair(128, 128), {75, 173}, {7, 700}}) {
    std::array<double, 2> flops{};
    for (const bool causal : {false, true}) {
      SCOPED_TRACE(fmt::format("{} x {}, causal {}", queries, keys, causal));
      Network network;
      network.builder.output("y",
                             attend(network, network.input("q", {2, queries, 2}), keys, causal));
      const Program program = compile(network.graph, tiny_machine(), {});
      expect_in_slabs(network, program);
      flops[causal ? 1 : 0] = flops_of(program);
    }
    EXPECT_NEAR(flops[0], 16.0 * queries * keys, 1e-3);
    EXPECT_LE(flops[1], flops[0] * (queries == keys ? 0.7 : 1));
  }
}

TEST(TiledAttention, TrainsByComputingItsScoresAgain) {
  Network network;
  network.builder.output("y", attend(network, network.weight("q", {2, 96, 2}), 96, true));
  expect_same_step(network, {});
}

TEST(TiledAttention, ReadsAPipelinesStashesInItsLoops) {
  Network network;
  const TensorId first = attend(network, network.input("x", {2, 96, 2}), 96, true, "first");
  network.builder.output("y", attend(network, first, 96, true));
  expect_same_step(network, {.scale = {.stages = 2, .micro_batches = 3}});
}

// Blocks have 32 queries and 32 keys.
TEST(TiledAttention, SkipsWhatASpeltOutMaskHides) {
  for (const bool stored : {false, true}) {
    for (const double hidden : {-HUGE_VAL, -10000.0}) {
      SCOPED_TRACE(fmt::format("stored {}, hidden by {}", stored, hidden));
      EXPECT_NEAR(computed_share(128, 128, {{-128, 0}, stored, hidden}), 10.0 / 16, 1e-9);
      EXPECT_NEAR(computed_share(128, 128, {{-32, 0}, stored, hidden}), 7.0 / 16, 1e-9);
      EXPECT_NEAR(computed_share(128, 128, {{-33, 0}, stored, hidden}), 9.0 / 16, 1e-9);
    }
  }
  EXPECT_NEAR(computed_share(256, 256, {{-8, 8}}), 22.0 / 64, 1e-9);
  EXPECT_LT(computed_share(3, 900, {{800, 897}}), 0.5);
}

TEST(TiledAttention, SkipsNothingThatItCannotKnowToBeHidden) {
  EXPECT_NEAR(computed_share(128, 128, {.band = {-128, 0}, .stored = true, .external = true}), 1,
              1e-9);
  // Such a mask leaves some weight.
  EXPECT_NEAR(computed_share(128, 128, {.band = {-128, 0}, .hidden = -5}), 1, 1e-9);
}

TEST(TiledAttention, IsRightForAnyBandAndForRowsThatSeeNothing) {
  std::mt19937 random(1);
  const auto number = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int attempt = 0; attempt < 12; ++attempt) {
    const int64_t low = number(-90, 50);
    SCOPED_TRACE(attempt);
    computed_share(number(60, 130), number(60, 130),
                   {.band = {low, low + number(0, 60)}, .tests_nan = attempt % 2 == 0});
  }
}

TEST(TiledAttention, GivesEqualWeightsToARowThatAFiniteMaskHidesWhole) {
  computed_share(128, 128, {.band = {-128, -5}, .hidden = -1e30});
}

TEST(TiledAttention, TakesKeysValuesAndMasksThatExceedTheChipFromRemoteMemory) {
  for (const auto& [overlap, queues] : {std::pair(false, false), {true, false}, {false, true}}) {
    Network network;
    spell_out(network, 410, 410, 16, {.band = {-60, 0}, .stored = overlap});
    const Machine machine = machine_with({"tiles=6", "tile.sram_bytes=16KiB", "tile.kernel_bytes=0",
                                          fmt::format("exchange.overlaps={}", queues)});
    const Program program = compile(network.graph, machine, placed(Place::Remote, overlap));
    require_fit(program, {});
    queues ? expect_reference(network.graph, program, {network.feed})
           : expect_in_slabs(network, program);
    EXPECT_LT(flops_of(program), 0.3 * 8 * 410 * 410 * 16);
  }
}

TEST(TiledAttention, QuantisesItsBlocksUnderANarrowPrecision) {
  for (const DType type : {DType::E4M3, DType::I8}) {
    Network network(DType::F16);
    spell_out(network, 192, 192, 16, {{-192, 0}});
    const std::vector<double> exact = Reference(network.graph).step(network.feed).at("y").reals();
    narrow_products(network.graph, {.precision = type});
    const auto error = [&](const Program& program) {
      const std::vector<double> got =
          run_checked(program, {network.feed}).values.stored.begin()->second[0].reals();
      double sum = 0;
      for (size_t k = 0; k < got.size(); ++k) sum += std::pow(got[k] - exact[k], 2);
      return std::sqrt(sum);
    };
    const Program whole = compile(network.graph, machine_with({}), {});
    const Program tiled = compile(network.graph, tiny_machine(), {});
    EXPECT_LT(flops_of(tiled), 0.7 * flops_of(whole));
    EXPECT_NEAR(error(tiled), error(whole), 0.25 * error(whole));
  }
}

TEST(ValueBounds, HoldEveryElementOfRandomFormulas) {
  std::mt19937 random(1);
  constexpr int64_t kSide = 12;
  int settled = 0;
  for (int attempt = 0; attempt < 200; ++attempt) {
    Network network;
    Builder& builder = network.builder;
    const DType type = attempt % 2 == 0 ? DType::F32 : DType::I8;
    std::vector<TensorId> made = {builder.cast(builder.iota(DType::I32, kSide, 0, 2), type),
                                  builder.cast(builder.iota(DType::I32, kSide, 1, 2), type),
                                  builder.scalar(type, 11)};
    const auto any = [&] { return made[random() % made.size()]; };
    for (int step = 0; step < 6; ++step) {
      constexpr Fn kSums[] = {Fn::Add, Fn::Sub, Fn::Mul, Fn::Min, Fn::Max};
      constexpr Fn kTests[] = {Fn::Less, Fn::LessEqual, Fn::Equal};
      const auto test = [&] { return builder.map(kTests[random() % 3], {any(), any()}); };
      made.push_back(
          random() % 2 == 0
              ? builder.map(kSums[random() % 5], {any(), any()})
              : builder.map(Fn::Select, {builder.map(random() % 2 == 0 ? Fn::And : Fn::Or,
                                                     {test(), builder.map(Fn::Not, {test()})}),
                                         any(), any()}));
    }
    const TensorId result =
        builder.map(Fn::Add, {made.back(), builder.full(type, {kSide, kSide}, 0)});
    builder.output("y", result);
    const std::vector<double> values = Reference(network.graph).step({}).at("y").reals();
    bind_views(network.graph);
    const auto row = static_cast<int64_t>(random() % 9),
               column = static_cast<int64_t>(random() % 9);
    const Bounds bounds =
        ValueBounds(network.graph).of(result, {{row, row + 2}, {column, column + 2}});
    settled += bounds.low == bounds.high ? 1 : 0;
    for (int64_t k = 0; k < 9; ++k) {
      const double value = values[(row + k / 3) * kSide + column + k % 3];
      EXPECT_TRUE(bounds.low <= value && value <= bounds.high) << attempt;
    }
  }
  EXPECT_GT(settled, 10);
}

}  // namespace
}  // namespace quiltsim
