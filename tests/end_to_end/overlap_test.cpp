#include <gtest/gtest.h>

#include "compiler/graph/builder.h"
#include "end_to_end/running.h"

namespace quiltsim {
namespace {

Graph product(DType type, int64_t m, int64_t k, int64_t n, TensorSource weights = {}) {
  Graph graph;
  Builder builder(graph);
  builder.origin = {"product", "MatMul"};
  builder.output("y", builder.matmul(builder.input("x", type, {m, k}),
                                     builder.stored({"w", std::move(weights)}, type, {k, n})));
  return graph;
}

CompileOptions streaming(std::optional<bool> overlap = {}) {
  return {.scale = {.overlap = overlap, .places = {{"[xy]", Place::Sram}, {"w", Place::Remote}}}};
}

TEST(Overlap, HidesMostTransfersOfAStreamedProductAndTheEstimateKnowsIt) {
  const Machine machine = load_machine("wormhole");
  const Graph graph = product(DType::BF16, 2048, 2048, 2048);
  const auto waiting = [&](std::optional<bool> overlap) {
    const Program program = compile(graph, machine, streaming(overlap));
    const Timing timing = simulate(program, machine, {.check_memory = true}).timing;
    EXPECT_NEAR(static_cast<double>(program.estimated_cycles) / timing.cycles, 1, 0.05);
    return timing.cycles - timing.tiles[0][0].compute;
  };
  EXPECT_LT(2 * waiting({}), waiting(false));
}

TEST(Overlap, AWeightThatArrivesInPartsGivesTheRightValues) {
  const Machine machine = load_machine("wormhole", {"tiles=4", "floor.tiles_per_row=2"});
  const auto pattern = [](const Shape& shape) {
    std::vector<double> values(element_count(shape));
    for (size_t k = 0; k < values.size(); ++k) values[k] = static_cast<double>(k * 7 % 5) - 2;
    return Tensor::of_reals(DType::F16, shape, values);
  };
  const Graph graph = product(DType::F16, 128, 1000, 128, source_of(pattern({1000, 128})));
  const Program program = compile(graph, machine, streaming());
  int parts = 0;
  for (const Function& function : program.functions) {
    for (const Step& step : function) {
      const auto* off_chip = std::get_if<OffChipStep>(&step.action);
      parts += off_chip && step.queued && off_chip->copies[0].part ? 1 : 0;
    }
  }
  EXPECT_GT(parts, 1);
  const Simulation run = expect_reference(graph, program, {{{"x", pattern({128, 1000})}}});
  EXPECT_EQ(run.timing.activity.remote_bytes, 2 * 1024 * 128);
}

}  // namespace
}  // namespace quiltsim
