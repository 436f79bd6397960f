#include "compiler/training/training.h"
#include "text_model.h"

namespace quiltsim {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

std::string signature(const std::vector<std::string>& parameters,
                      const std::vector<std::string>& buffers = {}) {
  const auto lines = [](const std::vector<std::string>& targets, char prefix, const char* kind) {
    std::string text;
    for (const std::string& target : targets) {
      std::string name = target;
      std::ranges::replace(name, '.', '_');
      text += fmt::format("{}_{}: {} target='{}'\n", prefix, name, kind, target);
    }
    return text;
  };
  return "# inputs\n" + lines(parameters, 'p', "PARAMETER") + lines(buffers, 'b', "BUFFER");
}

std::string fx(const std::string& result, const std::string& operands) {
  return fmt::format(
      "%{} : [num_users=1] = call_function[target=torch.ops.aten.{}.default](args = ({}))", result,
      result.substr(0, result.find_last_not_of("_0123456789") + 1), operands);
}

TrainingGraph train(const OnnxModel& model, TrainingOptions options = {}) {
  ImportedModel imported = model.import({.training = true});
  options.loss = LossKind::Output;
  options.loss_output = "y";
  options.gradients = true;
  options.records = imported.records;
  options.statistics = imported.statistics;
  return grow_training(std::move(imported.graph), options);
}

TrainingGraph train(const std::string& text, const ExportRecord& record,
                    TrainingOptions options = {}) {
  return train(open_bytes(exported_bytes(text, record)), std::move(options));
}

template <typename Item>
std::vector<std::string> names(const std::vector<Item>& items) {
  std::vector<std::string> found;
  for (const Item& item : items) found.push_back(item.name);
  return found;
}

NamedTensors step(const TrainingGraph& training, const Tensor& x) {
  return Reference(training.graph).step({{"x", x}});
}

TEST(Recovery, MergedStateComesApartAndKeepsItsRoles) {
  const TrainingGraph training = train(
      "(float[1] x) => (float y) <float[1] a = {2}, float heat = {3}> {"
      "p = Mul(x, a) q = Add(p, a) r = Add(q, a) y = Mul(r, heat) }",
      {signature({"a", "b", "heat"}, {"table"}),
       {fx("mul", "%x, %p_a"), fx("add", "%mul, %p_b"), fx("add_1", "%add, %b_table"),
        fx("mul_1", "%add_1, %p_heat")}});
  EXPECT_THAT(names(training.parameters), UnorderedElementsAre("a", "b", "heat"));
  EXPECT_THAT(names(training.frozen), ElementsAre("table"));
  EXPECT_THAT(training.guesses, IsEmpty());
  const NamedTensors results = step(training, floats({1}, {5}));
  EXPECT_THAT(results.at("a.grad"), Holds({1}, {15}));
  EXPECT_THAT(results.at("b.grad"), Holds({1}, {3}));
  EXPECT_THAT(results.at("heat.grad"), Holds({}, {14}));
}

TEST(Recovery, ABatchNormsScaleIsNoStatistic) {
  const TrainingGraph training = train(
      "(float[2,1] x) => (float y) <float[1] n__weight = {1}, float[1] n__bias = {0}> {"
      "y = BatchNormalization(x, n__weight, n__bias, n__bias, n__weight) }",
      {signature({"n.weight", "n.bias"}, {"n.running_mean", "n.running_var"}),
       {fx("batch_norm", "%x, %p_n_weight, %p_n_bias, %b_n_running_mean, %b_n_running_var")}});
  EXPECT_THAT(names(training.parameters), ElementsAre("n.weight", "n.bias"));
}

TEST(Recovery, AFoldedTransposeIsTiedAgainAndSavedThatWay) {
  const OnnxModel model = open_bytes(exported_bytes(
      "(float[1,1] x) => (float y) <float[1,2] w = {1, 2}, float[2,1] val_0 = {1, 2}> {"
      "h = MatMul(x, w) y = MatMul(h, val_0) }",
      {signature({"w"}),
       {fx("matmul", "%x, %p_w"), fx("linear", "%matmul, %p_w")},
       {{"val_0", "['w']"}}}));
  const Tensor one = floats({1, 1}, {1});
  EXPECT_THAT(step(train(model), one).at("w.grad"), Holds({1, 2}, {2, 4}));

  const Scratch scratch;
  model.save_with(scratch.path("saved.onnx"), {{"w", floats({1, 2}, {3, 4})}});
  const NamedTensors again = step(train(OnnxModel(scratch.path("saved.onnx"))), one);
  EXPECT_THAT(again.at("loss"), Holds({}, {25}));
  EXPECT_THAT(again.at("w.grad"), Holds({1, 2}, {6, 8}));
}

TEST(Recovery, RewrittenLayersGetTheirWeightsAndZeroBiases) {
  const TrainingGraph training = train(
      "(float[1,1] x) => (float y) <float[1,1] fc0__weight = {2}> {"
      "h = Gemm(x, fc0__weight) y = Gemm(h, fc0__weight) }",
      {signature({"fc0.weight", "fc0.bias", "fc1.weight", "fc1.bias"})});
  EXPECT_THAT(names(training.parameters),
              UnorderedElementsAre("fc0.weight", "fc0.bias", "fc1.weight", "fc1.bias"));
}

TEST(Recovery, AnOpenQuestionStopsTrainingUntilAPatternSettlesIt) {
  const std::string text = "(float[1] x) => (float y) <float exp = {2}> { y = Mul(x, exp) }";
  const ExportRecord record = {signature({"t"}), {fx("mul", "%x, %exp")}, {{"exp", "['t']"}}};
  EXPECT_THAT([&] { train(text, record); }, RefusesWith("optimize=False"));
  EXPECT_THAT(train(text, record, {.train = {"exp"}}).guesses, IsEmpty());
  EXPECT_THAT(names(train(text, record, {.refuses_open_questions = false}).guesses),
              ElementsAre("exp"));
}

TEST(Recovery, AFoldedBatchNormIsOpen) {
  const auto convolve = [](const std::string& name, const ExportRecord& record) {
    train(fmt::format(
              "(float[1,1,1] x) => (float y) <float[1,1,1] {0} = {{2}}> {{ y = Conv(x, {0}) }}",
              name),
          record);
  };
  EXPECT_THAT([&] { convolve("onnx_Conv_7", {}); }, RefusesWith("TRAINING"));
  EXPECT_THAT([&] { convolve("w", {signature({"w"}, {"n.running_mean"})}); },
              RefusesWith("batch norm"));
}

TEST(Recovery, TheOlderExportersCopiesComeApartUnlessOneModuleReadsThem) {
  const TrainingGraph training = train(
      "(float[1,1] x) => (float y) <float[1,1] onnx_MatMul_1 = {2}, float[1] a__bias = {0}> {"
      "b__bias = Identity(a__bias) onnx_MatMul_2 = Identity(onnx_MatMul_1) "
      "onnx_MatMul_3 = Identity(onnx_MatMul_1) p = MatMul(x, onnx_MatMul_1) "
      "q = MatMul(p, onnx_MatMul_2) r = MatMul(q, onnx_MatMul_3) y = Sum(r, a__bias, b__bias) }",
      {.nodes = {"Identity_0", "Identity_1", "Identity_2", "/a/MatMul", "/b/MatMul",
                 "/a_1/MatMul"}});
  EXPECT_THAT(names(training.parameters),
              UnorderedElementsAre("onnx::MatMul_1", "onnx::MatMul_2", "a.bias", "b.bias"));
  EXPECT_THAT(step(training, floats({1, 1}, {1})).at("onnx::MatMul_1.grad"), Holds({1, 1}, {8}));
}

TEST(Recovery, TheOlderExportersTransposedTableIsTied) {
  const TrainingGraph training = train(
      "(float[1,1] x) => (float y) <float[1,3] w = {1, 2, 3}, float[3,1] onnx_MatMul_1 = {1, 2, 3}>"
      "{ h = MatMul(x, w) y = MatMul(h, onnx_MatMul_1) }",
      {});
  EXPECT_THAT(names(training.parameters), ElementsAre("w"));
}

TEST(Recovery, WithoutARecordTheGuessesAreNamed) {
  const TrainingGraph training = train(open_bytes(model_bytes(
      "(float[1,1] x) => (float y) <float[1,1] w = {1}, float[1] table = {1}, float heat = {1}> {"
      "h = MatMul(x, w) y = Sum(h, table, heat) }")));
  EXPECT_THAT(names(training.guesses), ElementsAre("table", "heat"));
}

}  // namespace
}  // namespace quiltsim
