#include "compiler/passes/narrow_types.h"

#include "compiler/passes/host_vertex.h"
#include "compiler/passes/precision.h"
#include "compiler/passes/quantise.h"
#include "running.h"
#include "support/networks.h"
#include "support/scratch.h"

namespace quiltsim {
namespace {

using enum DType;
using testing::Contains;
using testing::ElementsAre;
using Words = std::vector<std::string>;

Words mode(const std::string& name, int inputs = 32) {
  const std::string key = "tile.matrix." + name;
  return {fmt::format("{}.inputs={}", key, inputs), key + ".outputs=8", key + ".cycles=4"};
}

Words operator+(Words front, const Words& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

std::set<std::string> units_of(const Program& program) {
  std::set<std::string> units;
  for (const Row& row : program.rows) units.insert(row.unit);
  units.erase("");
  return units;
}

Graph narrowed(Graph graph, const TypeChoice& types, const Machine& machine) {
  set_precision(graph, float_type(types, graph, machine));
  narrow_products(graph, types);
  return graph;
}

/// Three taps over a padded row, with every channel or else each group on its own.
TensorId convolve(Builder& builder, TensorId x, TensorId weights) {
  const Shape in = builder.shape(x), filters = builder.shape(weights);
  const Index channel = Index::of(filters[1] == 1 ? 0 : 2);
  const Access window{{channel, Index::of(1) + Index::of(3) + -1}};
  const Access filter{{Index::of(0), Index::of(2), Index::of(3)}};
  const op::Compute space{
      {filters[0], in[1], filters[1], 3}, {0b1100}, {window, filter}, op::Product{}};
  return builder.reshape(builder.compute(space, {x, weights})[0], {filters[0], in[1]});
}

/// A lookup, products that are wide, thin and transposed, and two kinds of convolution.
void add_layers(Network& net) {
  Builder& builder = net.builder;
  const auto size = [&](int least) { return least + static_cast<int64_t>(net.random() % 23); };
  const int64_t depth = size(30), rows = size(9);
  const TensorId x = net.input("x", {rows, depth});
  builder.output("wide", net.linear("wide", x, size(9)));
  builder.output("thin", net.linear("thin", builder.slice(x, 0, 0, 1), size(9)));
  builder.begin("scores", "MatMul");
  builder.output("scores", builder.matmul(x, builder.transpose(x, {1, 0})));
  const TensorId image = builder.transpose(x, {1, 0});
  builder.begin("conv", "Conv");
  builder.output("conv", convolve(builder, image, net.weight("filters", {size(9), depth, 3})));
  builder.begin("depthwise", "Conv");
  builder.output("depthwise", convolve(builder, image, net.weight("taps", {depth, 1, 3})));
  builder.begin("lookup", "Gather");
  net.feed["ids"] = Tensor::of_integers(I32, {3}, {4, 0, -1});
  builder.output("lookup", builder.gather(net.weight("table", {size(9), depth}),
                                          builder.input("ids", I32, {3}), 0));
}

double relative_error(const Tensor& got, const Tensor& wanted) {
  double differences = 0, squares = 0;
  for (int64_t k = 0; k < got.size(); ++k) {
    differences += std::pow(got.at(k).real - wanted.at(k).real, 2);
    squares += std::pow(wanted.at(k).real, 2);
  }
  return std::sqrt(differences / squares);
}

struct Case {
  TypeChoice types;
  Words machine;
  std::string unit;
  double error;  ///< Of uniform numbers, in the wide product.
};

TEST(NarrowTypes, TilesGiveTheReferencesValuesWithTheTypesOwnError) {
  const Case cases[] = {
      {{BF16}, {}, "bf16 in matrix mode fp32", 3e-3},
      {{BF16}, mode("bf16", 16), "bf16 in matrix mode bf16", 3e-3},
      {{E4M3}, {}, "fp8 in matrix mode fp16", 3e-2},
      {{E5M2},
       mode("fp8") + Words{"tile.matrix.fp8.sums=fp16"},
       "fp8e5m2 in matrix mode fp8",
       6e-2},
      {{I8, I4}, mode("int8"), "int8 x int4 in matrix mode int8", 6e-2},
      {{Bfp8}, mode("int8"), "bfp8 in matrix mode fp16", 7e-3},
      {{Bfp8, Bfp4}, mode("bfp8", 16) + mode("bfp4", 16), "bfp8 x bfp4 in matrix mode bfp8", 8e-2},
      {{F16, I8}, mode("int8"), "fp16 x int8 in matrix mode fp16", 4e-3},
      {{{}, E2M1}, {}, "fp32 x fp4 in matrix mode fp32", 1.2e-1},
      {{{}, BF16}, {}, "fp32 x bf16 in matrix mode fp32", 1.5e-3},
  };
  for (const auto& [types, overrides, unit, error] : cases) {
    SCOPED_TRACE(unit);
    Network net;
    net.random.seed(unit.size());
    add_layers(net);
    const Machine machine = machine_with(overrides + Words{"tiles=6"});
    const Graph graph = narrowed(net.graph, types, machine);
    const Program program = compile(graph, machine, {});
    EXPECT_THAT(units_of(program), Contains(unit));
    const NamedTensors wanted = Reference(graph).step(net.feed);
    const bool has_bf16 = program.number_types().contains(BF16);
    for (const auto& [id, tensors] : run_checked(program, {net.feed}).values.stored) {
      const std::string& name = program.streams[id].name;
      EXPECT_LT(relative_error(tensors[0], wanted.at(name)), has_bf16 ? 3e-3 : 1e-3) << name;
    }
    const double made =
        relative_error(wanted.at("wide"), Reference(net.graph).step(net.feed).at("wide"));
    EXPECT_TRUE(made > error / 2 && made < 2 * error) << made;
  }
}

TEST(NarrowTypes, LoopsCutALongSumBetweenItsBlocks) {
  for (const TypeChoice& types : {TypeChoice{Bfp8}, TypeChoice{F16, I4}, TypeChoice{{}, E2M1}}) {
    Network net;
    net.builder.output("y", net.linear("y", net.input("x", {4, 100'008}), 4));
    const Machine machine =
        machine_with({"tiles=4", "tile.sram_bytes=24KiB", "tile.kernel_bytes=0"});
    const Graph graph = narrowed(net.graph, types, machine);
    const Program program = compile(graph, machine, {.scale = {.places = {{"*", Place::Remote}}}});
    EXPECT_LE(program.chips[0].memory.peak(), machine.tile.sram_bytes);
    const auto stored = run_checked(program, {net.feed}).values.stored;
    EXPECT_LT(relative_error(stored.begin()->second[0], Reference(graph).step(net.feed).at("y")),
              3e-3);
  }
}

TEST(NarrowTypes, TheHostQuantisesAsTheTilesDo) {
  for (const DType type : {E4M3, E2M1, I8, I4, Bfp8, Bfp4}) {
    for (const int dim : {0, 1, 2}) {
      Network net;
      const Shape shape = {35, 3, 2};
      const TensorId w = net.weight("w", shape);
      const op::Stored stored = *net.graph.ops.back().as<op::Stored>();
      const Quantisation how =
          quantisation_for(type, shape, AxisSet::of(dim) | AxisSet::of(2), dim);
      net.builder.output("host", quantise_on_host(net.builder, stored, {F32, shape}, how));
      net.builder.output("tiles", quantise_on_tiles(net.builder, w, how));
      const NamedTensors results = Reference(net.graph).step({});
      EXPECT_LT(relative_error(results.at("host"), results.at("tiles")), 1e-6) << name_of(type);
    }
  }
}

TEST(NarrowTypes, TheHostsVectorCodeGivesWhatTheReferenceDoes) {
  Network net;
  const TensorId x = net.input("x", {5, 37, 3});
  const Quantisation how = quantisation_for(I4, {5, 37, 3}, {}, 1);
  quantise_on_tiles(net.builder, x, how);
  Table<TensorId, Tensor> values(net.graph.tensors.size());
  values[x] = net.feed["x"];
  int compared = 0;
  for (const Op& op : std::span(net.graph.ops).subspan(1)) {
    std::vector<Tensor> inputs;
    for (const TensorId input : op.inputs) inputs.push_back(values[input]);
    values[op.outputs[0]] = evaluate(net.graph, op, inputs)[0];
    if (!op.as<op::Compute>() || !op.as<op::Compute>()->reduced.empty()) continue;
    EXPECT_EQ(evaluate_as_vertex(net.graph, op, inputs), values[op.outputs[0]]);
    ++compared;
  }
  EXPECT_EQ(compared, 3);
}

TEST(NarrowTypes, ScalesFollowTheValuesOverTheWholeRange) {
  for (const DType type : {E4M3, I8, Bfp8}) {
    Network net;
    const TensorId x = net.input("x", {3, 16});
    net.builder.output("y", net.builder.matmul(x, net.weight("w", {16, 4})));
    Tensor& fed = net.feed["x"];
    for (int64_t k = 0; k < fed.size(); ++k)
      fed.set(k, {fed.at(k).real * (k < 16 ? 5000 : k < 32 ? 1e-3 : 0)});
    const Machine machine = machine_with(mode("fp8") + Words{"tile.matrix.fp8.sums=fp16"});
    const Program program = compile(narrowed(net.graph, {type}, machine), machine, {});
    const std::vector<double> got =
        run_checked(program, {net.feed}).values.stored.begin()->second[0].reals();
    const std::vector<double> wanted = Reference(net.graph).step(net.feed).at("y").reals();
    for (size_t k = 0; k < got.size(); ++k)
      EXPECT_NEAR(got[k], wanted[k], k < 4 ? 1000 : k < 8 ? 2e-4 : 0) << name_of(type);
  }
}

TEST(NarrowTypes, WeightsTakeTheirBitsAndTheirScales) {
  const std::map<DType, double> bits = {
      {BF16, 16}, {E4M3, 8 + 8 / 256.0}, {I8, 8 + 32 / 256.0}, {Bfp8, 8.5}, {I4, 4.5}, {Bfp4, 4.5}};
  for (const auto& [type, each] : bits) {
    Network net;
    net.builder.output("y",
                       net.builder.matmul(net.input("x", {1, 256}), net.weight("w", {256, 64})));
    const Machine machine = machine_with({});
    Bytes stored = 0;
    const Program program = compile(narrowed(net.graph, {{}, type}, machine), machine, {});
    for (const Resident& weight : program.chips[0].residents)
      stored += bytes_of(weight.layout.type, element_count(weight.layout.shape));
    EXPECT_EQ(stored, each * 256 * 64 / 8) << name_of(type);
  }
}

TEST(NarrowTypes, AModeSavesTheConversionAndPassesMultiplyItsTime) {
  Network net;
  net.builder.output("y",
                     net.builder.matmul(net.input("x", {512, 256}), net.weight("w", {256, 256})));
  const auto timed = [&](DType type, const Words& overrides) {
    const Machine machine = machine_with(overrides + Words{"tiles=1", "tile.sram_bytes=4MiB"});
    const Program program = compile(narrowed(net.graph, {type}, machine), machine, {});
    return simulate(program, machine, {}, {}).timing;
  };
  const Timing converted = timed(E4M3, {}), own = timed(E4M3, mode("fp8", 16));
  const Timing twice = timed(E4M3, mode("fp8", 16) + Words{"tile.matrix.fp8.passes=2"});
  constexpr int64_t kProducts = 512 * 256 * 256;
  EXPECT_GT(converted.cycles, own.cycles + (512 + 256) * 256 / 4);
  EXPECT_NEAR(twice.cycles - own.cycles, kProducts / 32, kProducts / 32 / 20);
  EXPECT_EQ(converted.activity.fp16_products, kProducts);
  EXPECT_EQ(own.activity.fp8_products, kProducts);
  EXPECT_EQ(twice.activity.fp8_products, 2 * kProducts);
}

TEST(NarrowTypes, IntegerSumsAreExactBeyondFp32) {
  for (const Words& overrides : {Words{}, mode("int8")}) {
    Network net;
    Builder& builder = net.builder;
    const auto operand = [&](const std::string& name, const Shape& shape) {
      std::vector<int64_t> values(element_count(shape));
      for (int64_t& value : values) value = 255 - static_cast<int64_t>(net.random() % 9);
      net.feed[name] = Tensor::of_integers(U8, shape, values);
      return builder.map({builder.input(name, U8, shape), builder.scalar(U8, 3)},
                         [](const auto& v) { return v[0].to(I32) - v[1].to(I32); });
    };
    const TensorId left = operand("a", {9, 700});
    builder.output("exact", builder.matmul(left, operand("b", {700, 9})));
    const Machine machine = machine_with(overrides + Words{"tiles=2"});
    const Program program = compile(narrowed(net.graph, {}, machine), machine, {});
    EXPECT_THAT(units_of(program), ElementsAre(overrides.empty() ? "uint8 in matrix mode fp16"
                                                                 : "uint8 in matrix mode int8"));
    expect_reference(net.graph, program, {net.feed});
  }
}

TEST(NarrowTypes, KeptNodesStayIn16Bits) {
  Network net;
  net.builder.output("y",
                     net.linear("second", net.linear("first", net.input("x", {16, 32}), 32), 32));
  const Machine machine = machine_with({"tiles=1"});
  EXPECT_THAT(units_of(compile(narrowed(net.graph, {E4M3, I4, {"fir*"}}, machine), machine, {})),
              ElementsAre("fp16 in matrix mode fp16", "fp8 x int4 in matrix mode fp16"));
  EXPECT_THAT([&] { narrowed(net.graph, {E4M3, {}, {"third"}}, machine); },
              RefusesWith("--keep 'third' matches none of the model's nodes"));
  EXPECT_THAT([&] { narrowed(net.graph, {F16, F32}, machine); },
              RefusesWith("node 'first' computes in fp16"));
}

TEST(NarrowTypes, AProgramNeedsItsModes) {
  Network net;
  net.builder.output("y", net.linear("fc", net.input("x", {16, 32}), 32));
  const Machine machine = machine_with(mode("fp8"));
  const Program program = compile(narrowed(net.graph, {E4M3}, machine), machine, {});
  EXPECT_THAT([&] { simulate(program, machine_with({}), {}, {}); },
              RefusesWith("node 'fc': the matrix unit cannot sum fp8 in fp32; its modes are fp16, "
                          "fp16_partials, fp32"));
}

}  // namespace
}  // namespace quiltsim
