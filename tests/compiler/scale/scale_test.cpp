#include <gmock/gmock.h>

#include "compiler/driver/compile_training.h"
#include "compiler/scale/balance.h"
#include "simulator/simulate.h"
#include "simulator/step_walk.h"
#include "support/networks.h"
#include "support/scratch.h"
#include "target/machine_file.h"
#include "target/program_file.h"

namespace quiltsim {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;
using Feeds = std::vector<NamedTensors>;

Machine small_machine(std::vector<std::string> overrides = {}) {
  return with_overrides(load_machine("mk2", {"tiles=16", "chips=16"}), overrides);
}

/// New values of every float input, for each batch.
Feeds feeds_of(Network& network, int64_t count) {
  Feeds feeds(count, network.feed);
  for (NamedTensors& feed : feeds) {
    for (auto& [name, tensor] : feed) {
      if (is_float(tensor.type)) tensor = random_tensor(network.random, tensor.type, tensor.shape);
    }
  }
  return feeds;
}

struct Outcome {
  Timing timing;
  std::map<std::string, std::vector<Tensor>> outputs;
  NamedTensors variables;
};

void expect_links_keep_lanes(const Program& program) {
  std::map<LinkId, int> lanes;
  for_each_step(program, [&](const Step& step) {
    const auto* off_chip = std::get_if<OffChipStep>(&step.action);
    if (!off_chip) return;
    for (const OffChipCopy& copy : off_chip->copies) {
      const auto* link = std::get_if<LinkId>(&copy.endpoint);
      if (!link || program.links[*link].sender == program.links[*link].receiver) continue;
      EXPECT_EQ(lanes.try_emplace(*link, copy.layout.lane).first->second, copy.layout.lane)
          << program.links[*link].name;
    }
  });
}

Outcome run(const Program& program, const Feeds& feeds) {
  expect_links_keep_lanes(program);
  StreamTensors inputs;
  for (StreamId id(0); program.streams.contains(id); ++id.value) {
    if (program.streams[id].direction != Direction::Load) continue;
    for (const NamedTensors& feed : feeds)
      inputs[id].push_back(fed(program.streams[id].name, program.streams[id].supply, feed));
  }
  auto [timing, values] =
      simulate(program, program.machine, {.values = true, .check_memory = true}, inputs);
  Outcome outcome{timing, {}, values.variables};
  for (auto& [id, tensors] : values.stored) outcome.outputs[program.streams[id].name] = tensors;
  return outcome;
}

void expect_near(const Tensor& got, const std::vector<double>& wanted, const std::string& name) {
  EXPECT_THAT(got.reals(), Pointwise(DoubleNear(2e-4), wanted)) << name;
}

void expect_inference(Network& network, const Program& program) {
  const Feeds feeds = feeds_of(network, program.replicas * program.micro_batches);
  const Outcome outcome = run(program, feeds);
  Reference reference(network.graph);
  for (size_t k = 0; k < feeds.size(); ++k) {
    for (const auto& [name, tensor] : reference.step(feeds[k]))
      expect_near(outcome.outputs.at(name).at(k), tensor.reals(), name);
  }
}

/// The first layer's result skips to the end, and the last layer shares its weight.
void tied(Network& network, int layers = 6, int64_t width = 8) {
  Builder& builder = network.builder;
  const TensorId shared = network.weight("shared", {width, width});
  const TensorId input = network.input("x", {4, width});
  builder.begin("first", "MatMul");
  const TensorId first = builder.matmul(input, shared);
  TensorId x = first;
  for (int layer = 0; layer < layers; ++layer) {
    x = network.linear(fmt::format("fc{}", layer), x, width);
    builder.begin(fmt::format("tanh{}", layer), "Tanh");
    x = builder.map(Fn::Tanh, {x});
  }
  builder.begin("last", "MatMul");
  builder.output("logits", builder.matmul(builder.map(Fn::Add, {x, first}),
                                          builder.transpose(shared, {1, 0})));
  network.feed["labels"] = Tensor::of_integers(DType::I64, {4}, {0, 3, 1, 2});
}

Program compile_step(const Network& network, const TrainingOptions& training,
                     const ScaleOptions& scale, RecomputeMode mode = RecomputeMode::None) {
  return compile_training(grow_training(network.graph, training), small_machine(), {.scale = scale},
                          {mode});
}

class Layouts : public testing::TestWithParam<ScaleOptions> {};

INSTANTIATE_TEST_SUITE_P(
    All, Layouts,
    testing::Values(ScaleOptions{.phases = 3}, ScaleOptions{.phases = 3, .overlap = true},
                    ScaleOptions{.micro_batches = 3},
                    ScaleOptions{.micro_batches = 3, .overlap = true},
                    ScaleOptions{
                        .micro_batches = 2, .phases = 2, .update = UpdateSchedule::SaveMemory},
                    ScaleOptions{.replicas = 3}, ScaleOptions{.stages = 3},
                    ScaleOptions{.stages = 4, .micro_batches = 2},
                    ScaleOptions{.stages = 3, .micro_batches = 5},
                    ScaleOptions{.stages = 3, .replicas = 2, .micro_batches = 4, .overlap = true},
                    ScaleOptions{.stages = 2,
                                 .replicas = 4,
                                 .micro_batches = 3,
                                 .phases = kAutoPhases,
                                 .overlap = true}));

TEST_P(Layouts, InferenceGivesEachBatchItsResults) {
  Network network;
  tied(network);
  for (const bool merge : {true, false})
    expect_inference(network, compile(network.graph, small_machine(),
                                      {.merge_exchanges = merge, .scale = GetParam()}));
}

TEST_P(Layouts, GradientsAreTheMeanOverBatches) {
  Network network;
  network.classifier(3);
  const ScaleOptions& scale = GetParam();
  const TrainingOptions training{
      .optimizer = {.learning_rate = 0}, .gradients = true, .input_gradients = true};
  const Feeds feeds = feeds_of(network, scale.batches());
  const auto mode = scale.stages > 1 ? RecomputeMode::Pipeline : RecomputeMode::Standard;
  const Outcome outcome = run(compile_step(network, training, scale, mode), feeds);

  // Each replica has a dropout counter of its own.
  std::vector<Reference> replicas(scale.replicas,
                                  Reference(grow_training(network.graph, training).graph));
  std::map<std::string, std::vector<double>> means;
  for (size_t k = 0; k < feeds.size(); ++k) {
    for (const auto& [name, tensor] : replicas[k % scale.replicas].step(feeds[k])) {
      std::vector<double> share = tensor.reals();
      for (double& value : share) value /= name == "loss" ? 1 : static_cast<double>(feeds.size());
      if (name == "loss" || name == "x.grad") {
        expect_near(outcome.outputs.at(name).at(k), share, name);
        continue;
      }
      means[name].resize(share.size());
      std::ranges::transform(means[name], share, means[name].begin(), std::plus{});
    }
  }
  ASSERT_GT(means.size(), 10);
  for (const auto& [name, mean] : means) {
    for (const Tensor& gradient : outcome.outputs.at(name)) expect_near(gradient, mean, name);
  }
}

TEST_P(Layouts, StepsTrainATiedWeightAsOneChipDoes) {
  Network network;
  tied(network);
  const TrainingOptions training{
      .optimizer = {OptimizerKind::Adam, 0.01}, .steps = 3, .dynamic_loss_scale = true};
  const Feeds feeds = feeds_of(network, 3 * GetParam().batches());
  const Outcome plain = run(
      compile_step(network, training, {.micro_batches = GetParam().batches(), .overlap = false}),
      feeds);
  const Scratch scratch;
  write_program(compile_step(network, training, GetParam()), scratch.path("program"));
  const Outcome outcome = run(read_program(scratch.path("program")), feeds);
  for (size_t k = 0; k < feeds.size(); ++k)
    expect_near(outcome.outputs.at("loss").at(k), plain.outputs.at("loss").at(k).reals(), "loss");
  for (const std::string name : {"shared", "fc2.w", "fc5.b"})
    expect_near(outcome.variables.at(name), plain.variables.at(name).reals(), name);
}

TEST(Scale, MergingKeepsTheValuesOfRandomGraphs) {
  for (int seed = 0; seed < 12; ++seed) {
    Network network;
    std::mt19937 random(seed);
    std::vector<TensorId> pool = {network.input("x", {4, 8})};
    const auto any = [&] { return pool[random() % pool.size()]; };
    for (int k = 0; k < 14; ++k) {
      const std::string name = fmt::format("n{}", k);
      network.builder.begin(name, "Op");
      const auto kind = random() % 4;
      pool.push_back(kind == 0   ? network.input(name, {4, 8})
                     : kind == 1 ? network.builder.map(Fn::Add, {any(), any()})
                                 : network.builder.map(Fn::Tanh, {network.linear(name, any(), 8)}));
      if (random() % 3 == 0 || k == 13) network.builder.output(name + ".out", pool.back());
    }
    const ScaleOptions scale{.stages = 1 + seed % 3,
                             .micro_batches = 1 + seed % 4,
                             .phases = kAutoPhases,
                             .overlap = seed % 2 == 0};
    expect_inference(network, compile(network.graph, small_machine(), {.scale = scale}));
  }
}

TEST(Scale, TheProgramDoesNotGrowWithTheMicroBatches) {
  Network network;
  tied(network);
  const auto size = [&](int64_t micro_batches) {
    size_t steps = 0;
    for_each_step(
        compile_step(network, {}, {.stages = 3, .micro_batches = micro_batches, .overlap = false}),
        [&](const Step&) { ++steps; });
    return steps;
  };
  EXPECT_EQ(size(8), size(8000));
}

TEST(Scale, ALongerRingNeedsNoMoreCode) {
  Network network;
  tied(network);
  const auto code = [&](int64_t replicas) {
    const Program program = compile_step(network, {}, {.replicas = replicas});
    return std::ranges::max(program.chips[0].memory.code_bytes);
  };
  EXPECT_LT(code(16), 1.1 * code(4));
}

TEST(Scale, ASharedWeightsGradientCrossesOnceAStep) {
  Network network;
  tied(network, 6, 64);
  const auto link_bytes = [&](int64_t micro_batches) {
    const Program program =
        compile_step(network, {}, {.stages = 2, .micro_batches = micro_batches});
    return simulate(program, program.machine, {}).timing.activity.link_bytes;
  };
  // Two activations of 4 x 64 floats go on, and their gradients come back.
  EXPECT_EQ(link_bytes(5) - link_bytes(4), 4 * 1024);
}

TEST(Scale, RowsOfOneChipSumToTheRun) {
  Network network;
  tied(network);
  const Program program =
      compile_step(network, {}, {.micro_batches = 3, .phases = 2, .overlap = false});
  const Timing timing = simulate(program, program.machine, {}).timing;
  CycleSplit sum;
  for (const CycleSplit& row : timing.rows) sum += row;
  EXPECT_EQ(sum.total(), timing.cycles);
  EXPECT_NEAR(program.estimated_cycles, timing.cycles, 0.05 * timing.cycles);
}

TEST(Scale, APipelineIsFasterAndItsBubbleShrinks) {
  Network network;
  tied(network, 22, 64);
  const auto time = [&](int64_t stages, int64_t micro_batches) {
    const Program program =
        compile_step(network, {}, {.stages = stages, .micro_batches = micro_batches});
    const Timing timing = simulate(program, program.machine, {}).timing;
    EXPECT_NEAR(program.estimated_cycles, timing.cycles, 0.1 * timing.cycles);
    return timing;
  };
  const Timing few = time(4, 4), many = time(4, 64);
  EXPECT_GT(time(1, 64).cycles, 2.5 * many.cycles);
  EXPECT_GT(1.0 * few.idle[3] / few.cycles, 1.0 * many.idle[3] / many.cycles);
}

TEST(Scale, OverlapHidesTheLoadsOfLaterPhases) {
  Network network;
  TensorId x = network.input("x", {256, 128});
  for (int layer = 0; layer < 12; ++layer) x = network.linear(fmt::format("fc{}", layer), x, 128);
  network.builder.output("y", x);
  const Machine machine =
      small_machine({"tiles=64", "remote.bytes_per_second=4e9", "host.bytes_per_second=1e12"});
  const auto time = [&](std::optional<bool> overlap) {
    const Program program =
        compile(network.graph, machine, {.scale = {.phases = 12, .overlap = overlap}});
    const Cycles cycles = simulate(program, machine, {}).timing.cycles;
    EXPECT_NEAR(program.estimated_cycles, cycles, 0.05 * cycles);
    return cycles;
  };
  EXPECT_LT(time({}), 0.85 * time(false));
}

TEST(Scale, AWeightLargerThanTheChipIsSplit) {
  Network network;
  const TensorId table = network.weight("table", {2048, 64});
  network.feed["ids"] = Tensor::of_integers(DType::I32, {3}, {5, 2047, 900});
  const TensorId ids = network.builder.input("ids", DType::I32, {3});
  network.builder.output("logits",
                         network.builder.matmul(network.builder.gather(table, ids, 0),
                                                network.builder.transpose(table, {1, 0})));
  const Machine machine = small_machine({"tile.sram_bytes=32768", "tile.executable_bytes=16384"});
  EXPECT_THAT([&] { require_fit(compile(network.graph, machine, {}), {}); },
              testing::ThrowsMessage<DoesNotFit>(HasSubstr("--phases auto")));
  expect_inference(network, compile(network.graph, machine, {.scale = {.phases = kAutoPhases}}));
}

TEST(Scale, ActivationsAndThenCodeLeaveAChipThatIsTooSmall) {
  Network network;
  // Layers of different widths share no code.
  TensorId x = network.input("x", {48, 20});
  for (int layer = 0; layer < 30; ++layer) {
    x = network.linear(fmt::format("fc{}", layer), x, 21 + layer);
    x = network.builder.map(Fn::Tanh, {x});
  }
  network.builder.output("y", x);
  const TrainingOptions training{.loss = LossKind::Output, .loss_output = "y", .gradients = true};
  const Feeds feeds = feeds_of(network, 1);
  const auto squeezed = [&](Bytes budget) {
    return compile_training(grow_training(network.graph, training), small_machine(),
                            {.memory_budget = budget, .scale = {.phases = 30, .overlap = false}},
                            {RecomputeMode::None});
  };
  const Program roomy = squeezed(0), tight = squeezed(8192);
  EXPECT_LT(tight.chips[0].memory.peak(), 0.5 * roomy.chips[0].memory.peak());
  EXPECT_EQ(roomy.remotes.size(), 60);
  EXPECT_GE(std::ranges::count(tight.remotes, "code", &RemoteTensor::name), 59);
  EXPECT_GT(std::ranges::count_if(tight.remotes,
                                  [](const RemoteTensor& remote) {
                                    return remote.name.empty() && remote.shape[0] == 48;
                                  }),
            20);
  expect_near(run(tight, feeds).outputs.at("fc27.w.grad")[0],
              run(roomy, feeds).outputs.at("fc27.w.grad")[0].reals(), "fc27");
}

TEST(Scale, ImpossibleRequestsAreRefused) {
  Network network;
  tied(network, 1);
  const auto refuses = [&](ScaleOptions scale, const std::string& text) {
    EXPECT_THAT([&] { compile(network.graph, small_machine(), {.scale = scale}); },
                testing::ThrowsMessage<InputError>(HasSubstr(text)));
  };
  refuses({.stages = 3, .replicas = 6}, "--set chips=18");
  refuses({.stages = 9}, "only 4 ops");
  refuses({.phases = 9}, "--phases is 9");
}

TEST(Scale, BalancedCutsMatchAnExhaustiveSearch) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::array<std::array<double, 9>, 9> costs;
    for (auto& row : costs) std::ranges::generate(row, [&] { return random() % 50; });
    double best = 1e9;
    for (size_t a = 1; a < 8; ++a) {
      for (size_t b = a + 1; b < 8; ++b)
        best = std::min(best, std::max({costs[0][a], costs[a][b], costs[b][8]}));
    }
    const auto cuts =
        balanced_cuts(8, 3, [&](size_t first, size_t end) { return costs[first][end]; });
    ASSERT_EQ(std::max({costs[cuts[0]][cuts[1]], costs[cuts[1]][cuts[2]], costs[cuts[2]][8]}),
              best);
  }
}

}  // namespace
}  // namespace quiltsim
