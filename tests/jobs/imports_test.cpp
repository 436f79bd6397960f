#include <nlohmann/json.hpp>

#include "../compiler/onnx/text_model.h"
#include "jobs/compile.h"
#include "jobs/run.h"

namespace quiltsim {
namespace {

/// Gives where x is above 4, as [2, count].
Job finder(const Tensor& x) {
  Job job{.model = "finder.onnx", .overrides = {"tiles=4"}};
  job.onnx.emplace(job.model, model_bytes(R"((float[2,3] x) => (int64 y) <float t = {4.0}> {
      mask = Greater<bits=8>(x, t) y = NonZero(mask) })"));
  job.inputs.in_order = {x};
  return job;
}

TEST(OpenLengths, TheHostTrimsResultsAndTheTimeIsTheBounds) {
  const Results few = run(finder(counting({2, 3}))).results;
  const Results many = run(finder(counting({2, 3}, 2))).results;
  ASSERT_EQ(few.tensors.size(), 1);
  EXPECT_THAT(few.tensors[0].value, Holds({2, 1}, {1, 2}));
  EXPECT_THAT(many.tensors[0].value, Holds({2, 3}, {1, 1, 1, 0, 1, 2}));
  EXPECT_THAT(run(finder(counting({2, 3}, -9))).results.tensors[0].value, Holds({2, 0}, {}));
  EXPECT_EQ(few.timing.value_or(Timing{}).cycles, many.timing.value_or(Timing{}).cycles);
}

TEST(OpenLengths, BatchesAreJoinedWithoutTheirPadding) {
  Job job = finder(floats({4, 3}, {0, 9, 0, 0, 0, 0, 0, 0, 9, 9, 0, 0}));
  job.compile.scale.micro_batches = 2;
  job.batch_axes["x"] = 0;
  EXPECT_THAT(run(job).results.tensors[0].value, Holds({2, 3}, {0, 0, 1, 1, 2, 0}));
}

TEST(OpenLengths, AStoredProgramTrimsToo) {
  const Scratch scratch;
  Job job = finder(counting({2, 3}));
  Executable(job).save(scratch.path("program"));
  job.onnx.reset();
  job.model = scratch.path("program");
  EXPECT_THAT(run(job).results.tensors[0].value, Holds({2, 1}, {1, 2}));
}

TEST(Until, MakesTheTensorTheOutputAndNoticesReachTheResults) {
  Job job = finder(counting({2, 3}, 1));
  apply_keywords(settings_for(Command::Run), {{"until", "mask"}}, job);
  const Results results = run(job).results;
  ASSERT_EQ(results.tensors.size(), 1);
  EXPECT_THAT(results.tensors[0].value, Holds({2, 3}, {0, 0, 0, 0, 1, 1}));
  const std::string notice = "Ignored attributes that ONNX does not define: bits";
  EXPECT_THAT(summary(results), testing::HasSubstr(notice));
  EXPECT_EQ(nlohmann::json::parse(to_json(results, false))["notices"],
            nlohmann::json::array({notice}));
}

}  // namespace
}  // namespace quiltsim
