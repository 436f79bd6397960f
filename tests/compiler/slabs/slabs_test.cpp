#include "compiler/graph/loops.h"
#include "in_slabs.h"

namespace quiltsim {
namespace {

using testing::HasSubstr;

TEST(Loops, CountTheirTripsAsAProgramRunsThem) {
  std::mt19937 random(1);
  for (int attempt = 0; attempt < 50; ++attempt) {
    const auto number = [&](int64_t low, int64_t high) {
      return std::uniform_int_distribution(low, high)(random);
    };
    const Loop outer{{}, number(1, 6)};
    const Loop inner{LoopId(0), number(1, 6), Index::of(0) * number(-2, 2) + number(-2, 5)};
    Program program;
    const FunctionId body = program.functions.add({{AwaitStep{}}});
    const FunctionId middle = program.functions.add({{CallStep{body, inner.count, inner.trips}}});
    int64_t trips = 0;
    for_each_executed_step(
        program, program.functions.add({{CallStep{middle, outer.count}}}),
        [&](const Step& step) { trips += std::holds_alternative<AwaitStep>(step.action); });
    EXPECT_EQ(total_trips({outer, inner}, LoopId(1)), trips) << attempt;
  }
}

TEST(Chains, KeepAWideTensorFromExisting) {
  Network network;
  const TensorId wide = network.linear("up", network.input("x", {101, 4}), 320);
  network.builder.output("y", network.linear("down", network.relu("relu", wide), 4));
  const Program program = compile(network.graph, tiny_machine(), {});
  EXPECT_EQ(expect_in_slabs(network, program).timing.activity.remote_bytes, 0);
  EXPECT_NEAR(flops_of(program), 4.0 * 101 * 4 * 320, 1e-3);
}

TEST(RemoteProducts, AddNothingFromBeyondTheirSums) {
  Network network;
  const Access left{{Index::of(0), Index::of(2)}}, right{{Index::of(2), Index::of(1)}};
  const op::Compute product{{8, 8, 4200}, {0b100}, {left, right}, op::Product{}};
  const std::vector operands = {network.input("x", {8, 4300}), network.input("z", {4300, 8})};
  network.builder.output("y", network.builder.compute(product, operands)[0]);
  expect_in_slabs(network, compile(network.graph, tiny_machine(), placed(Place::Remote)));
}

TEST(RemoteProducts, AreRightForSizesThatSlabsDoNotDivide) {
  std::mt19937 random(1);
  for (int attempt = 0; attempt < 4; ++attempt) {
    const auto size = [&] { return std::uniform_int_distribution<int64_t>(30, 50)(random); };
    // The weight is too large for the chip, and so is either the input or the result.
    Shape sizes = {size(), 20 * size(), size()};
    if (attempt % 2 == 1) std::swap(sizes[1], sizes[2]);
    Network network;
    network.builder.output(
        "y", network.linear("fc", network.input("x", {sizes[0], sizes[1]}), sizes[2]));
    const Program program =
        compile(network.graph, tiny_machine(), placed(Place::Remote, attempt >= 2));
    EXPECT_EQ(expect_in_slabs(network, program).timing.activity.host_bytes, 0);
    EXPECT_NEAR(flops_of(program), 2.0 * element_count(sizes), 1e-3);
  }
}

TEST(RemoteProducts, FetchTheNextSlabDuringThisOneAndNoneBeyondTheLast) {
  Network network;
  network.builder.output("y", network.linear("fc", network.input("x", {64, 1024}), 64));
  const Machine machine =
      machine_with({"tile.sram_bytes=24KiB", "tile.kernel_bytes=0", "remote.bytes_per_second=2e9"});
  const auto time = [&](bool overlap) {
    return expect_in_slabs(network, compile(network.graph, machine, placed(Place::Remote, overlap)))
        .timing;
  };
  const Timing plain = time(false), overlapped = time(true);
  EXPECT_EQ(overlapped.activity.remote_bytes, plain.activity.remote_bytes);
  EXPECT_LT(overlapped.cycles, plain.cycles);
}

TEST(RemoteProducts, ConvolveWithHalosAndPadding) {
  Network network;
  const TensorId x = network.input("x", {2, 131, 101}), w = network.weight("w", {2, 2, 3, 3});
  const Access image{
      {Index::of(3), Index::of(1) + Index::of(4) + -1, Index::of(2) * 2 + Index::of(5) + -1}};
  const Access taps{{Index::of(0), Index::of(3), Index::of(4), Index::of(5)}};
  const op::Compute convolution{
      {2, 131, 51, 2, 3, 3}, AxisSet::first(6) - AxisSet::first(3), {image, taps}, op::Product{}};
  network.builder.output("y", network.builder.compute(convolution, {x, w})[0]);
  expect_in_slabs(network, compile(network.graph, tiny_machine(), placed(Place::Remote)));
}

TEST(RemoteProducts, TrainAWeightThatIsLargerThanTheChip) {
  Network network;
  network.builder.output("y", network.linear("fc", network.input("x", {3, 170}), 160));
  expect_same_step(network, {.scale = {.phases = kAutoPhases}});
}

TEST(RemoteLookups, FetchOnlyTheirRows) {
  Network network;
  const TensorId indices = network.builder.input("i", DType::I32, {2, 2});
  network.builder.output("exact",
                         network.builder.gather(network.weight("table", {5000, 8}), indices, 0));
  const Program program =
      compile(network.graph, tiny_machine(), {.scale = {.phases = kAutoPhases}});
  const auto feed = [](int64_t last) {
    return Feeds{{{"i", Tensor::of_integers(DType::I32, {2, 2}, {4999, 0, 4999, last})}}};
  };
  EXPECT_EQ(expect_reference(network.graph, program, feed(-2)).timing.activity.remote_bytes,
            4 * (4 + 32));
  EXPECT_THAT([&] { run_checked(program, feed(5000)); },
              testing::ThrowsMessage<InputError>(HasSubstr("index 5000 is out of range")));
}

TEST(RemoteTables, HaveOnlyTheirRowsUpdatedUnlessTheOptimiserMovesAll) {
  struct Case {
    DType type;
    TrainingOptions options;
    bool by_rows;
  };
  const Optimizer sgd{.learning_rate = 0.5};
  for (const auto& [type, options, by_rows] :
       {Case{DType::F32, {.optimizer = sgd}, true}, Case{DType::F16, {.optimizer = sgd}, true},
        Case{DType::F32, {.optimizer = {.learning_rate = 0.5, .momentum = 0.9}}, false},
        Case{DType::F32, {.optimizer = {.learning_rate = 0.5, .weight_decay = 0.1}}, false}}) {
    Network network(type);
    const TensorId indices = network.builder.input("i", DType::I32, {3, 2});
    const TensorId table = network.weight("table", {900, 8});
    network.builder.begin("lookup", "Gather");
    const TensorId rows = network.builder.gather(table, indices, 0);
    network.builder.output("logits",
                           network.linear("fc", network.builder.reshape(rows, {3, 16}), 3));
    TrainingOptions twice = options;
    twice.steps = 2;
    const TrainingGraph training = grow_training(network.graph, twice);
    // Rows repeat, also by numbers that count from the end.
    const auto feed = [](const Shape& numbers) {
      return NamedTensors{{"i", Tensor::of_integers(DType::I32, {3, 2}, numbers)},
                          {"labels", Tensor::of_integers(DType::I64, {3}, {0, 2, 1})},
                          {"label share", Tensor::of_reals(DType::F32, {}, {1.0 / 3})}};
    };
    const Feeds feeds = {feed({899, 7, -1, 0, 7, 7}), feed({7, 8, 9, -900, 500, 0})};
    const auto wanted = run_checked(compile_training(training, machine_with({}), {}, {}), feeds);
    for (const auto& [overlap, queues] : {std::pair(false, false), {true, false}, {false, true}}) {
      const CompileOptions streamed{.scale = {.phases = kAutoPhases, .overlap = overlap}};
      const Machine machine = machine_with({fmt::format("exchange.overlaps={}", queues)});
      const auto got = run_checked(compile_training(training, machine, streamed, {}), feeds);
      EXPECT_EQ(got.timing.activity.remote_bytes < 900 * 8, by_rows);
      for (const auto& [name, value] : wanted.values.variables) {
        if (name.empty()) continue;
        EXPECT_TRUE(agrees(got.values.variables.at(name), value, true)) << name;
      }
    }
  }
}

TEST(Places, DecideWhichPortEachTensorCrosses) {
  Network network;
  network.builder.output("y", network.linear("fc", network.input("x", {4, 8}), 16));
  const auto time = [&](std::vector<PlaceRule> places) {
    const Program program =
        compile(network.graph, machine_with({}), {.scale = {.places = std::move(places)}});
    return expect_reference(network.graph, program, {network.feed}).timing;
  };
  const Timing resident = time({{"*", Place::Sram}});
  EXPECT_EQ(resident.off_chip_steps, 0);
  const Timing mixed = time({{"*", Place::Remote}, {"fc.b", Place::Sram}, {"y", Place::Host}});
  EXPECT_EQ(mixed.activity.remote_bytes, 4 * (4 * 8 + 8 * 16));
  EXPECT_EQ(mixed.activity.host_bytes, 4 * 4 * 16);
  EXPECT_THAT([&] { time({{"z", Place::Sram}}); },
              testing::ThrowsMessage<InputError>(HasSubstr("'z' matches no")));
  EXPECT_THAT([&] { time({{"fc.w", Place::Host}}); },
              testing::ThrowsMessage<InputError>(HasSubstr("cannot live on the host")));
}

TEST(Fusion, OffLeavesAStepToEachNodeAndToABias) {
  Network network(DType::F16);
  network.builder.output(
      "y", network.relu("relu", network.linear("fc", network.input("x", {32, 32}), 32)));
  const auto steps = [&](bool fuse) {
    const Program program = compile(network.graph, machine_with({}), {.fuse = fuse});
    expect_reference(network.graph, program, {network.feed});
    size_t count = 0;
    for (const Row& row : program.rows) count += row.plans.size();
    return count;
  };
  EXPECT_EQ(steps(true), 2);
  EXPECT_EQ(steps(false), 3);
}

}  // namespace
}  // namespace quiltsim
