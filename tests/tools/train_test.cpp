#include "command_line.h"
#include "compiler/onnx/tensor_file.h"

namespace quiltsim {
namespace {

using testing::HasSubstr;

const std::string kSpirals = QUILTSIM_SOURCE_DIR "/examples/spirals/";
const std::string kResnet = QUILTSIM_SOURCE_DIR "/examples/models/resnet_tiny/";

class Train : public CommandLineTest {
 protected:
  int train(Arguments arguments, const Arguments& more) {
    arguments.insert(arguments.begin(), {"train", "--json", path("json"), "--set", "tiles=16"});
    arguments.insert(arguments.end(), more.begin(), more.end());
    return call(arguments);
  }

  int spirals(const Arguments& options, const std::string& model = kSpirals + "model.onnx",
              const std::string& labels = kSpirals + "labels.npy") {
    return train({model, "--inputs", kSpirals, "--labels", labels, "--dim", "batch=64"}, options);
  }

  int resnet(const Arguments& options) {
    return train({kResnet + "model.onnx", "--inputs", kResnet + "test_data_set_0", "--loss",
                  "output:logits", "--gradients", "--check-memory", "--set=tiles=8"},
                 options);
  }

  std::vector<double> losses() const { return json()["losses"]; }
  Bytes peak() const { return json()["memory"]["peak_tile_bytes"]; }
};

TEST_F(Train, TheExampleLearnsInBothPrecisionsAndSavesItsWeights) {
  for (const std::string precision : {"fp32", "fp16"}) {
    ASSERT_EQ(spirals({"--optimizer", "adam", "--lr", "0.02", "--steps", "120", "--precision",
                       precision, "--save-model", path("trained.onnx")}),
              0)
        << error_;
    EXPECT_THAT(out_, HasSubstr("6 trained (1,251 elements), 0 frozen"));
    EXPECT_GT(losses().front(), 1);
    EXPECT_LT(losses().back(), 0.1);
    ASSERT_EQ(spirals({}, path("trained.onnx")), 0) << error_;
    EXPECT_LT(losses().front(), 0.1);
  }
}

TEST_F(Train, StepsTakeTheBatchesInTurnAndWrapAround) {
  ASSERT_EQ(spirals({"--lr", "0", "--steps", "10"}), 0) << error_;
  const std::vector<double> seen = losses();
  ASSERT_EQ(seen.size(), 10);
  EXPECT_NE(seen[1], seen[0]);
  EXPECT_EQ(seen[8], seen[0]);
  EXPECT_EQ(seen[9], seen[1]);
  EXPECT_EQ(json()["samples"], 640);
}

TEST_F(Train, ATimingRunNeedsNoDataAndTakesTheSameCycles) {
  ASSERT_EQ(spirals({}), 0) << error_;
  const auto cycles = json()["cycles"];
  ASSERT_EQ(train({kSpirals + "model.onnx"}, {"--dim", "batch=64"}), 0) << error_;
  EXPECT_EQ(json()["cycles"], cycles);
}

TEST_F(Train, AutoMeetsABudgetWithTheSameGradients) {
  ASSERT_EQ(resnet({"--outputs", path("plain")}), 0) << error_;
  EXPECT_EQ(json()["recompute"]["ops"], 0);
  ASSERT_EQ(resnet({"--memory-budget", "1000"}), 3);
  const std::string lead = "the smallest budget that would work is ";
  ASSERT_THAT(error_, HasSubstr(lead));
  const Bytes budget = std::stoll(error_.substr(error_.find(lead) + lead.size()));

  ASSERT_EQ(resnet({"--memory-budget", std::to_string(budget), "--expect", path("plain"), "-o",
                    path("program")}),
            0)
      << error_ << out_;
  EXPECT_LE(peak(), budget);
  EXPECT_GT(json()["recompute"]["saved_bytes"], 0);
  EXPECT_GT(json()["recompute"]["added_cycles"], 0);
  ASSERT_EQ(call({"inspect", path("program")}), 0);
  EXPECT_THAT(out_, HasSubstr("segment 0, "));
}

TEST_F(Train, SavedBytesAreTheChangeOfThePeak) {
  ASSERT_EQ(spirals({"--recompute", "none"}), 0) << error_;
  const Bytes plain = peak();
  ASSERT_EQ(spirals({"--recompute", "all"}), 0) << error_;
  EXPECT_NE(peak(), plain);
  EXPECT_EQ(json()["recompute"]["saved_bytes"], plain - peak());
}

TEST_F(Train, IgnoredLabelsCountOverTheWholeStep) {
  Tensor labels = read_tensor(kSpirals + "labels.npy");
  for (int64_t k = 0; k < 50; ++k) labels.set(k, {.integer = -100});
  const Arguments common = {kSpirals + "model.onnx",
                            "--inputs",
                            kSpirals,
                            "--labels",
                            scratch_.write("labels.npy", to_npy(labels)),
                            "--steps",
                            "2",
                            "--lr",
                            "1"};
  ASSERT_EQ(train(common, {"--dim", "batch=128"}), 0) << error_;
  const std::vector<double> whole = losses();
  ASSERT_EQ(train(common, {"--dim", "batch=64", "--micro-batches", "2"}), 0) << error_;
  EXPECT_THAT(losses(), testing::Pointwise(testing::DoubleNear(1e-5), whole));
}

TEST_F(Train, ExternalGradientsAreThoseOfTheWholeBatch) {
  const std::string seed = scratch_.write(
      "seed.npy", to_npy(Tensor::of_reals(DType::F32, {512, 3}, std::vector<double>(1536, 0.5))));
  const Arguments common = {kSpirals + "model.onnx", "--inputs", kSpirals,   "--input",
                            "fc3.grad=" + seed,      "--loss",   "external", "--gradients",
                            "--input-gradients"};
  ASSERT_EQ(train(common, {"--outputs", path("whole")}), 0) << error_;
  EXPECT_EQ(train(common, {"--micro-batches", "2", "--replicas", "2", "--set", "chips=2",
                           "--expect", path("whole")}),
            0)
      << error_ << out_;
}

TEST_F(Train, OverflowsAreSkippedAndCountedInEveryLayout) {
  const std::string targets = scratch_.write(
      "targets.npy",
      to_npy(Tensor::of_reals(DType::F32, {512, 3}, std::vector<double>(1536, 3000))));
  for (Arguments layout : std::vector<Arguments>{{"--micro-batches", "1"},
                                                 {"--micro-batches", "2"},
                                                 {"--replicas", "2"},
                                                 {"--pipeline-stages", "2"},
                                                 {"--phases", "2"}}) {
    layout.insert(layout.end(), {"--set", "chips=2", "--loss", "mse", "--precision", "fp16",
                                 "--steps", "8", "--lr", "1e-5"});
    ASSERT_EQ(spirals(layout, kSpirals + "model.onnx", targets), 0) << error_;
    EXPECT_GT(json()["training"]["skipped_steps"], 0) << layout[0];
    EXPECT_LT(json()["training"]["skipped_steps"], 8) << layout[0];
    EXPECT_THAT(out_, HasSubstr("of 8 steps, for overflow"));
  }
}

TEST_F(Train, AStoredProgramReportsTheSameLosses) {
  ASSERT_EQ(spirals({"--steps", "3", "-o", path("program")}), 0) << error_;
  const std::vector<double> wanted = losses();
  ASSERT_EQ(call({"run", path("program"), "--input", "points=" + kSpirals + "points.npy",
                  "--labels", kSpirals + "labels.npy", "--json", path("json")}),
            0)
      << error_;
  EXPECT_EQ(losses(), wanted);
}

TEST_F(Train, MistakesGiveStatusTwoAndTheCause) {
  const auto with_labels = [&](const Tensor& labels) {
    EXPECT_EQ(spirals({}, kSpirals + "model.onnx", scratch_.write("labels.npy", to_npy(labels))),
              2);
    return error_;
  };
  Tensor labels(DType::I64, {512});
  labels.set(7, {.integer = -1});
  EXPECT_THAT(with_labels(labels), HasSubstr("label 7 is -1, but the model has 3 classes"));
  EXPECT_THAT(with_labels(Tensor(DType::I64, {64})), HasSubstr("8 in 'points', and 1 in 'labels'"));
  EXPECT_THAT(with_labels(Tensor(DType::I64, {512, 3})), HasSubstr("[64] is expected"));
  const std::vector<std::pair<Arguments, std::string>> mistakes = {
      {{"--recompute", "pipeline"}, "needs a pipeline"},
      {{"--checkpoint", "fc9"}, "no tensor named 'fc9'"},
      {{"--loss", "external"}, "--labels is for"},
      {{"--optimizer", "adam", "--momentum", "0.9"}, "--momentum is a setting of sgd"},
  };
  for (const auto& [options, cause] : mistakes) {
    EXPECT_EQ(spirals(options), 2);
    EXPECT_THAT(error_, HasSubstr(cause));
  }
  EXPECT_EQ(train({kSpirals + "model.onnx"}, {"--inputs", kSpirals}), 2);
  EXPECT_THAT(error_, HasSubstr("needs --labels"));
}

}  // namespace
}  // namespace quiltsim
