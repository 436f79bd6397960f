// Figures that users publish. A change that moves one out of its band must say why, in the docs.

#include "compiler/onnx/import.h"
#include "compiler/passes/precision.h"
#include "end_to_end/running.h"

namespace quiltsim {
namespace {

TEST(ResNet50, KeepsItsCyclesEstimateAndMemory) {
  const OnnxModel model(QUILTSIM_SOURCE_DIR "/examples/models/resnet50/model.onnx");
  Graph graph = model.import({.dims = {{"batch", 1}}}).graph;
  set_precision(graph, DType::F16);
  const Program program = compile(std::move(graph), load_machine("mk2"), {});
  const Timing timing = simulate(program, program.machine, {}).timing;

  double on_chip = 0, misjudged = 0;
  for (RowId row(0); program.rows.contains(row); ++row.value) {
    const CycleSplit& split = timing.rows[row];
    if (split.off_chip > 0) continue;
    const Cycles cycles = split.compute + split.exchange + split.sync;
    on_chip += static_cast<double>(cycles);
    misjudged += static_cast<double>(std::abs(program.rows[row].estimated_cycles - cycles));
  }
  EXPECT_NEAR(on_chip / 391'000, 1, 0.015);
  EXPECT_NEAR(static_cast<double>(program.estimated_cycles) / timing.cycles, 1, 0.015);
  EXPECT_LT(misjudged / on_chip, 0.025);
  EXPECT_NEAR(static_cast<double>(program.chips[0].memory.peak()) / 129'000, 1, 0.05);
}

}  // namespace
}  // namespace quiltsim
