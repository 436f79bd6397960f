#include <gmock/gmock.h>
#include <quiltsim/quiltsim.h>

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

}  // namespace
}  // namespace quiltsim::api
