// onnxruntime's operators, each against the same arithmetic in ONNX's own.

#include "compiler/passes/passes.h"
#include "text_model.h"

namespace quiltsim {
namespace {

/// Runs a model on `feed`, with random floats for its other inputs.
NamedTensors run_randomly(const std::string& text, NamedTensors feed, int opset) {
  const OnnxModel model = open_bytes(model_bytes(text, opset));
  std::mt19937 random(1);
  for (const ModelInput& input : model.inputs()) {
    Shape shape;
    for (const DeclaredExtent& dim : input.dims.value_or(std::vector<DeclaredExtent>()))
      shape.push_back(std::get<int64_t>(dim));
    feed.emplace(input.name, random_tensor(random, DType::F32, shape));
  }
  return Reference(model.import({.given = feed}).graph).step(feed);
}

/// The nodes must make equal tensors y and z.
void expect_same(const std::string& inputs, const std::string& constants, const std::string& nodes,
                 const NamedTensors& feed = {}) {
  const NamedTensors results = run_randomly(
      fmt::format("({}) => (float y, float z) <{}> {{ {} }}", inputs, constants, nodes), feed, 23);
  EXPECT_THAT(results.at("y"), Holds(results.at("z").shape, results.at("z").reals(), 1e-5))
      << nodes;
}

Tensor integers(Shape shape, const Shape& values) {
  return Tensor::of_integers(DType::I32, std::move(shape), values);
}

TEST(RuntimeFused, ProductsTakeTheirActivations) {
  expect_same("float[1,2,4] x, float[3,2,2] w, float[3] b, float[1,3,3] s", "", R"(
      y = com.microsoft.FusedConv<activation="HardSigmoid", activation_params=[0.4, 0.3]>(x, w, b, s)
      c = Conv(x, w, b) d = Add(c, s) z = HardSigmoid<alpha=0.4, beta=0.3>(d))");
  expect_same("float[2,3] x, float[4,3] w, float[4] b", "", R"(
      y = com.microsoft.FusedGemm<transB=1, activation="LeakyRelu", activation_alpha=0.3>(x, w, b)
      g = Gemm<transB=1>(x, w, b) z = LeakyRelu<alpha=0.3>(g))");
  expect_same("float[4,2,3] x, float[2,5,4] w", "float h = {0.5}", R"(
      y = com.microsoft.FusedMatMul<transBatchA=1, transA=1, transB=1, alpha=0.5>(x, w)
      e = Einsum<equation="kbm,bnk->bmn">(x, w) z = Mul(e, h))");
}

TEST(RuntimeFused, GelusAndNorms) {
  const std::string inputs = "float[1,2,4] x, float[1,2,4] s, float[4] g, float[4] b, float[4] c";
  expect_same(inputs, "", "y = com.microsoft.BiasGelu(x, b) a = Add(x, b) z = Gelu(a)");
  expect_same(inputs, "", R"(y = com.microsoft.FastGelu(x) z = Gelu<approximate="tanh">(x))");
  expect_same("float[2,3] x, float[3,4] w, float[4] b", "",
              R"(y = com.microsoft.GemmFastGelu(x, w, b)
      g = Gemm(x, w, b) z = Gelu<approximate="tanh">(g))");
  expect_same("float[2,4] x, float[4] b", "", R"(y = com.microsoft.BiasSplitGelu(x, b)
      a = Add(x, b) l, r = Split<axis=1>(a) g = Gelu(r) z = Mul(l, g))");
  expect_same(inputs, "", "y = com.microsoft.QuickGelu(x) z = Swish<alpha=1.702>(x)");
  expect_same(inputs, "", R"(y = com.microsoft.SkipLayerNormalization(x, s, g, b, c)
      a = Sum(x, s, c) z = LayerNormalization<epsilon=0.0>(a, g, b))");
  expect_same(inputs, "", R"(n, m, v, t = com.microsoft.SkipSimplifiedLayerNormalization(x, s, g)
      y = Add(n, t) a = Add(x, s) r = RMSNormalization<epsilon=0.0>(a, g) z = Add(r, a))");
  expect_same("float[3,4] words, float[2,4] places, float[4] g, float[4] b",
              "int32[1,2] ids = {2, 0}", R"(
      y = com.microsoft.EmbedLayerNormalization(ids, _, words, places, _, g, b)
      e = Gather(words, ids) a = Add(e, places) z = LayerNormalization<epsilon=0.0>(a, g, b))");
}

TEST(RuntimeAttention, MasksHideKeys) {
  expect_same("float[2,3,4] x, float[4,12] w, float[12] b",
              "int32[2] lengths = {2, 3}, int32[2,3] flags = {1, 1, 0, 1, 1, 1}", R"(
      y = com.microsoft.Attention<num_heads=2>(x, w, b, lengths)
      p = MatMul(x, w) q, k, v = Split<axis=2>(p)
      z = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v, b, flags))");
  expect_same("float[2,3,4] q, float[2,3,4] k, float[2,3,4] v", "int32[2] lengths = {2, 3}", R"(
      y = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v, _, lengths)
      z = Attention<q_num_heads=2, kv_num_heads=2>(q, k, v, _, _, _, lengths))");
  expect_same("float[2,3,4] q, float[2,3,4] k, float[2,3,4] v, float[2,2,1,2] p", "", R"(
      y = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v, _, _, _, p, p)
      z = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(q, k, v, _, p, p))");
}

