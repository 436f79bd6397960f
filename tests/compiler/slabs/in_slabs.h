#pragma once

#include "compiler/driver/compile_training.h"
#include "end_to_end/running.h"
#include "simulator/step_walk.h"
#include "support/networks.h"
#include "support/scratch.h"
#include "target/program_file.h"

namespace quiltsim {

/// Holds 96 KiB in all, so small tensors need slabs.
inline Machine tiny_machine() {
  return machine_with({"tiles=4", "tile.sram_bytes=24KiB", "tile.kernel_bytes=0"});
}

inline CompileOptions placed(Place place, std::optional<bool> overlap = {}) {
  return {.scale = {.overlap = overlap, .places = {{"*", place}}}};
}

inline int64_t calls_in(const Program& program) {
  int64_t calls = 0;
  for_each_step(program,
                [&](const Step& step) { calls += std::holds_alternative<CallStep>(step.action); });
  return calls;
}

inline double flops_of(const Program& program) {
  double flops = 0;
  for (const Row& row : program.rows) flops += row.flops;
  return flops;
}

/// The program must fit, have loops, keep them in its file, and take about its estimate.
inline Simulation expect_in_slabs(const Network& network, const Program& program) {
  EXPECT_LE(program.chips[0].memory.peak(), program.machine.tile.sram_bytes);
  EXPECT_GT(calls_in(program), 0);
  const Scratch scratch;
  write_program(program, scratch.path("program"));
  const Simulation simulation =
      expect_reference(network.graph, read_program(scratch.path("program")), {network.feed});
  EXPECT_NEAR(program.estimated_cycles, simulation.timing.cycles, 0.1 * simulation.timing.cycles);
  return simulation;
}

/// One step gives the weights that it gives with room for everything.
inline void expect_same_step(const Network& network, const CompileOptions& options) {
  const Machine machine = with_overrides(tiny_machine(), {"chips=2"});
  const TrainingGraph training = grow_training(network.graph, {.loss = LossKind::External});
  Feeds feeds(options.scale.micro_batches, network.feed);
  std::mt19937 random(2);
  const Shape shape = network.graph.shape(network.graph.ops.back().inputs[0]);
  for (NamedTensors& feed : feeds) {
    for (auto& [name, tensor] : feed) tensor = random_tensor(random, tensor.type, tensor.shape);
    // Large gradients make the step stand out from the weights.
    std::vector<double> gradient = random_tensor(random, DType::F32, shape).reals();
    for (double& value : gradient) value *= 300;
    feed["y.grad"] = Tensor::of_reals(DType::F32, shape, gradient);
  }
  const Program tight = compile_training(training, machine, options, {});
  require_fit(tight, options);
  EXPECT_GT(calls_in(tight), 0);
  const Program roomy = compile_training(
      training, machine_with({}), {.scale = {.micro_batches = options.scale.micro_batches}}, {});
  const auto got = run_checked(tight, feeds).values.variables;
  const auto wanted = run_checked(roomy, feeds).values.variables;
  for (const Parameter& parameter : training.parameters)
    EXPECT_TRUE(agrees(got.at(parameter.name), wanted.at(parameter.name), true)) << parameter.name;
}

}  // namespace quiltsim
