#include "compiler/training/training.h"
#include "text_model.h"

namespace quiltsim {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

/// The gradient of the mean of y.
Tensor slope(const std::string& text, const Tensor& x) {
  const TrainingOptions options{
      .loss = LossKind::Output, .loss_output = "y", .input_gradients = true};
  const Graph graph = grow_training(import_text(text, {.training = true}).graph, options).graph;
  return Reference(graph).step({{"x", x}}).at("x.grad");
}

TEST(Gradient, OfANormAtZeroIsZero) {
  for (const std::string norm : {"y = ReduceL2(x)", "s = Mul(x, x) t = ReduceSum(s) y = Sqrt(t)",
                                 "s = ReduceSumSquare(x) y = Pow(s, p)"}) {
    EXPECT_THAT(
        slope("(float[2] x) => (float y) <float p = {0.25}> {" + norm + "}", floats({2}, {0, 0})),
        Holds({2}, {0, 0}))
        << norm;
  }
}

TEST(Gradient, AtABoundFollowsPyTorch) {
  const auto at_zero = [](const std::string& node) {
    return slope(
               "(float[1] x) => (float y) <float low = {0}, float one = {1}, float six = {6}> {y "
               "= " +
                   node + "}",
               floats({1}, {0}))
        .reals()[0];
  };
  EXPECT_EQ(at_zero("Clip(x, low, one)"), 1);
  EXPECT_EQ(at_zero("Clip(x, low, six)"), 0);
  EXPECT_EQ(at_zero("Relu(x)"), 0);
  EXPECT_EQ(at_zero("Max(x, low)"), 0.5);
}

TEST(Gradient, OfAFullyMaskedRowIsZero) {
  EXPECT_THAT(slope("(float[2] x) => (float y) <float zero = {0}> {"
                    "s = Softmax(x) bad = IsNaN(s) y = Where(bad, zero, s) }",
                    floats({2}, {-kInf, -kInf})),
              Holds({2}, {0, 0}));
}

Tensor attend(const std::string& node, const Tensor& mask) {
  return run_text("(float[1,1,2,1] x, float[2,2] m) => (float y) {" + node + "}",
                  {{"x", counting({1, 1, 2, 1}, 1)}, {"m", mask}}, 23);
}

TEST(Attention, AFullyMaskedRowGivesZerosAndTheCapKeepsTheMask) {
  const Tensor mask = floats({2, 2}, {0, -kInf, -kInf, -kInf});
  EXPECT_THAT(attend("y = Attention<softcap = 1.0>(x, x, x, m)", mask),
              Holds({1, 1, 2, 1}, {1, 0}));
}

TEST(Attention, ModeOneIsAfterTheCapAndModeTwoAfterTheMask) {
  const auto stage = [](int mode) {
    return attend(
               fmt::format(
                   "a, b, c, y = Attention<softcap = 1.0, qk_matmul_output_mode = {}>(x, x, x, m)",
                   mode),
               floats({2, 2}, {5, 0, 0, 0}))
        .reals()[0];
  };
  EXPECT_NEAR(stage(1), std::tanh(1), 1e-6);
  EXPECT_NEAR(stage(2), std::tanh(1) + 5, 1e-6);
}

TEST(Dropout, DrawsANewMaskForEachBatch) {
  Reference reference(
      import_text("(float[64] x) => (float y) <float ratio = {0.5}, int64 one = {1}> {"
                  "on = Cast<to = 9>(one) y = Dropout(x, ratio, on) }",
                  {.row_batches = 2})
          .graph);
  const NamedTensors feed = {{"x", counting({64}, 1)}};
  const Tensor first = reference.step(feed).at("y");
  EXPECT_NE(reference.step(feed).at("y"), first);
}

TEST(FilledWeights, AreStoredLikeRealOnes) {
  const Graph graph =
      import_text(
          "(float[1,2] x) => (float y) <int64[2] s = {2, 3}, int64[1] t = {3}> {"
          "w = ConstantOfShape<value = float[1] {2}>(s) b = ConstantOfShape(t) y = Gemm(x, w, b) }")
          .graph;
  for (const Op& op : graph.ops) {
    if (op.origin.kind != "ConstantOfShape") continue;
    EXPECT_FALSE(op.as<op::Broadcast>());
  }
  EXPECT_THAT(Reference(graph).step({{"x", counting({1, 2}, 1)}}).at("y"),
              Holds({1, 3}, {6, 6, 6}));
}

}  // namespace
}  // namespace quiltsim