TEST(RuntimeAttention, GroupedQueriesUseOnlyTheFilledPartOfABuffer) {
  expect_same(
      "float[1,2,8] q, float[1,2,4] k, float[1,2,4] v, float[1,1,7,4] pk, float[1,1,7,4] pv,"
      "float[9,2] c, float[9,2] s, int32[1] last",
      "int32 total = {6}, int64[1] l0 = {0}, int64[1] l2 = {2}, int64[1] l3 = {3},"
      "int64[1,2] at = {3, 4}",
      R"(y = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>(
             q, k, v, pk, pv, last, total, c, s)
         rq = RotaryEmbedding<num_heads=2>(q, c, s, at) rk = com.microsoft.RotaryEmbedding(k, l3, c, s)
         uk = Slice(pk, l0, l3, l2) uv = Slice(pv, l0, l3, l2)
         z = Attention<q_num_heads=2, kv_num_heads=1, is_causal=1>(rq, rk, v, _, uk, uv))",
      {{"last", integers({1}, {4})}});
}

TEST(RuntimeAttention, AWindowCountsTheQueryAndASinkTakesAShare) {
  const auto attend = [](const std::string& attribute) {
    return run_text(
        "(float[1,3,1] v) => (float y) <float[1,3,1] q = {0, 0, 0}, int32[1] last = {2},"
        "int32 total = {3}> { y = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1," +
            attribute + ">(q, q, v, _, _, last, total) }",
        {{"v", floats({1, 3, 1}, {2, 4, 6})}});
  };
  EXPECT_THAT(attend("local_window_size=2"), Holds({1, 3, 1}, {2, 3, 5}));
  EXPECT_THAT(attend("smooth_softmax=1"), Holds({1, 3, 1}, {1, 2, 3}));
  EXPECT_THAT([&] { attend("k_quant_type=1"); }, RefusesWith("'k_quant_type' is not supported"));
}

TEST(RuntimeExperts, EveryWayOfGroupingTokensGivesTheRoutedSum) {
  for (const auto& [tokens, experts] : {std::pair{1, 4}, {6, 4}, {40, 16}}) {
    for (const char* logits : {"r", "same"}) {
      expect_same(
          fmt::format("float[{0},3] x, float[{0},{1}] r, float[{1},5,3] up, float[{1},3,5] down,"
                      "float[{1}] bias",
                      tokens, experts),
          "int64[1] two = {2}, float nought = {0.0}",
          fmt::format(R"(
          none = Mul(r, nought) same = Add(none, bias)
          y = com.microsoft.MoE<k=2>(x, {0}, up, _, down)
          p = Softmax({0}) shares, chosen = TopK(p, two)
          u = Gather(up, chosen) d = Gather(down, chosen)
          h = Einsum<equation="ti,tkfi->tkf">(x, u) a = Relu(h)
          z = Einsum<equation="tkf,tkof,tk->to">(a, d, shares))",
                      logits));
    }
  }
}

