#include "compiler/onnx/operators.h"

#include <cmath>
#include <numeric>

#include "text_model.h"

namespace quiltsim {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(Operators, ManualIsCurrent) {
  const std::filesystem::path path = QUILTSIM_SOURCE_DIR "/docs/operators.md";
  if (std::getenv("QUILTSIM_UPDATE_DOCS") != nullptr) std::ofstream(path) << operator_manual();
  EXPECT_EQ(MappedFile(path).bytes(), operator_manual()) << "Run with QUILTSIM_UPDATE_DOCS=1";
}

TEST(Pool, AverageCountsPaddingButNotOverhang) {
  const auto pool = [](const std::string& pads) {
    return run_text(
        "(float[1,1,5] x) => (float y) { y = AveragePool<kernel_shape=[2], strides=[2],"
        "ceil_mode=1, count_include_pad=1, pads=" +
            pads + ">(x) }",
        {{"x", counting({1, 1, 5}, 1)}});
  };
  EXPECT_THAT(pool("[0,0]"), Holds({1, 1, 3}, {1.5, 3.5, 5}));
  EXPECT_THAT(pool("[0,1]"), Holds({1, 1, 3}, {1.5, 3.5, 2.5}));
}

TEST(Pool, DropsAWindowThatStartsPastTheInput) {
  EXPECT_THAT(run_text("(float[1,1,12,12] x) => (float y) {"
                       "y = MaxPool<kernel_shape=[1,1], strides=[2,2], ceil_mode=1>(x) }",
                       {{"x", counting({1, 1, 12, 12})}})
                  .shape,
              ElementsAre(1, 1, 6, 6));
}

TEST(Pool, IndicesTakeTheFirstMaximumAndCountPlanes) {
  EXPECT_THAT(run_text("(float[1,2,3] x) => (int64 y) {"
                       "m, y = MaxPool<kernel_shape=[2], pads=[1,0]>(x) }",
                       {{"x", floats({1, 2, 3}, {-1, -1, 5, 3, 2, 2})}}),
              Holds({1, 2, 3}, {0, 0, 2, 3, 3, 4}));
}

TEST(Conv, SamePaddingAllowsForDilation) {
  const Tensor y = run_text(
      "(float[1,1,22] x) => (float y) <float[1,1,3] w = {1, 0, 100}> {"
      R"(y = Conv<dilations=[2], auto_pad="SAME_UPPER">(x, w) })",
      {{"x", counting({1, 1, 22}, 1)}});
  ASSERT_THAT(y.shape, ElementsAre(1, 1, 22));
  EXPECT_EQ(y.reals().front(), 300);
  EXPECT_EQ(y.reals().back(), 20);
}

TEST(Conv, TransposedSamePaddingMultipliesBySteps) {
  EXPECT_THAT(run_text("(float[1,1,4,4] x, float[1,1,3,3] w) => (float y) {"
                       R"(y = ConvTranspose<strides=[2,2], auto_pad="SAME_UPPER">(x, w) })",
                       {{"x", counting({1, 1, 4, 4})}, {"w", counting({1, 1, 3, 3})}})
                  .shape,
              ElementsAre(1, 1, 8, 8));
}

TEST(Conv, ManyGroupsAreOneProduct) {
  const Graph graph = import_text(
                          "(float[1,10240,8] x, float[10240,1,3] w) => (float y) {"
                          "y = Conv<group=10240>(x, w) }")
                          .graph;
  EXPECT_LE(graph.ops.size(), 5);
  EXPECT_THAT(graph.ops[2].as<op::Compute>()->extents, ElementsAre(1, 10240, 1, 6, 1, 3));
}

TEST(Conv, TakesComputedWeightsAndUnequalSides) {
  EXPECT_THAT(run_text("(float[1,1,2,3] x) => (float y) <float[1,1,1,2] v = {-1, -10}> {"
                       "w = Neg(v) y = Conv(x, w) }",
                       {{"x", counting({1, 1, 2, 3})}}),
              Holds({1, 1, 2, 2}, {10, 21, 43, 54}));
}

/// The two are adjoint: <Conv(x, w), g> equals <x, ConvTranspose(g, w)>.
TEST(Conv, TransposeIsTheAdjoint) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) { return low + int(random() % (high - low + 1)); };
  const auto dot = [](const Tensor& left, const Tensor& right) {
    const std::vector<double> values = left.reals();
    return std::inner_product(values.begin(), values.end(), right.reals().begin(), 0.0);
  };
  for (int trial = 0; trial < 60; ++trial) {
    const int groups = between(1, 2), taps = between(1, 4), stride = between(1, 3);
    const int dilation = between(1, 2), before = between(0, 2), after = between(0, 2);
    const int size = between(7, 12);
    const Tensor x = random_tensor(random, DType::F32, {2, 2 * groups, size});
    const Tensor w = random_tensor(random, DType::F32, {3 * groups, 2, taps});
    const auto apply = [&](const std::string& head, const Tensor& input) {
      return run_text(fmt::format("(float[a,b,c] x, float[d,e,f] w) => (float y) {{ y = {}group={},"
                                  "strides=[{}], dilations=[{}], pads=[{},{}]>(x, w) }}",
                                  head, groups, stride, dilation, before, after),
                      {{"x", input}, {"w", w}});
    };
    const Tensor y = apply("Conv<", x);
    const Tensor g = random_tensor(random, DType::F32, y.shape);
    const int rest = (before + size + after - (taps - 1) * dilation - 1) % stride;
    const Tensor back = apply(fmt::format("ConvTranspose<output_padding=[{}],", rest), g);
    ASSERT_EQ(back.shape, x.shape);
    EXPECT_NEAR(dot(y, g), dot(x, back), 1e-4);
  }
}

