#include "compiler/driver/compile_training.h"
#include "compiler/plan/cost_file.h"
#include "end_to_end/running.h"
#include "support/networks.h"

namespace quiltsim {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Driver, ShowsEachPassOnceInItsListedOrder) {
  Network network;
  network.classifier(2);
  std::vector<std::string> seen;
  CompileOptions options;
  options.after_pass = [&](std::string_view pass, const Graph&) { seen.emplace_back(pass); };
  compile(network.graph, machine_with({}), options);
  EXPECT_THAT(seen, testing::ElementsAreArray(pass_names()));

  // Training compiles more than once, to learn what recomputing saves.
  seen.clear();
  compile_training(grow_training(network.graph, {}), machine_with({}), options,
                   {.mode = RecomputeMode::All});
  EXPECT_THAT(seen, testing::ElementsAreArray(pass_names()));
}

TEST(Driver, NamesThePassThatLeftABrokenGraph) {
  Network network;
  network.classifier(1);
  std::ranges::reverse(network.graph.ops);
  EXPECT_THAT([&] { compile(network.graph, machine_with({}), {}); },
              testing::ThrowsMessage<InternalError>(HasSubstr("after the pass input")));
}

TEST(Driver, LabelsDecideNothing) {
  const auto cycles = [](bool relabel) {
    Network network;
    network.classifier(4, 8, 32);
    for (Op& op : network.graph.ops) {
      if (relabel) op.origin = {"same", "MaxPool"};
    }
    const Machine machine = machine_with({"chips=2"});
    const Program program =
        compile_training(grow_training(network.graph, {}), machine,
                         {.scale = {.stages = 2, .micro_batches = 4, .phases = 2}}, {});
    return simulate(program, machine, {}).timing.cycles;
  };
  EXPECT_EQ(cycles(true), cycles(false));
}

std::string advice(DType type, int64_t rows, int64_t width, const Machine& machine,
                   const CompileOptions& options = {}) {
  Network network(type);
  network.builder.output("y", network.linear("fc", network.input("x", {rows, 64}), width));
  try {
    require_fit(compile(network.graph, machine, options), options);
  } catch (const DoesNotFit& error) {
    return error.what();
  }
  return "it fits";
}

TEST(Advice, NamesOnlyWhatCanHelp) {
  const Machine small = machine_with({"tile.sram_bytes=16KiB"});
  EXPECT_THAT(advice(DType::F32, 1, 4096, small),
              testing::AllOf(HasSubstr("--phases auto"), Not(HasSubstr("--precision")),
                             Not(HasSubstr("--pipeline-stages"))));
  EXPECT_THAT(advice(DType::F16, 1, 4096, with_overrides(small, {"remote.capacity_bytes=0"})),
              testing::AllOf(HasSubstr("Try "), Not(HasSubstr("--phases")),
                             Not(HasSubstr("--precision")), Not(HasSubstr("batch"))));
  EXPECT_THAT(advice(DType::F32, 4096, 8, small), HasSubstr("a smaller batch"));
  EXPECT_THAT(advice(DType::F32, 64, 8, machine_with({}), {.memory_budget = 64}),
              HasSubstr("--memory-budget "));
}

TEST(Advice, WorksWhenItIsTaken) {
  const Machine machine = machine_with({"tile.sram_bytes=32KiB", "chips=64"});
  std::map<std::string, int> taken;
  for (const auto& [layers, rows] : {std::pair(9, 1), {12, 8}, {30, 1}, {1, 2048}}) {
    const auto fault = [&](DType type, const CompileOptions& options) -> std::string {
      Network network(type);
      TensorId x = network.input("x", {rows, 128});
      for (int k = 0; k < layers; ++k) x = network.linear(std::to_string(k), x, 128);
      network.builder.output("y", x);
      try {
        require_fit(compile(network.graph, machine, options), options);
      } catch (const DoesNotFit& error) {
        return error.what();
      }
      return "";
    };
    const std::string text = fault(DType::F32, {});
    const auto take = [&](const std::string& option, DType type, const ScaleOptions& scale) {
      if (text.find(option) == std::string::npos) return;
      ++taken[option.substr(0, option.find(' '))];
      EXPECT_EQ(fault(type, {.scale = scale}), "") << option << " for " << layers << " layers";
    };
    take("--precision fp16", DType::F16, {});
    take("--phases auto", DType::F32, {.phases = kAutoPhases});
    take("--place '*=remote'", DType::F32, {.places = {{"*", Place::Remote}}});
    for (int64_t stages = 2; stages <= layers; ++stages)
      take(fmt::format("--pipeline-stages {};", stages), DType::F32, {.stages = stages});
  }
  EXPECT_EQ(taken.size(), 4);
}

TEST(CostFiles, AReleasedOneKeepsItsFittedCoefficients) {
  const CostFile file = read_costs(QUILTSIM_SOURCE_DIR "/tests/released/costs.yaml");
  const Machine machine = load_machine(QUILTSIM_SOURCE_DIR "/tests/released/machine.yaml");
  EXPECT_THAT(costs_to_yaml(file.costs, machine), HasSubstr("message_words: 0.9627"));
}

}  // namespace
}  // namespace quiltsim
