// Each stage of the compiler and the simulator, on ResNet-50 at batch 1 in fp16 on Mk2.
#include <benchmark/benchmark.h>
#include <quiltsim/quiltsim.h>
#include <unistd.h>

#include "compiler/driver/fit.h"
#include "compiler/lower/emit.h"
#include "compiler/memory/allocate.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/precision.h"
#include "compiler/recompute/chooser.h"
#include "simulator/simulate.h"
#include "target/machine_file.h"
#include "target/program_file.h"

namespace quiltsim {
namespace {

constexpr const char* kModel = QUILTSIM_SOURCE_DIR "/examples/models/resnet50/model.onnx";

Graph import_model() {
  Graph graph = OnnxModel(kModel).import({.dims = {{"batch", 1}}}).graph;
  set_precision(graph, DType::F16);
  return graph;
}

/// What each stage starts from.
struct Stages {
  Stages() {
    prepare(prepared, machine, options.partials);
    attempt = plan_to_fit(prepared, machine, options, cache, nullptr);
  }
  Draft draft() const { return draft_steps(attempt->schedule, cache.routines, options.inplace); }

  const Machine machine = load_machine("mk2");
  const CompileOptions options{};
  const Graph imported = import_model();
  const Program program = compile(imported, machine, options);
  Graph prepared = imported;
  PlanCache cache;
  std::unique_ptr<LoweredChip> attempt;
};

template <typename Work>
void stage(benchmark::State& state, Work work) {
  static const Stages stages;
  for (auto _ : state) benchmark::DoNotOptimize(work(stages));
}

Graph run_passes(const Stages& s) {
  Graph graph = s.imported;
  prepare(graph, s.machine, s.options.partials);
  return graph;
}

size_t plan(const Stages& s) {
  const ChoiceOptions choice{[&](ProblemId, Bytes) { return Pressure{s.machine.tile.sram_bytes}; }};
  Planner planner(s.machine, s.options.costs);
  return choose_plans(s.prepared, planner, choice).steps.size();
}

size_t lower(const Stages& s) {
  Routines routines;
  routines.build(s.attempt->schedule, s.machine, s.options.costs);
  return draft_steps(s.attempt->schedule, routines, s.options.inplace).steps.size();
}

Draft draft_and_merge(const Stages& s) {
  Draft draft = s.draft();
  merge_exchanges(draft, s.machine.tile.sram_bytes / 64, s.options.scale.update);
  return draft;
}

AddressMap draft_and_allocate(const Stages& s) {
  Draft draft = s.draft();
  return assign_addresses(draft, s.attempt->schedule.graph, s.machine);
}

Program emit_program(const Stages& s) {
  return emit({&s.attempt, 1}, {}, s.machine, s.options.costs);
}

Simulation time_program(const Stages& s) { return simulate(s.program, s.machine, {}); }

#define STAGE(name, ...) \
  BENCHMARK_CAPTURE(stage, name, __VA_ARGS__)->Unit(benchmark::kMillisecond)->UseRealTime()

STAGE(import, [](const Stages&) { return import_model(); });
STAGE(passes, run_passes);
STAGE(planning, plan);
STAGE(lowering, lower);
STAGE(merging, draft_and_merge);
STAGE(allocation, draft_and_allocate);
STAGE(emission, emit_program);
STAGE(timing, time_program);
STAGE(all_by_library, [](const Stages&) {
  return api::Program(kModel, {"--dim", "batch=1", "--precision", "fp16"}).simulate();
});

void load_program(benchmark::State& state) {
  const auto file =
      std::filesystem::temp_directory_path() / fmt::format("quiltsim-benchmark-{}", getpid());
  write_program(compile(import_model(), load_machine("mk2"), {}), file);
  for (auto _ : state) benchmark::DoNotOptimize(read_program(file));
  std::filesystem::remove(file);
}
BENCHMARK(load_program)->Unit(benchmark::kMillisecond);

/// As in training: each layer leaves a block for the backward pass, and has short ones in both.
void allocate_layers(benchmark::State& state) {
  const auto layers = static_cast<int32_t>(state.range(0));
  std::vector<Block> blocks;
  for (int32_t layer = 0; layer < layers; ++layer) {
    const int64_t tiles = 1472 >> (layer % 3);
    const int32_t forward = 2 * layer, backward = 4 * layers - forward - 1;
    blocks.push_back({0, tiles, 64 << (layer % 5), forward, backward});
    for (const int32_t step : {forward, backward - 1})
      blocks.push_back({0, tiles, 256 << (layer % 4), step, step + 1});
  }
  for (auto _ : state) benchmark::DoNotOptimize(allocate(blocks));
}
BENCHMARK(allocate_layers)
    ->Arg(1'000)
    ->Arg(10'000)
    ->Arg(100'000)
    ->Unit(benchmark::kMillisecond)
    ->MeasureProcessCPUTime();

/// A chain of layers of uneven cost whose results the backward pass reads, in half its memory.
void choose_recomputation(benchmark::State& state) {
  RecomputeProblem problem;
  std::vector kept = {problem.bytes.add(64)};
  problem.steps.push_back({.outputs = kept});
  for (int64_t layer = 0; layer < state.range(0); ++layer) {
    const auto result = problem.bytes.add(64 << (layer % 3));
    problem.steps.push_back({100 + layer % 7 * 50, 0, {kept.back()}, {result}, true});
    kept.push_back(result);
  }
  for (auto value = kept.rbegin(); value != kept.rend(); ++value) {
    problem.steps.push_back({.cycles = 200, .inputs = {*value}, .late = true});
  }
  const Bytes budget = outcome_of(problem, Repeats(problem.steps.size())).peak / 2;
  for (auto _ : state) benchmark::DoNotOptimize(choose_repeats(problem, budget));
}
BENCHMARK(choose_recomputation)->Arg(100)->Arg(1'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace quiltsim