TEST(Softmax, DefaultAxisFollowsTheOpset) {
  const std::string text = "(float[2,3,4] x) => (float y) { y = Softmax(x) }";
  const NamedTensors feed = {{"x", Tensor(DType::F32, {2, 3, 4})}};
  EXPECT_THAT(run_text(text, feed, 11).reals(), Each(testing::DoubleNear(1.0 / 12, 1e-7)));
  EXPECT_THAT(run_text(text, feed, 13).reals(), Each(0.25));
}

Tensor slice_of_ten(int64_t start, int64_t end, int64_t step) {
  const auto one = [](int64_t value) { return Tensor::of_integers(DType::I64, {1}, {value}); };
  return run_text(
      "(float[10] x, int64[1] s, int64[1] e, int64[1] t) => (float y) {"
      "y = Slice(x, s, e, _, t) }",
      {{"x", counting({10})}, {"s", one(start)}, {"e", one(end)}, {"t", one(step)}});
}

TEST(Slice, StepsBackAndClampsHugeEnds) {
  EXPECT_THAT(slice_of_ten(9, 0, -3), Holds({3}, {9, 6, 3}));
  EXPECT_THAT(slice_of_ten(7, INT64_MAX, 1), Holds({3}, {7, 8, 9}));
  EXPECT_THAT(slice_of_ten(INT64_MAX, INT64_MIN, -4), Holds({3}, {9, 5, 1}));
  EXPECT_THAT(slice_of_ten(2, INT64_MAX, INT64_MAX), Holds({1}, {2}));
  EXPECT_THAT(slice_of_ten(5, 2, 1), Holds({0}, {}));
}

TEST(Shapes, EmptyTensorsAndScalarsKeepTheirShapes) {
  EXPECT_THAT(run_text("(float[2,0] x, float[0,3] w) => (float y) { y = MatMul(x, w) }",
                       {{"x", counting({2, 0})}, {"w", counting({0, 3})}}),
              Holds({2, 3}, {0, 0, 0, 0, 0, 0}));
  EXPECT_THAT(run_text("(float[0,3] x) => (float y) { y = ReduceMean<axes=[1]>(x) }",
                       {{"x", counting({0, 3})}}),
              Holds({0, 1}, {}));
  const NamedTensors feed = {{"a", floats({}, {2})}, {"b", floats({1}, {3})}};
  EXPECT_THAT(run_text("(float a, float[1] b) => (float y) { y = Mul(a, a) }", feed),
              Holds({}, {4}));
  EXPECT_THAT(run_text("(float a, float[1] b) => (float y) { y = Mul(a, b) }", feed),
              Holds({1}, {6}));
}

