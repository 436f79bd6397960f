// What kernels cost, and that the program check refuses what would make them cheaper.

#include "compiler/graph/builder.h"
#include "end_to_end/running.h"
#include "support/scratch.h"
#include "target/program_file.h"
#include "vertices/vertices.h"

namespace quiltsim {
namespace {

using Body = std::function<TensorId(Builder&)>;

Graph graph_of(const Body& body) {
  Graph graph;
  Builder builder(graph);
  builder.begin("op", "Op");
  builder.output("y", body(builder));
  return graph;
}

Cycles compute_cycles(const Body& body, const CompileOptions& options = {}) {
  const Program program = compile(graph_of(body), machine_with({"tiles=1"}), options);
  return simulate(program, program.machine, {}).timing.tiles[0][0].compute;
}

double cycles_an_element(Fn fn, DType type) {
  const auto cycles = [&](int64_t size) {
    return compute_cycles([&](Builder& builder) {
      std::vector<TensorId> inputs = {builder.input("x", type, {size})};
      if (info(fn).arity == 2) inputs.push_back(builder.input("z", type, {size}));
      return builder.map(fn, inputs);
    });
  };
  return static_cast<double>(cycles(4800) - cycles(2400)) / 2400;
}

TEST(Costs, ElementWiseLoopsCostWhatTheVendorsDo) {
  EXPECT_EQ(cycles_an_element(Fn::Add, DType::I32), 4);  // Two loads, the add and a store.
  EXPECT_NEAR(cycles_an_element(Fn::Div, DType::I32), 277, 4);
  EXPECT_NEAR(cycles_an_element(Fn::TruncMod, DType::I32), 292, 4);
  EXPECT_NEAR(cycles_an_element(Fn::Pow, DType::F32), 312, 1);
  EXPECT_NEAR(cycles_an_element(Fn::Sin, DType::F32), 2300, 1);
  EXPECT_NEAR(cycles_an_element(Fn::Div, DType::F16), 5.25, 0.25);
  EXPECT_NEAR(cycles_an_element(Fn::Sqrt, DType::F16), 6.75, 0.25);
  EXPECT_EQ(cycles_an_element(Fn::Tanh, DType::F16), 1);
  EXPECT_EQ(cycles_an_element(Fn::Sigmoid, DType::F16), 1.5);
}

TEST(Costs, TheNarrowUnitTakesTwiceAsLongAtAStrideOfTwo) {
  const auto per_position = [](int64_t stride) {
    const auto cycles = [&](int64_t length) {
      const op::Compute depthwise{
          {length, 4, 3},
          AxisSet::of(2),
          {{{Index::of(0) * stride + Index::of(2), Index::of(1)}}, {{Index::of(2), Index::of(1)}}},
          op::Product{}};
      const Body body = [&](Builder& builder) {
        return builder.compute(depthwise, {builder.input("x", DType::F16, {length * stride + 2, 4}),
                                           builder.stored({}, DType::F16, {3, 4})})[0];
      };
      return compute_cycles(
          body, {.partials = DType::F16,
                 .pins = {{{"op"}, {"narrow, holds input 1, depth i2, lanes i1", {1, 1, 1}}}}});
    };
    return (cycles(1200) - cycles(600)) / 600;
  };
  EXPECT_EQ(per_position(1), 1 + 1);  // One more zeroes the sums.
  EXPECT_EQ(per_position(2), 2 + 1);
}

TEST(Costs, AnFp32ProductZeroesItsSumsInItsFirstPass) {
  const auto cycles = [](int64_t rows) {
    return compute_cycles([&](Builder& builder) {
      return builder.matmul(builder.input("x", DType::F32, {rows, 16}),
                            builder.stored({}, DType::F32, {16, 16}));
    });
  };
  EXPECT_EQ(cycles(1200) - cycles(600), 600 * (2 * 8 + 8));
}

TEST(Costs, ValuesBeyondTheRegistersGoToMemory) {
  const Body crowded = [](Builder& builder) {
    return builder.map({builder.input("x", DType::F32, {1200})}, [](const auto& v) {
      std::vector<Val> held;
      for (int k = 0; k < 20; ++k) held.push_back(v[0] + (k + 1));
      for (int k = 1; k < 20; ++k) held[0] = held[0] * held[k];
      return held[0];
    });
  };
  const Kernel kernel =
      compile(graph_of(crowded), machine_with({"tiles=1"}), {}).compute_patterns.front().kernel;
  const Operand operand = {.access = {.dims = {{}, Index::of(0)}}, .group = 8};
  const LoopBody body =
      describe_work(kernel, {{8}, {operand}, {operand}}, machine_with({})).phases[0].body;
  EXPECT_EQ(body.loads, 1 + 20 - 8);
  EXPECT_EQ(body.stores, 1 + 20 - 8);
}

class Trust : public testing::Test {
 protected:
  /// Adds a tensor to its transpose, so one of the two reads must be staged.
  Trust() {
    std::mt19937 random(1);
    feeds = {{{"x", random_tensor(random, DType::F32, {8, 8})}}};
    program = compile(graph, machine_with({"tiles=1"}),
                      {.pins = {{{"op"}, {"vector, lanes i1", {1, 1}}}}});
    for (Function& function : program.functions) {
      for (Step& each : function) {
        if (auto* compute = std::get_if<ComputeStep>(&each.action)) step = compute;
      }
    }
  }

  ComputePattern& pattern() { return program.compute_patterns[step->pattern]; }
  auto running() {
    return [this] { run_checked(program, feeds); };
  }

