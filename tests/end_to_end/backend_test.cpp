#include "compiler/driver/compile_training.h"
#include "end_to_end/running.h"
#include "support/networks.h"
#include "support/scratch.h"

namespace quiltsim {
namespace {

struct Backend : testing::Test, Network {
  Program checked(const CompileOptions& options = {}) {
    Program program = compile(graph, machine, options);
    require_fit(program, options);
    expect_reference(graph, program, Feeds(graph.steps, feed));
    return program;
  }

  void two_layers() {
    const TensorId hidden = relu("relu", linear("first", input("x", {32, 64}), 64));
    builder.output("y", linear("second", hidden, 32));
  }

  /// On one tile of a Bow chip.
  double compute_cycles(const CompileOptions& options = {}) {
    const Machine bow = load_machine("bow", {"tiles=1"});
    return static_cast<double>(
        simulate(compile(graph, bow, options), bow, {}).timing.tiles[0][0].compute);
  }

  Machine machine = machine_with({});
};

TEST_F(Backend, AProductTakesTheCyclesMeasuredOnABowTile) {
  type = DType::F16;
  for (const int64_t rows : {16, 100, 512, 2048}) {
    graph = {};
    builder.output("y", builder.matmul(input("x", {rows, 16}), weight("w", {16, 16})));
    const auto measured = static_cast<double>(4 * rows + 332);
    EXPECT_NEAR(compute_cycles({.partials = DType::F16}), measured, 0.03 * measured) << rows;
  }
}

TEST_F(Backend, OperandsLieInBanksThatNeverConflict) {
  two_layers();
  const Program program = checked();
  const SimulateOptions stepped{.fidelity = Fidelity::Cycle, .bank_conflicts = true};
  EXPECT_EQ(simulate(program, machine, stepped).timing.cycles,
            simulate(program, machine, {}).timing.cycles);
}

TEST_F(Backend, ALongChainOfSmallOpsSpreadsItsDescriptors) {
  // On one tile, the descriptors of 40 products and 40 softmaxes would not fit.
  machine = machine_with({"tiles=1472", "tile.sram_bytes=64KiB", "tile.descriptor_bytes=1KiB"});
  TensorId x = input("x", {8, 32});
  for (int link = 0; link < 40; ++link) {
    x = builder.softmax({AxisSet::of(1)}, builder.matmul(x, weight("w", {32, 32})));
  }
  builder.output("y", x);
  EXPECT_LT(checked().chips[0].memory.code_bytes[0], 40 << 10);
}

TEST_F(Backend, AnAddTakesTheCyclesMeasuredOnABowTile) {
  // The measurements, less the 45 cycles of their counter.
  for (const auto& [size, measured] : {std::pair(10, 285.0), {1024, 1815.0}}) {
    graph = {};
    builder.output("y", builder.map(Fn::Add, {input("a", {size}), input("b", {size})}));
    EXPECT_NEAR(compute_cycles(), measured, 0.03 * measured) << size;
  }
}

TEST_F(Backend, ACopyPaysForItsCallAndMovesEightBytesACycle) {
  builder.output("y", builder.concat({input("a", {1024}), input("b", {1024})}, 0));
  EXPECT_NEAR(compute_cycles(), 288 + 1024, 0.03 * (288 + 1024));
}

TEST_F(Backend, TheMemoryCheckCatchesADroppedMessage) {
  two_layers();
  const Program whole = checked();
  ASSERT_FALSE(whole.transfers.empty());
  for (TransferId id(0); whole.transfers.contains(id); ++id.value) {
    Program damaged = whole;
    damaged.transfers[id].messages.pop_back();
    EXPECT_THROW(simulate(damaged, machine, {.check_memory = true}), InvalidProgram);
  }
}

TEST_F(Backend, AViewOutlivesItsSourcesLastDirectUse) {
  const TensorId source = linear("first", input("x", {32, 32}), 32);
  const TensorId view = builder.transpose(source, {1, 0});
  const TensorId later = linear("second", relu("relu", source), 32);
  builder.output("y", builder.map(Fn::Add, {later, view}));
  checked();
}

TEST_F(Backend, AnInputMayBeMultipliedByItself) {
  const TensorId x = input("x", {8, 32});
  builder.output("y", builder.matmul(x, builder.transpose(x, {1, 0})));
  checked();
}

TEST_F(Backend, WorkingInPlaceSavesMemoryAndKeepsTheValues) {
  machine.tiles = 1;
  builder.output("y", relu("relu", input("x", {64, 64})));
  const Program on = checked(), off = checked({.inplace = false});
  EXPECT_EQ(off.chips[0].memory.peak() - on.chips[0].memory.peak(), 64 * 64 * 4);
  EXPECT_EQ(run_checked(on, {feed}).values.stored, run_checked(off, {feed}).values.stored);
}

TEST_F(Backend, AGathersGradientAddsRepeatedIndicesAcrossTiles) {
  constexpr int64_t kLookups = 4096;
  feed["ids"] = Tensor::of_integers(DType::I32, {kLookups}, Shape(kLookups, 1));
  feed["y.grad"] = Tensor::of_reals(type, {kLookups, 2}, std::vector<double>(2 * kLookups, 1));
  builder.output("y", builder.gather(weight("table", {2, 2}),
                                     builder.input("ids", DType::I32, {kLookups}), 0));
  graph = grow_training(graph, {.loss = LossKind::External, .gradients = true}).graph;
  const Program program = checked();
  const auto is_shared_scatter = [](const ComputePattern& pattern) {
    return pattern.kernel.family == "scatter" &&
           pattern.vertices[0].extents.back() * pattern.vertices[0].extents[0] < kLookups;
  };
  EXPECT_TRUE(std::ranges::any_of(program.compute_patterns, is_shared_scatter));
  EXPECT_EQ(Reference(graph).step(feed).at("table.grad").reals(),
            (std::vector<double>{0, 0, kLookups, kLookups}));
}

TEST_F(Backend, ADepthwiseConvolutionIsCutAcrossItsGroups) {
  constexpr int64_t kGroups = 10'240;
  machine.tiles = 1472;
  type = DType::F16;
  const Access image{{Index::of(0), Index::of(1) + Index::of(2) + -1}};
  const Access taps{{Index::of(0), Index::of(2)}};
  builder.begin("conv", "Conv");
  builder.output("y",
                 builder.compute({{kGroups, 4, 3}, AxisSet::of(2), {image, taps}, op::Product{}},
                                 {input("x", {kGroups, 4}), weight("w", {kGroups, 3})})[0]);
  const Program program = checked();
  EXPECT_LE(std::ranges::find(program.rows, "conv", &Row::name)->plans[0].chosen.chunks[0], 64);
}

TEST_F(Backend, AWidePoolIsStagedInSlabs) {
  machine = machine_with({"tiles=1", "tile.sram_bytes=128 KiB"});
  const Access window{{Index::of(0) * 3 + Index::of(1) * 2}};
  builder.output("exact",
                 builder.compute({100, 1000}, AxisSet::of(1), {window}, {input("x", {2300})},
                                 [](const auto& v) { return call(Fn::ReduceMax, v[0]); }));
  const Program program = checked();
  const auto estimate = static_cast<double>(program.estimated_cycles);
  EXPECT_NEAR(static_cast<double>(simulate(program, machine, {}).timing.cycles), estimate,
              0.03 * estimate);
}

TEST_F(Backend, AnAssignmentWaitsForALaterStageThatReadsItsVariable) {
  machine.chips = 2;
  const TensorId x = input("x", {8, 8}), previous = weight("previous", {8, 8});
  const TensorId hidden = linear("first", x, 8);
  builder.begin("second", "MatMul");
  builder.output("y", builder.matmul(hidden, previous));
  builder.begin("keep", "Assign");
  builder.assign(previous, x);
  graph.steps = 2;
  checked({.scale = {.stages = 2}});
}

TEST_F(Backend, AVariableMayBeSetToAPermutationOfItself) {
  machine.tiles = 6;
  type = DType::F16;
  const TensorId variable = weight("v", {3, 3, 7, 9});
  const TensorId moved = builder.reshape(builder.transpose(variable, {1, 2, 3, 0}), {3, 3, 7, 9});
  builder.output("y", relu("relu", input("x", {4})));
  builder.assign(variable, builder.map({moved}, [](const auto& v) { return v[0]; }));
  graph.steps = 2;
  checked();
}

TEST_F(Backend, AFixedProgramIsNeverSlowerWithMoreBandwidth) {
  classifier(3, 48, 64);
  for (const std::string topology : {"all-to-all", "mesh", "torus"}) {
    machine = machine_with({"exchange.topology=" + topology});
    const Program program = compile(graph, machine, {.scale = {.phases = 2}});
    for (const auto& [key, unit] : {std::pair("exchange.bytes_per_cycle", 1.0),
                                    {"tile.matrix.weight_bytes_per_cycle", 1.0},
                                    {"host.bytes_per_second", 1e9},
                                    {"remote.bytes_per_second", 1e9}}) {
      std::vector<Cycles> cycles;
      for (const double rate : {1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 64}) {
        const Machine faster = with_overrides(machine, {fmt::format("{}={}", key, rate * unit)});
        cycles.push_back(simulate(program, faster, {}).timing.cycles);
      }
      EXPECT_TRUE(std::ranges::is_sorted(cycles, std::greater{})) << key << " on " << topology;
      EXPECT_LT(cycles.back(), cycles.front()) << key << " on " << topology;
    }
  }
}

TEST_F(Backend, RecomputedWorkIsNotUseful) {
  classifier(4);
  const auto flops = [&](RecomputeMode mode) {
    double total = 0;
    for (const Row& row : compile_training(grow_training(graph, {}), machine, {}, {mode}).rows)
      total += row.flops;
    return total;
  };
  EXPECT_EQ(flops(RecomputeMode::All), flops(RecomputeMode::None));
  EXPECT_EQ(flops(RecomputeMode::Standard), flops(RecomputeMode::None));
}

struct Plans : Backend {
  Plans() { two_layers(); }