TEST(Clip, AnEmptyNameLeavesAnInputOut) {
  EXPECT_THAT(run_text("(float[3] x) => (float y) <float top = {0}> { y = Clip(x, _, top) }",
                       {{"x", counting({3}, -1)}}),
              Holds({3}, {-1, 0, 0}));
}

TEST(Gather, EvenlySpacedConstantIndicesAreAView) {
  const std::string text = "(float[4] x) => (float y) <int64[2] i = {-1, 1}> { y = Gather(x, i) }";
  EXPECT_THAT(run_text(text, {{"x", counting({4})}}), Holds({2}, {3, 1}));
  for (const Op& op : import_text(text).graph.ops) EXPECT_FALSE(op.as<op::Compute>());
}

TEST(Gather, RefusesIndicesOutOfRange) {
  EXPECT_THAT([] { import_text("(float[4] x) => (float y) <int64 i = {4}> { y = Gather(x, i) }"); },
              RefusesWith("index 4 is outside -4 to 3"));
  EXPECT_THAT(
      [] {
        run_text("(float[3,2] x) => (float y) <int64[2] i = {0, 2}> { y = GatherND(x, i) }",
                 {{"x", counting({3, 2})}});
      },
      RefusesWith("is outside"));
}

TEST(Scatter, RepeatedIndicesAddOrTheLastWins) {
  const auto scatter = [](const std::string& attributes) {
    return run_text(
        "(float[3] x) => (float y) <int64[2] i = {1, -2}, float[2] u = {10, 20}> {"
        "y = ScatterElements" +
            attributes + "(x, i, u) }",
        {{"x", counting({3})}});
  };
  EXPECT_THAT(scatter(""), Holds({3}, {0, 20, 2}));
  EXPECT_THAT(scatter(R"(<reduction="add">)"), Holds({3}, {0, 31, 2}));
}

TEST(Loss, RefusesLabelsOutOfRange) {
  for (const int64_t label : {-1, 3}) {
    EXPECT_THAT(
        [&] {
          run_text("(float[1,3] x, int64[1] t) => (float y) { y = SoftmaxCrossEntropyLoss(x, t) }",
                   {{"x", counting({1, 3})}, {"t", Tensor::of_integers(DType::I64, {1}, {label})}});
        },
        RefusesWith("is outside"));
  }
}

TEST(TopK, MatchesAStableSort) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<double> values(9), order(9);
    for (double& value : values) value = double(random() % 5);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](double k) { return values[size_t(k)]; });
    order.resize(6);
    EXPECT_THAT(
        run_text("(float[9,1] x) => (int64 y) <int64[1] k = {6}> { v, y = TopK<axis=0>(x, k) }",
                 {{"x", floats({9, 1}, values)}}),
        Holds({6, 1}, order));
  }
}

TEST(Einsum, ChainsThreeOperands) {
  const NamedTensors feed = {{"a", counting({2, 2})}};
  EXPECT_EQ(
      run_text(R"((float[2,2] a) => (float y) { y = Einsum<equation="ij,jk,kl">(a, a, a) })", feed),
      run_text("(float[2,2] a) => (float y) { b = MatMul(a, a) y = MatMul(b, a) }", feed));
}

TEST(Resize, WholeNearestFactorsAreViews) {
  const std::string text = "(float[2] x) => (float y) <float[1] s = {3}> { y = Resize(x, _, s) }";
  EXPECT_THAT(run_text(text, {{"x", counting({2})}}), Holds({6}, {0, 0, 0, 1, 1, 1}));
  for (const Op& op : import_text(text).graph.ops) EXPECT_FALSE(op.as<op::Compute>());
}

TEST(Recurrent, ShortSequencesStopEarlyInBothDirections) {
  EXPECT_THAT(run_text("(float[3,1,1] x) => (float y) <float[2,1,1] w = {1, 1}, int32[1] n = {2}> {"
                       R"(y = RNN<direction="bidirectional", activations=["Relu", "Relu"]>)"
                       "(x, w, w, _, n) }",
                       {{"x", counting({3, 1, 1}, 1)}}),
              Holds({3, 2, 1, 1}, {1, 3, 3, 2, 0, 0}));
}

