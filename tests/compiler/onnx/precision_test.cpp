#include "compiler/passes/precision.h"

#include "text_model.h"

namespace quiltsim {
namespace {

Tensor run_in_fp16(const std::string& text, const NamedTensors& feed) {
  Graph graph = import_text(text).graph;
  set_precision(graph, DType::F16);
  return Reference(graph).step(feed).at("y");
}

TEST(Precision, MasksSaturate) {
  const Tensor y = run_in_fp16(
      "(float[2] x) => (float y) <float mask = {-3.4e38}, float[2] hidden = {0, 1}> {"
      "bias = Mul(hidden, mask) sum = Add(x, bias) y = Softmax(sum) }",
      {{"x", counting({2})}});
  EXPECT_EQ(y.type, DType::F32);
  EXPECT_THAT(y, Holds({2}, {1, 0}));
}

TEST(Precision, FillsSaturate) {
  EXPECT_THAT(run_in_fp16("(float[1] x) => (float y) <int64[2] p = {1, 0}, float v = {-1.0e30}> {"
                          "y = Pad(x, p, v) }",
                          {{"x", counting({1})}}),
              Holds({2}, {-65504, 0}));
}

TEST(Precision, ValuesAreReallyRounded) {
  EXPECT_THAT(run_in_fp16("(float[1] x) => (float y) <float one = {1}> { y = Add(x, one) }",
                          {{"x", floats({1}, {2048})}}),
              Holds({1}, {2048}));
}

TEST(Precision, MeansAndNormsDoNotOverflow) {
  const NamedTensors feed = {{"x", floats({4}, {30000, 30000, 30000, 30000})}};
  EXPECT_THAT(run_in_fp16("(float[4] x) => (float y) { y = ReduceMean(x) }", feed),
              Holds({1}, {30000}));
  EXPECT_THAT(run_in_fp16("(float[4] x) => (float y) { y = ReduceL2(x) }", feed),
              Holds({1}, {60000}));
}

TEST(Precision, StatisticsStayWideUntilAnOpNeedsOneType) {
  Graph graph = import_text(
                    "(float[1,2] x) => (float y) <float[2] s = {1, 1}> {"
                    "n, mean = LayerNormalization(x, s) y = MatMul(mean, x) }")
                    .graph;
  set_precision(graph, DType::F16);
  for (const Op& op : graph.ops) {
    if (op.as<op::Norm>()) {
      EXPECT_EQ(graph.type(op.outputs[1]), DType::F32);
    } else if (op.inputs.size() == 2) {
      EXPECT_EQ(graph.type(op.inputs[0]), DType::F16);
    }
  }
  EXPECT_THAT(Reference(graph).step({{"x", counting({1, 2}, 1)}}).at("y"), Holds({1, 2}, {1.5, 3}));
}

TEST(Precision, DoublesBecomeFloatsOnTheChipOnly) {
  Graph graph = import_text("(double[1] x) => (double y) { y = Neg(x) }").graph;
  set_precision(graph, std::nullopt);
  for (const TensorInfo& tensor : graph.tensors) EXPECT_EQ(tensor.type, DType::F32);
  EXPECT_EQ(graph.ops.back().as<op::Output>()->host_type, DType::F64);
}

}  // namespace
}  // namespace quiltsim