  Pins read(const std::string& text) { return read_plans(scratch.write("plans.yaml", text)); }
  Program following(const Pins& pins) {
    Program program = checked({.pins = pins});
    require_followed(pins, program);
    return program;
  }
  /// The saved plans, with other splits for the first product.
  Pins with_splits(const Shape& splits, const Shape& chunks = {}) {
    const PinnedStep step{"first"};
    return {{step, {read(plans_to_yaml(checked())).at(step).form, splits, chunks}}};
  }

  Scratch scratch;
};

TEST_F(Plans, ThatWereSavedCompileAgain) {
  const std::string saved = plans_to_yaml(checked());
  EXPECT_EQ(plans_to_yaml(following(read(saved))), saved);
}

TEST_F(Plans, ThatWereEditedAreFollowed) {
  const Program program = following(with_splits({3, 2, 2}));
  EXPECT_EQ(std::ranges::find(program.rows, "first", &Row::name)->plans[0].chosen.chunks,
            (Shape{11, 32, 32}));
}

TEST_F(Plans, ThatCannotBeFollowedAreRefused) {
  const auto refuses = [&](const Pins& pins, const std::string& cause) {
    EXPECT_THAT([&] { following(pins); }, RefusesWith(cause));
  };
  refuses(with_splits({2, 1, 1}, {8, 64, 64}), "do not cover the 32 points");
  refuses(with_splits({32, 1, 1}), "needs 32 tiles");
  refuses(with_splits({2, 2}), "needs 3 numbers");
  refuses({{{"third"}, {"vector", {1}}}}, "does not have");
  refuses({{{"first"}, {"magic", {1, 1, 1}}}}, "not one of its forms");
}

}  // namespace
}  // namespace quiltsim
