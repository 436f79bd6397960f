// One op of each kind: compiling it for a whole chip, and running its vertices on one tile.
#include <benchmark/benchmark.h>

#include "compiler/driver/compile.h"
#include "compiler/graph/builder.h"
#include "simulator/step_walk.h"
#include "simulator/values/program_code.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

/// Builds an op on a square matrix `x` of side `n`.
using MakeOp = TensorId (*)(Builder& b, TensorId x, int64_t n);

TensorId matmul(Builder& b, TensorId x, int64_t n) {
  return b.matmul(x, b.input("w", DType::F16, {n, n}));
}

TensorId convolution(Builder& b, TensorId x, int64_t n) {
  const Access image = {.dims = {Index::of(0) + Index::of(2) + -1, Index::of(3)}};
  const Access filter = {.dims = {Index::of(1), Index::of(2), Index::of(3)}};
  const TensorId weights = b.input("w", DType::F16, {n, 3, n});
  return b.compute({n, n, 3, n}, AxisSet::of(2) | AxisSet::of(3), {image, filter}, {x, weights},
                   [](const auto& v) { return call(Fn::ReduceSum, v[0] * v[1]); });
}

TensorId pool(Builder& b, TensorId x, int64_t n) {
  const Access window = {.dims = {Index::of(0) * 2 + Index::of(2), Index::of(1)}};
  return b.compute({n / 2 - 1, n, 3}, AxisSet::of(2), {window}, {x},
                   [](const auto& v) { return call(Fn::ReduceMax, v[0]); });
}

TensorId elementwise(Builder& b, TensorId x, int64_t /*n*/) {
  return b.map({x}, [](const auto& v) { return call(Fn::Tanh, v[0]) * v[0]; });
}

TensorId reduction(Builder& b, TensorId x, int64_t /*n*/) {
  return b.reduce(Fn::ReduceSum, x, AxisSet::of(0));
}

TensorId softmax(Builder& b, TensorId x, int64_t /*n*/) { return b.softmax({AxisSet::of(1)}, x); }

TensorId gather(Builder& b, TensorId x, int64_t n) {
  return b.gather(x, b.input("indices", DType::I32, {n}), 0);
}

TensorId copy(Builder& b, TensorId x, int64_t /*n*/) { return b.concat({x, x}, 1); }

Graph graph_of(MakeOp make, int64_t n) {
  Graph graph;
  Builder builder(graph);
  builder.output("y", make(builder, builder.input("x", DType::F16, {n, n}), n));
  return graph;
}

void compile_op(benchmark::State& state, MakeOp make) {
  const Machine machine = load_machine("mk2");
  const Graph graph = graph_of(make, 1024);
  for (auto _ : state) benchmark::DoNotOptimize(compile(graph, machine, {}));
}

void run_vertices(benchmark::State& state, MakeOp make) {
  const Program program = compile(graph_of(make, 64), load_machine("mk2", {"tiles=1"}), {});
  const ProgramCode code(program);
  std::vector<std::byte> sram(code.sram_bytes()), scratch(1 << 14);
  for (auto _ : state) {
    StepCursor cursor(program, program.chips[0].main);
    while (const Step* step = cursor.next()) {
      if (const auto* compute = std::get_if<ComputeStep>(&step->action))
        code.of(compute->pattern, 0).run(sram.data(), compute->operands, scratch);
    }
  }
}

#define OP(name)                                                                           \
  BENCHMARK_CAPTURE(compile_op, name, name)->Unit(benchmark::kMillisecond)->UseRealTime(); \
  BENCHMARK_CAPTURE(run_vertices, name, name)->Unit(benchmark::kMicrosecond)

OP(matmul);
OP(convolution);
OP(pool);
OP(elementwise);
OP(reduction);
OP(softmax);
OP(gather);
OP(copy);

}  // namespace
}  // namespace quiltsim