TEST(RuntimeQuantised, OperatorsDecodeComputeAndEncode) {
  const std::string constants =
      "float s = {0.01}, uint8 o = {128}, float t = {0.02}, uint8 p = {100}";
  const auto around = [&](const std::string& fused, const std::string& plain) {
    expect_same("float[1,2,4] x", constants,
                fmt::format(R"(
        q = com.microsoft.QuantizeLinear(x, s, o) r = com.microsoft.{}
        y = com.microsoft.DequantizeLinear(r, t, p)
        d = DequantizeLinear(q, s, o) e = {} f = QuantizeLinear(e, t, p) z = DequantizeLinear(f, t, p))",
                            fused, plain));
  };
  around("QLinearAdd(q, s, o, q, s, o, t, p)", "Add(d, d)");
  around("QLinearMul(q, s, o, q, s, o, t, p)", "Mul(d, d)");
  around("QLinearLeakyRelu<alpha=0.3>(q, s, o, t, p)", "LeakyRelu<alpha=0.3>(d)");
  around("QLinearSoftmax<opset=13, axis=1>(q, s, o, t, p)", "Softmax<axis=1>(d)");
  around("QLinearConcat<axis=1>(t, p, q, s, o, q, s, o)", "Concat<axis=1>(d, d)");
  around("QLinearAveragePool<kernel_shape=[3]>(q, s, o, t, p)", "AveragePool<kernel_shape=[3]>(d)");
  around("QLinearGlobalAveragePool<channels_last=1>(q, s, o, t, p)", "ReduceMean<axes=[1]>(d)");
}

TEST(RuntimeQuantised, ProductsScaleTheirIntegerSums) {
  const std::string constants =
      "uint8[2,2] w = {1, 5, 9, 3}, float[2] s = {0.5, 0.25}, uint8[2] o = {2, 4}, int32[2] c = "
      "{8, -4}";
  const std::string plain = R"(q, a, p = DynamicQuantizeLinear(x) d = DequantizeLinear(q, a, p)
                               e = DequantizeLinear(w, s, o) m = MatMul(d, e) )";
  expect_same("float[3,2] x, float[2] b", constants,
              plain + "z = Add(m, b) y = com.microsoft.DynamicQuantizeMatMul(x, w, s, o, b)");
  expect_same("float[3,2] x, float[2] b", constants,
              plain + "z = Add(m, b) y = com.microsoft.MatMulIntegerToFloat(q, w, a, s, p, o, b)");
  expect_same("float[3,2] x", constants,
              plain + R"(both = Mul(a, s) b = DequantizeLinear<axis=0>(c, both)
      z = Add(m, b) y = com.microsoft.QGemm(q, a, p, w, s, o, c))");
}

// The rows hold the codes 1 2 | 3 4 and 15 0 | 8 9, with the zero points 1 | 2 and 3 | 4.
const std::string kPacked =
    "<uint8[2,2] w = {33, 67, 15, 152}, float[2,2] s = {1, 2, 3, 4}, uint8[2,1] o = {33, 67},"
    "int64[1] row = {1}>";

TEST(RuntimeQuantised, BlocksOfCodesAreReadFromTheLowBitsUp) {
  const auto run = [](const std::string& node) {
    return run_text("(float[1,4] x) => (float y)" + kPacked + "{ y = com.microsoft." + node + "}",
                    {{"x", floats({1, 4}, {1, 10, 100, 1000})}});
  };
  EXPECT_THAT(run("MatMulNBits<K=4, N=2, block_size=2>(x, w, s, o)"), Holds({1, 2}, {4210, 21546}));
  EXPECT_THAT(run("GatherBlockQuantized<block_size=2>(w, row, s)"), Holds({1, 4}, {21, -24, 0, 4}));
  EXPECT_THAT([&] { run("MatMulNBits<K=4, N=2, block_size=2>(x, w, s, o, row)"); },
              RefusesWith("input 4 is not supported"));
}

TEST(RuntimeQuantised, WeightsAreStoredOnceAsFourBitCodes) {
  Graph graph = import_text("(float[1,4] x) => (float y)" + kPacked +
                            "{ y = com.microsoft.MatMulNBits<K=4, N=2, block_size=2>(x, w, s) }")
                    .graph;
  remove_dead_code(graph);
  std::vector<DType> types;
  for (const Op& op : graph.ops) {
    const auto* stored = op.as<op::Stored>();
    if (stored && stored->name == "w") types.push_back(graph.type(op.outputs[0]));
  }
  EXPECT_THAT(types, testing::ElementsAre(DType::I4));
}

}  // namespace
}  // namespace quiltsim