  const Graph graph = graph_of([](Builder& builder) {
    const TensorId x = builder.input("x", DType::F32, {8, 8});
    return builder.map(Fn::Add, {x, builder.transpose(x, {1, 0})});
  });
  Feeds feeds;
  Program program;
  ComputeStep* step = nullptr;
};

TEST_F(Trust, AReadThatCannotStreamMustBeStaged) {
  expect_reference(graph, program, feeds);
  pattern().kernel.staged = {false, false};
  EXPECT_THAT(running(), RefusesWith("not staged"));
}

TEST_F(Trust, StagingNeedsRoomAndAnAddress) {
  step->scratch.reset();
  EXPECT_THAT(running(), RefusesWith("no address for its scratch"));
  pattern().scratch_bytes = 0;
  EXPECT_THAT(running(), RefusesWith("bytes of scratch memory"));
}

TEST_F(Trust, StagingReallyOverwritesItsScratch) {
  const StreamTensors inputs = {{StreamId(0), {feeds[0].at("x")}}};
  program.chips[0].residents.push_back(
      {"victim", {.shape = {4}, .chunks = {4}, .tile_strides = {0}, .group = 4}, 65536, {}, true});
  step->scratch = 65536;
  EXPECT_THAT(simulate(program, program.machine, {.values = true}, inputs)
                  .values.variables.at("victim")
                  .reals(),
              testing::Each(testing::Ne(0)));
  EXPECT_THAT(running(), RefusesWith("memory check"));
}

TEST(TrustInRows, ALoopCannotRunOverElementsWithGaps) {
  Program program = compile(graph_of([](Builder& builder) {
                              const TensorId x = builder.input("x", DType::F32, {6, 6, 8});
                              return builder.map(Fn::Neg, {builder.slice(x, 1, 0, 4)});
                            }),
                            machine_with({"tiles=1"}), {});
  program.compute_patterns.front().kernel.row_axes = AxisSet::first(2);
  EXPECT_THAT([&] { simulate(program, program.machine, {}); }, RefusesWith("not at one stride"));
}

TEST(TrustInPairs, OnlyWholePairsReceiveAtTwiceTheRate) {
  Program program{machine_with({})};
  const TransferId id = program.transfers.add(
      {.replicas = {{2, 1}}, .paired = true, .shapes = {{.bytes = 16}}, .messages = {{0, 2}}});
  const Step step = {ExchangeStep{{{id, 0, 0, 64}}}, program.rows.add({})};
  program.chips.push_back({program.functions.add({step})});
  EXPECT_NO_THROW(simulate(program, program.machine, {}));
  const Transfer good = program.transfers[id];
  const std::function<void(Transfer&)> faults[] = {
      [](Transfer& transfer) { transfer.replicas = {}; },
      [](Transfer& transfer) { transfer.replicas = {{2, 2}}; },
      [](Transfer& transfer) { transfer.messages[0].receiver = 3; },
      [](Transfer& transfer) { transfer.shapes[0].bytes = 12; }};
  for (const auto& fault : faults) {
    fault(program.transfers[id] = good);
    EXPECT_THAT([&] { simulate(program, program.machine, {}); }, RefusesWith("whole pairs"));
  }
}

TEST(NotANumber, IsTracedToTheOpThatMadeItPastOneThatIsMasked) {
  const Graph graph = graph_of([](Builder& builder) {
    const TensorId x = builder.input("x", DType::F32, {16, 16});
    builder.origin.name = "masked";
    const TensorId masked = builder.matmul(builder.map(Fn::Sqrt, {x}), x);
    const TensorId clean = builder.map(
        {masked, x}, [](const auto& v) { return select(call(Fn::IsNan, v[0]), v[1], v[0]); });
    const TensorId mixed = builder.matmul(clean, x);
    builder.origin.name = "culprit";
    const TensorId logarithm =
        builder.map(Fn::Log, {builder.reduce(Fn::ReduceMin, mixed, AxisSet::of(0))});
    builder.origin.name = "later";
    return builder.matmul(logarithm, x);
  });
  const Program program = compile(graph, machine_with({}), {});
  std::mt19937 random(1);
  Tensor x = random_tensor(random, DType::F32, {16, 16});
  const std::optional<NanOrigin> origin = run_checked(program, {{{"x", x}}}).values.first_nan;
  ASSERT_TRUE(origin);
  EXPECT_EQ(program.rows[origin->row].name, "culprit");
  x.set(0, {.real = NAN});
  EXPECT_FALSE(run_checked(program, {{{"x", x}}}).values.first_nan);
}

TEST(ReleasedProgram, OfFormat2GivesItsValuesAndItsCycles) {
  const Program program = read_program(QUILTSIM_SOURCE_DIR "/tests/released/format_2.program");
  EXPECT_TRUE(std::ranges::any_of(program.compute_patterns, &ComputePattern::scratch_bytes));
  const Simulation simulation =
      run_checked(program, {{{"input", Tensor(DType::F32, {2, 3, 32, 32})}}});
  EXPECT_NEAR(simulation.timing.cycles, 203986, 203986 / 100);
  EXPECT_THAT(simulation.values.stored.begin()->second[0].reals(),
              testing::Pointwise(
                  testing::DoubleNear(1e-3),
                  std::vector<double>{-0.2018, -1.0000, 0.0262,  -0.6343, -0.2439, 0.3501, -0.6504,
                                      -0.9351, 0.9341,  -0.8037, -0.2018, -1.0000, 0.0262, -0.6343,
                                      -0.2439, 0.3501,  -0.6504, -0.9351, 0.9341,  -0.8037}));
}

}  // namespace
}  // namespace quiltsim
