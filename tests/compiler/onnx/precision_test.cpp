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

TEST(Precision, DoublesBecomeFloatsOnlyOnRequest) {
  const Graph model = import_text("(double[1] x) => (double y) { y = Neg(x) }").graph;
  for (const std::optional<DType> asked : {std::optional<DType>(), std::optional(DType::F32)}) {
    Graph graph = model;
    set_precision(graph, asked);
    for (const TensorInfo& tensor : graph.tensors)
      EXPECT_EQ(tensor.type, asked.value_or(DType::F64));
    EXPECT_EQ(graph.ops.back().as<op::Output>()->host_type, DType::F64);
  }
}

TEST(Precision, AnOperatorsWideArithmeticIsNoFp64) {
  Graph graph = import_text("(float[2] x) => (float y) { y = ReduceL2(x) }").graph;
  set_precision(graph, std::nullopt);
  for (const ExprNode& node : std::get<Expr>(graph.ops[1].as<op::Compute>()->body).nodes) {
    EXPECT_NE(node.type, DType::F64);
  }
}

TEST(Precision, SpeltOutNormsKeepTheirStatistics) {
  for (const std::string variance :
       {"s = Pow(x, two) v = ReduceMean(s)", "s = Mul(x, x) t = ReduceSum(s) v = Div(t, two)",
        "m = ReduceMean(x) c = Sub(x, m) s = Mul(c, c) v = ReduceMean(s)"}) {
    EXPECT_THAT(run_in_fp16("(float[2] x) => (float y) <float two = {2}> {" + variance +
                                " d = Sqrt(v) y = Div(x, d) }",
                            {{"x", floats({2}, {300, -300})}}),
                Holds({2}, {1, -1}, 1e-3))
        << variance;
  }
}

TEST(Precision, AMeanThatMeetsAMeanOfSquaresStaysWide) {
  EXPECT_THAT(run_in_fp16("(float[2] x) => (float y) { m = ReduceMean(x) s = Mul(x, x) "
                          "a = ReduceMean(s) b = Mul(m, m) y = Sub(a, b) }",
                          {{"x", floats({2}, {299, 301})}}),
              Holds({1}, {1}));
}

TEST(Precision, PositionsAndAnglesStayWide) {
  const double wanted = std::cos(4001 * 0.7);
  EXPECT_THAT(run_in_fp16("(int64[1] x) => (float y) <float[1] rate = {0.7}> {"
                          "p = Cast<to = 1>(x) a = Mul(p, rate) y = Cos(a) }",
                          {{"x", Tensor::of_integers(DType::I64, {1}, {4001})}}),
              Holds({1}, {wanted}, 2e-3));
  EXPECT_THAT(run_in_fp16("(float[1,1] x) => (float y) <float[1,1] rate = {0.7}> {"
                          "a = MatMul(x, rate) y = Cos(a) }",
                          {{"x", floats({1, 1}, {4001})}}),
              Holds({1, 1}, {wanted}, 2e-3));
}

TEST(Precision, AMaskMadeFromIntegersSaturates) {
  EXPECT_THAT(run_in_fp16("(float[2] x, int64[2] m) => (float y) <float low = {-3.4e38}> {"
                          "f = Cast<to = 1>(m) b = Mul(f, low) s = Add(x, b) y = Softmax(s) }",
                          {{"x", floats({2}, {0, 0})},
                           {"m", Tensor::of_integers(DType::I64, {2}, {1, 1})}}),
              Holds({2}, {0.5, 0.5}));
}

TEST(Precision, WhatTheModelCastsUpStaysWide) {
  EXPECT_THAT(run_in_fp16("(float16[1] x) => (float16 y) { w = Cast<to = 1>(x) e = Exp(w) "
                          "l = Log(e) y = Cast<to = 10>(l) }",
                          {{"x", floats({1}, {20})}}),
              Holds({1}, {20}));
}

}  // namespace
}  // namespace quiltsim