TEST(Attention, SharesKeysWithinGroupsAndIsCausal) {
  EXPECT_THAT(
      run_text("(float[1,4,2,1] q, float[1,2,2,1] v) => (float y) {"
               "y = Attention<is_causal=1>(q, v, v) }",
               {{"q", Tensor(DType::F32, {1, 4, 2, 1})}, {"v", counting({1, 2, 2, 1})}}, 23),
      Holds({1, 4, 2, 1}, {0, 0.5, 0, 0.5, 2, 2.5, 2, 2.5}));
}

TEST(RotaryEmbedding, TurnsPairsInEitherArrangement) {
  const auto quarter_turn = [](int interleaved) {
    return run_text(fmt::format("(float[1,1,1,4] x) => (float y)"
                                "<float[1,1,2] c = {{0, 0}}, float[1,1,2] s = {{1, 1}}>"
                                "{{ y = RotaryEmbedding<interleaved={}>(x, c, s) }}",
                                interleaved),
                    {{"x", counting({1, 1, 1, 4}, 1)}}, 23);
  };
  EXPECT_THAT(quarter_turn(0), Holds({1, 1, 1, 4}, {-3, -4, 1, 2}));
  EXPECT_THAT(quarter_turn(1), Holds({1, 1, 1, 4}, {-2, 1, -4, 3}));
}

TEST(Norm, RmsDoesNotCentre) {
  EXPECT_THAT(run_text("(float[2] x) => (float y) <float[2] s = {5, 10}> {"
                       "y = RMSNormalization<epsilon=0.0>(x, s) }",
                       {{"x", floats({2}, {1, 7})}}, 23),
              Holds({2}, {1, 14}, 1e-5));
}

TEST(Norm, GroupScalesFollowTheOpset) {
  const auto normalise = [](const Tensor& scale, int opset) {
    return run_text(
        "(float[1,2,1] x, float[n] s) => (float y) {"
        "y = GroupNormalization<num_groups=1, epsilon=0.0>(x, s, s) }",
        {{"x", counting({1, 2, 1})}, {"s", scale}}, opset);
  };
  EXPECT_THAT(normalise(floats({1}, {3}), 18), Holds({1, 2, 1}, {0, 6}));
  EXPECT_THAT(normalise(floats({2}, {3, 4}), 21), Holds({1, 2, 1}, {0, 8}));
}

TEST(Norm, OldBatchNormsMaySetSpatialToZero) {
  EXPECT_THAT(run_text("(float[1,1,2] x) => (float y) <float[1] k = {4}> {"
                       "y = BatchNormalization<spatial=0, epsilon=0.0>(x, k, k, k, k) }",
                       {{"x", counting({1, 1, 2})}}, 7),
              Holds({1, 1, 2}, {-4, -2}));
}

TEST(Norm, TrainingUpdatesRunningStatisticsWithTheBiasedVariance) {
  const std::string text =
      "(float[2,1] x) => (float mean, float variance)"
      "<float[1] s = {1}, float[1] m = {0}, float[1] v = {0}> {"
      "y, mean, variance = BatchNormalization<training_mode=1, momentum=0.5>(x, s, s, m, v) }";
  const NamedTensors feed = {{"x", floats({2, 1}, {2, 6})}};
  for (const bool training : {false, true}) {
    Reference model(import_text(text, {.training = training}).graph);
    model.step(feed);
    const NamedTensors second = model.step(feed);
    EXPECT_THAT(second.at("mean"), Holds({1}, {training ? 3.0 : 2.0}));
    EXPECT_THAT(second.at("variance"), Holds({1}, {training ? 3.0 : 2.0}));
  }
}

