#include "text_model.h"

namespace quiltsim {
namespace {

using testing::AllOf;
using testing::ElementsAre;

auto importing(const std::string& text, const ImportOptions& options = {}, int opset = 17) {
  return [=] { import_text(text, options, opset); };
}

Shape input_shape(const std::string& text, const ImportOptions& options) {
  const Graph graph = import_text(text, options).graph;
  return graph.shape(graph.ops[0].outputs[0]);
}

const std::string kBatched = "(float[batch,2] x) => (float y) { y = Relu(x) }";

TEST(Inputs, AnUnboundDimensionIsNamed) {
  EXPECT_THAT(importing(kBatched), RefusesWith("--dim batch=N"));
  EXPECT_THAT(importing("(float[?,2] x) => (float y) { y = Relu(x) }"), RefusesWith("--dim x.0=N"));
  EXPECT_THAT(importing(kBatched, {.dims = {{"bacth", 1}}}), RefusesWith("'bacth'; it has batch"));
}

TEST(Inputs, FilesBindDimensionsUnlessDimDoes) {
  const NamedTensors given = {{"x", counting({12, 2})}};
  EXPECT_THAT(input_shape(kBatched, {.given = given}), ElementsAre(12, 2));
  EXPECT_THAT(input_shape(kBatched, {.given = given, .row_batches = 3}), ElementsAre(4, 2));
  EXPECT_THAT(input_shape(kBatched, {{{"batch", 2}}, given, 1}), ElementsAre(2, 2));
  EXPECT_THAT(importing(kBatched, {{{"batch", 2}}, given}), RefusesWith("[2, 2] is expected"));
  EXPECT_THAT(importing(kBatched, {{{"batch", 5}}, given, 1}), RefusesWith("whole multiple"));
}

TEST(Inputs, RefusesWhatDoesNotSuit) {
  EXPECT_THAT(importing(kBatched, {.given = {{"x", counting({1, 3})}}}),
              RefusesWith("input 'x': the file has shape [1, 3], but [1, 2] is expected"));
  EXPECT_THAT(importing(kBatched, {.given = {{"x", counting({2})}}}), RefusesWith("rank 2"));
  EXPECT_THAT(importing(kBatched, {.given = {{"z", counting({2})}}}), RefusesWith("no input 'z'"));
  const std::string whole = "(int64[1] x) => (int64 y) { y = Neg(x) }";
  EXPECT_THAT(run_text(whole, {{"x", floats({1}, {3})}}), Holds({1}, {-3}));
  EXPECT_THAT(importing(whole, {.given = {{"x", floats({1}, {0.5})}}}),
              RefusesWith("int64 cannot"));
}

TEST(Inputs, InitializersAreDefaults) {
  const std::string text = "(float[1] w) => (float y) <float[1] w = {2}> { y = Neg(w) }";
  EXPECT_TRUE(open_bytes(model_bytes(text)).inputs()[0].has_default);
  EXPECT_THAT(run_text(text), Holds({1}, {-2}));
  EXPECT_THAT(run_text(text, {{"w", floats({1}, {5})}}), Holds({1}, {-5}));
}

TEST(Inputs, ShapesAreSpecialisedOnGivenValues) {
  const std::string text = "(float[6] x, int64[2] s) => (float y) { t = Abs(s) y = Reshape(x, t) }";
  const Tensor shape = Tensor::of_integers(DType::I64, {2}, {-3, 2});
  const ImportedModel model = import_text(text, {.given = {{"x", counting({6})}, {"s", shape}}});
  EXPECT_THAT(model.graph.shape(model.graph.ops.back().inputs[0]), ElementsAre(3, 2));
  ASSERT_EQ(model.fixed_inputs.size(), 1);
  EXPECT_EQ(model.fixed_inputs[0].name, "s");
  EXPECT_EQ(model.fixed_inputs[0].value, shape);
  EXPECT_THAT(importing(text), RefusesWith("--input s=FILE"));
}

TEST(Mistakes, AllUnsupportedOperatorsAreListed) {
  EXPECT_THAT(importing("(float[1] x) => (float y) { a = Det(x) b = Det(a) y = my.Own(b) }"),
              AllOf(RefusesWith("Det: node 'a', 'b'"), RefusesWith("my.Own: node 'y'")));
}

TEST(Mistakes, NothingIsIgnored) {
  EXPECT_THAT(importing("(float[1] x) => (float y) { y = Add<broadcast=1>(x, x) }"),
              RefusesWith("node 'y' (Add): the attribute 'broadcast' is not supported"));
  EXPECT_THAT(importing("(float[1] x) => (float y) { y = Relu(x, x) }"), RefusesWith("input 1"));
  EXPECT_THAT(importing("(float[1] x) => (float y) { y, z = Relu(x) }"), RefusesWith("output 1"));
  EXPECT_THAT(importing("(float[1] x) => (float y) { y = Relu(x) }", {}, 99),
              RefusesWith("opset 99"));
}

TEST(Mistakes, BrokenGraphsNameTheCause) {
  EXPECT_THAT(importing("(float[1,1,4] x, float w) => (float y) { y = Conv(x, w) }"),
              RefusesWith("node 'y' (Conv): weights of shape []"));
  EXPECT_THAT(importing("(float[1] x) => (float y) { a = Add(x, y) y = Relu(a) }"),
              RefusesWith("cycle"));
  EXPECT_THAT(importing("(float[1] x) => (float y) { y = Add(x, ghost) }"), RefusesWith("'ghost'"));
  EXPECT_THAT(importing("(float[1] x) => (float y) { y = Neg(x) y = Abs(x) }"),
              RefusesWith("a second time"));
}

TEST(Mistakes, EveryTruncationIsRefused) {
  const std::string bytes =
      model_bytes("(float[1] x) => (float y) <float[1] w = {2}> { y = Add(x, w) }");
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(open_bytes(bytes.substr(0, size)).import({}), InputError) << size;
  }
}

TEST(Mistakes, OtherFilesAreRecognised) {
  EXPECT_THAT([] { open_bytes("version https://git-lfs.github.com/spec/v1"); }, RefusesWith("LFS"));
  EXPECT_THAT([] { open_bytes("PK\3\4"); }, RefusesWith("PyTorch checkpoint"));
  EXPECT_THAT([] { OnnxModel(Scratch().path("")); }, RefusesWith("directory"));
}

TEST(Graphs, NodesMayComeInAnyOrder) {
  EXPECT_THAT(
      run_text("(float[1] x) => (float y) { y = Neg(a) a = Abs(x) }", {{"x", floats({1}, {-2})}}),
      Holds({1}, {-2}));
}

TEST(Graphs, OnlyTheChosenBranchIsImported) {
  EXPECT_THAT(run_text("(float[2] x) => (float y) { n = Size(x) c = Equal(n, n) y = If<"
                       "then_branch = t () => (float a) { a = Neg(x) },"
                       "else_branch = e () => (float b) { b = Conv(x, x) }>(c) }",
                       {{"x", counting({2}, 1)}}),
              Holds({2}, {-1, -2}));
}

const std::string kFunction = R"(<domain: "my", opset_import: ["": 17]>)";

TEST(Graphs, FunctionsTakeAttributesAndGetTheirOwnNames) {
  const std::string text =
      "(float[1] x) => (float y) { a = my.Leak<slope=0.5>(x) y = my.Leak<slope=0.25>(a) }" +
      kFunction + "Leak <slope> (p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }";
  EXPECT_THAT(run_text(text, {{"x", floats({1}, {-8})}}), Holds({1}, {-1}));
  const Graph graph = import_text(text).graph;
  EXPECT_EQ(graph.ops[1].origin.name, "a/q");
  EXPECT_EQ(graph.ops[2].origin.name, "y/q");
  EXPECT_EQ(graph.tensors[graph.ops[1].outputs[0]].name, "a");
}

TEST(Graphs, ALongChainOfShapeArithmeticFolds) {
  std::string text = "(float[2] x) => (float y) { s0 = Shape(x) ";
  for (int k = 0; k < 20'000; ++k) text += fmt::format("s{} = Abs(s{}) ", k + 1, k);
  EXPECT_EQ(import_text(text + "y = Reshape(x, s20000) }").graph.ops.size(), 20'003);
}

TEST(Limits, EndlessExpansionIsRefused) {
  EXPECT_THAT(importing("(float[1] x) => (float y) { y = my.F(x) }" + kFunction +
                        "F (p) => (q) { q = my.F(p) }"),
              RefusesWith("nest more than"));
  EXPECT_THAT(
      importing("(float[100000000,1,1] x, float[1,1,1] w) => (float y) { y = RNN(x, w, w) }"),
      RefusesWith("expands to more than"));
}

TEST(Limits, PartsAreCountedBeforeTheyAreParsed) {
  std::string bytes = model_bytes(kBatched);
  const std::string empty_opset_import("\x42\0", 2);
  for (int k = 0; k < 3'000'000; ++k) bytes += empty_opset_import;
  EXPECT_THAT([&] { open_bytes(bytes); }, RefusesWith("other parts"));
}

TEST(Limits, HugeValuesAreNeverComputed) {
  EXPECT_THAT(importing("(float[1] x) => (float y) <int64[1] n = {100000000000}> {"
                        "s = ConstantOfShape(n) y = Reshape(x, s) }"),
              RefusesWith("at compile time"));
  EXPECT_THAT(importing("(float[1] x) => (float y) <int64[2] n = {4000000, 4000000}> {"
                        "y = Expand(x, n) }"),
              RefusesWith("above the limit"));
}

class ExternalData : public testing::Test {
 protected:
  OnnxModel open(const std::map<std::string, std::string>& entries) {
    return OnnxModel(scratch.write("model.onnx", external_model_bytes(entries)));
  }
  static Tensor run(const OnnxModel& model) {
    return Reference(model.import({}).graph).step({{"x", counting({2})}}).at("y");
  }
  std::string write_weights(const Scratch& folder) const {
    const float values[] = {0, 10, 20};
    return folder.write("w.bin", {reinterpret_cast<const char*>(values), sizeof values});
  }

  Scratch scratch;
};

TEST_F(ExternalData, IsReadOnlyWhenNeeded) {
  const OnnxModel model = open({{"location", "w.bin"}, {"offset", "4"}, {"length", "8"}});
  EXPECT_NO_THROW(model.import({}));
  EXPECT_THROW(run(model), AbsentWeights);
  EXPECT_THAT([&] { run(model); }, AllOf(RefusesWith("tensor 'w'"), RefusesWith("w.bin")));
  write_weights(scratch);
  EXPECT_THAT(run(model), Holds({2}, {10, 21}));
}

TEST_F(ExternalData, MustBeLongEnough) {
  write_weights(scratch);
  EXPECT_THAT([&] { run(open({{"location", "w.bin"}, {"offset", "8"}})); }, RefusesWith("too few"));
  EXPECT_THAT([&] { open({{"location", "w.bin"}, {"length", "4"}}); }, RefusesWith("needs 8"));
  EXPECT_THAT([&] { open({{"location", "w.bin"}, {"offset", "-4"}}); }, RefusesWith("no count"));
}

TEST_F(ExternalData, MustLieInTheModelsFolder) {
  const Scratch elsewhere;
  const std::string outside = write_weights(elsewhere);
  for (const std::string& location : {outside, std::string("a/../../w.bin")}) {
    EXPECT_THAT([&] { open({{"location", location}}); }, RefusesWith("outside the model's folder"));
  }
  std::filesystem::create_symlink(outside, scratch.path("w.bin"));
  EXPECT_THAT([&] { run(open({{"location", "w.bin"}})); },
              RefusesWith("outside the model's folder"));
}

TEST_F(ExternalData, MayBeLinkedIntoACacheWithItsModel) {
  const Scratch cache;
  const std::string model = cache.write("blob", external_model_bytes({{"location", "w.bin"}}));
  std::filesystem::create_symlink(model, scratch.path("model.onnx"));
  std::filesystem::create_symlink(write_weights(cache), scratch.path("w.bin"));
  EXPECT_THAT(run(OnnxModel(scratch.path("model.onnx"))), Holds({2}, {0, 11}));
}

TEST_F(ExternalData, SavedModelsHoldTheirWeights) {
  write_weights(scratch);
  const OnnxModel model = open({{"location", "w.bin"}});
  const Scratch elsewhere;
  model.save_with(elsewhere.path("same.onnx"), {});
  EXPECT_THAT(run(OnnxModel(elsewhere.path("same.onnx"))), Holds({2}, {0, 11}));
  model.save_with(scratch.path("model.onnx"), {{"w", convert(floats({2}, {5, 6}), DType::F16)}});
  EXPECT_THAT(run(OnnxModel(scratch.path("model.onnx"))), Holds({2}, {5, 7}));
}

}  // namespace
}  // namespace quiltsim
