#include <gmock/gmock.h>
#include <quiltsim/quiltsim.h>

#include <algorithm>
#include <span>

#include "support/scratch.h"

namespace quiltsim::api {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const std::string kModel = QUILTSIM_SOURCE_DIR "/examples/spirals/model.onnx";
const std::vector<std::string> kOptions = {"--dim", "batch=2", "--set", "tiles=4"};
const Tensors kInputs = {{"points", {{2, 2}, {0.5, -1, 0, 0}}}};

TEST(Library, ComputesValuesOnlyWhenGivenInputs) {
  Program program(kModel, kOptions);
  const Result valued = program.simulate(kInputs);
  const Tensor& scores = valued.outputs.at("fc3");
  EXPECT_THAT(scores.shape, ElementsAre(2, 3));
  EXPECT_NE(scores.values[0], 0);
  EXPECT_EQ(scores.values[3], 0) << "the untrained network has no biases";

  const Result timed = program.simulate();
  EXPECT_TRUE(timed.outputs.empty());
  EXPECT_EQ(timed.cycles, valued.cycles);
  EXPECT_THAT(timed.json, HasSubstr("\"simulated\": " + std::to_string(timed.cycles)));
}

TEST(Library, RunsASavedProgramOnAnotherMachine) {
  const Scratch scratch;
  const auto file = scratch.write("program", "");
  Program compiled(kModel, kOptions);
  compiled.save(file);
  const Result before = compiled.simulate(kInputs);
  const Result after = Program(file, {"--set", "sync.cycles=1000"}).simulate(kInputs);
  EXPECT_EQ(after.outputs.at("fc3").values, before.outputs.at("fc3").values);
  EXPECT_GT(after.cycles, before.cycles);
  EXPECT_THROW(Program(file).save(file), InputError);
}

TEST(Library, RefusesWithItsOwnErrors) {
  EXPECT_THROW(Program("absent.onnx"), InputError);
  EXPECT_THROW(Program(kModel, {"--dims", "batch=2"}), InputError);
  EXPECT_THROW(Program(kModel, {"--dim", "batch=2", "--memory-budget", "64"}), DoesNotFit);

  Program program(kModel, kOptions);
  const auto expect_refusal = [&](const Tensors& inputs, const std::string& cause) {
    EXPECT_THAT([&] { program.simulate(inputs); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  };
  expect_refusal({{"point", {{1}, {0}}}}, "no input 'point'");
  expect_refusal({{"points", {{2, 2}, {0}}}}, "but 1 values");
  expect_refusal({{"points", {{1, 2}, {0, 0}}}}, "is expected");
}

const Settings kSettings = {{"dims", "batch=2"}, {"set", "tiles=4"}};

TEST(Library, TakesSettingsAndAModelInMemory) {
  std::ifstream file(kModel, std::ios::binary);
  const Model model = {.bytes = {std::istreambuf_iterator<char>(file), {}}};
  const Result expected = Program(kModel, kOptions).simulate(kInputs);
  EXPECT_EQ(run(model, kSettings, kInputs).outputs.at("fc3").values,
            expected.outputs.at("fc3").values);
  EXPECT_EQ(compile(model, kSettings).simulate().cycles, expected.cycles);
  EXPECT_THAT(validate("estimates", model, kSettings).json, HasSubstr("exchange_and_waiting"));
  const Result trained = train(model, kSettings, kInputs, {{2}, {0, 1}});
  EXPECT_GT(trained.cycles, expected.cycles);
  EXPECT_FALSE(trained.weights.empty());
}

TEST(Library, GeneratesFromAPrompt) {
  const Model llama = {QUILTSIM_SOURCE_DIR "/tests/decoders/llama"};
  const Scratch scratch;
  const Settings settings = {
      {"new_tokens", "3"}, {"set", "tiles=8"}, {"outputs", scratch.path("out")}};
  const Result result = generate(llama, settings, {{1, 4}, {5, 1, 7, 2}});
  const std::vector<double>& logits = result.outputs.at("logits").values;
  const Tensor& tokens = result.outputs.at("tokens");
  ASSERT_THAT(tokens.shape, ElementsAre(1, 3));
  const auto first = std::span(logits).first(logits.size() / 3);
  EXPECT_EQ(tokens.values[0], std::ranges::max_element(first) - first.begin());
  EXPECT_THROW(generate(llama, settings, {{1, 1}, {1e6}}), InputError);
}

TEST(Library, TimesTraffic) {
  const auto rows = QUILTSIM_SOURCE_DIR "/examples/traffic/rows.csv";
  EXPECT_GT(
      traffic(rows, {{"machine", "wormhole"}}).cycles,
      traffic(rows, {{"machine", "wormhole"}, {"set", "exchange.bytes_per_cycle=128"}}).cycles);
}

TEST(Library, SweepsAndCalibrates) {
  const Scratch scratch;
  const auto study = scratch.write(
      "study.yaml", "models: [" + kModel + "]\ndims: {batch: 2}\nvary: {tiles: [2, 4]}");
  const std::vector<Row> rows = sweep(study, scratch.path("out"));
  EXPECT_EQ(std::get<int64_t>(rows.at(1).at("simulated_cycles")), run({kModel}, kSettings).cycles);

  const auto timings = scratch.write("timings.csv", "benchmark,cycles\nsync,200\n");
  EXPECT_THAT(calibrate({{"measured", timings}, {"fit", "sync.cycles"}}).file,
              HasSubstr("cycles: 200"));
}

}  // namespace
}  // namespace quiltsim::api