TEST(Dropout, MasksDifferByStepAndNode) {
  Reference model(import_text("(float[40,50] x) => (float y, float z)"
                              "<float r = {0.25}, int64 on = {1}> { t = Cast<to=9>(on)"
                              "y = Dropout(x, r, t) z = Dropout(x, r, t) }",
                              {.training = true})
                      .graph);
  const NamedTensors feed = {{"x", floats({40, 50}, std::vector<double>(2000, 3))}};
  const NamedTensors first = model.step(feed);
  const std::vector<double> y = first.at("y").reals();
  EXPECT_THAT(y, Each(testing::AnyOf(0, 4)));
  EXPECT_NEAR(std::ranges::count(y, 0), 500, 80);
  EXPECT_NE(first.at("y"), first.at("z"));
  EXPECT_NE(first.at("y"), model.step(feed).at("y"));
}

TEST(Random, NormalHasItsMeanAndScale) {
  const std::vector<double> y =
      run_text("() => (float y) { y = RandomNormal<shape=[100,100], mean=5.0, scale=2.0>() }")
          .reals();
  const double mean = std::accumulate(y.begin(), y.end(), 0.0) / 1e4;
  EXPECT_NEAR(mean, 5, 0.1);
  EXPECT_NEAR(std::inner_product(y.begin(), y.end(), y.begin(), 0.0) / 1e4 - mean * mean, 4, 0.25);
}

TEST(Recurrent, ActivationsTakeTheirParametersInTurn) {
  EXPECT_THAT(run_text("(float[1,1,1] x) => (float y) <float[2,1,1] w = {1, 1}> {"
                       R"(y = RNN<direction="bidirectional", activations=["LeakyRelu", "Affine"],)"
                       "activation_alpha=[0.5, 3.0], activation_beta=[1.0]>(x, w, w) }",
                       {{"x", floats({1, 1, 1}, {-2})}}),
              Holds({1, 2, 1, 1}, {-1, -5}));
}

TEST(CumProd, StartsFromOne) {
  EXPECT_THAT(run_text("(float[3] x) => (float y) <int64 a = {0}> {"
                       "y = CumProd<exclusive=1, reverse=1>(x, a) }",
                       {{"x", counting({3}, 2)}}, 26),
              Holds({3}, {12, 4, 1}));
}

TEST(TensorScatter, WritesEachRowAtItsOwnPlace) {
  EXPECT_THAT(
      run_text("(float[2,3] x) => (float y) <float[2,2] u = {6, 7, 8, 9}, int64[2] at = {1, 2}>"
               R"({ y = TensorScatter<axis=1, mode="circular">(x, u, at) })",
               {{"x", counting({2, 3})}}, 24),
      Holds({2, 3}, {0, 6, 7, 9, 4, 8}));
}

TEST(Attention, CausalQueriesEndAtTheLastKeyInUse) {
  EXPECT_THAT(
      run_text("(float[2,1,4,1] v) => (float y) <float[2,1,2,1] q = {0, 0, 0, 0},"
               "int64[2] used = {3, 1}> { y = Attention<is_causal=1>(q, v, v, _, _, _, used) }",
               {{"v", counting({2, 1, 4, 1}, 1)}}, 24),
      Holds({2, 1, 2, 1}, {1.5, 2, 0, 5}));
}

TEST(BitCast, KeepsEveryHalfThatIsANumber) {
  Tensor bits(DType::U16, {1 << 16});
  for (int64_t k = 0; k < bits.size(); ++k) {
    const bool is_nan = (k & 0x7fff) > 0x7c00;
    bits.set(k, scalar_of(DType::U16, is_nan ? 0x7e00 : static_cast<double>(k)));
  }
  const NamedTensors results = Reference(import_text("(uint16[65536] x) => (float16 f, uint16 y) {"
                                                     "f = BitCast<to=10>(x) y = BitCast<to=4>(f) }",
                                                     {}, 26)
                                             .graph)
                                   .step({{"x", bits}});
  EXPECT_TRUE(results.at("y") == bits);
  constexpr int kBytesBeforeNan = 2 * 0x7c01;
  EXPECT_TRUE(std::equal(bits.bytes.begin(), bits.bytes.begin() + kBytesBeforeNan,
                         results.at("f").bytes.begin()));
}

}  // namespace
}  // namespace quiltsim
