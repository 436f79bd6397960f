#include "tools/command_line.h"

namespace quiltsim {
namespace {

using testing::HasSubstr;

class Report : public CommandLineTest {
 protected:
  int run(Arguments options) {
    options.insert(options.begin(), {"run", QUILTSIM_SOURCE_DIR "/examples/models/mlp/model.onnx",
                                     "--dim=batch=4", "--set=tiles=8"});
    return call(options);
  }
};

TEST_F(Report, EachTrackOfATraceAddsUpAndNeverOverlaps) {
  ASSERT_EQ(run({"--json", path("json"), "--trace", path("trace"), "--trace-tiles=0,2-3"}), 0);
  std::map<int, std::string> names;
  std::map<std::string, Cycles> cycles;
  std::map<int, double> ends;
  const auto trace = nlohmann::json::parse(scratch_.read("trace"));
  for (const auto& event : trace["traceEvents"]) {
    if (event["name"] == "thread_name") names[event["tid"]] = event["args"]["name"];
    if (event["ph"] != "X") continue;
    EXPECT_GE(event["ts"].get<double>(), ends[event["tid"]] - 1e-6);
    ends[event["tid"]] = event["ts"].get<double>() + event["dur"].get<double>();
    cycles[names.at(event["tid"])] += event["args"]["cycles"].get<Cycles>();
  }
  EXPECT_EQ(cycles.size(), 5);
  EXPECT_EQ(cycles["Ops"], json()["cycles"]["simulated"]);
  EXPECT_EQ(cycles["Steps"], cycles["Ops"]);
  EXPECT_LT(cycles.at("Tile 3"), cycles["Ops"]);
  EXPECT_NEAR(ends.begin()->second * 1e-6, json()["seconds"], 1e-9);
}

TEST_F(Report, TheRecordedOptionsRepeatTheRun) {
  const std::string machine = std::filesystem::relative(scratch_.write("it's.yaml", "base: bow"));
  ASSERT_EQ(run({"--json", path("json"), "--threads=1", "--check-memory", "--machine", machine}),
            0);
  const nlohmann::json first = json();
  Arguments words = first["invocation"]["options"];
  EXPECT_THAT(words, testing::ElementsAre(testing::StartsWith("--machine=/"), "--set=tiles=8",
                                          "--dim=batch=4", "--check-memory"));
  EXPECT_THAT(first["invocation"]["command"].get<std::string>(),
              HasSubstr("it'\\''s.yaml' --set=tiles=8"));
  words.insert(words.begin(), {"run", first["invocation"]["model_path"], "--json", path("json")});
  ASSERT_EQ(call(words), 0);
  EXPECT_EQ(json(), first);
}

TEST_F(Report, AConvolutionsSplitNamesItsAxes) {
  ASSERT_EQ(call({"run", QUILTSIM_SOURCE_DIR "/examples/models/resnet_tiny/model.onnx", "--inputs",
                  QUILTSIM_SOURCE_DIR "/examples/models/resnet_tiny/test_data_set_0",
                  "--set=tiles=16", "--plan-only", "--report", path("page")}),
            0)
      << error_;
  EXPECT_THAT(
      scratch_.read("page"),
      testing::ContainsRegex(
          R"("output channels",[^[]*."rows",[^[]*."columns",[^[]*."input channels",3,[0-9,]*true)"));
}

TEST_F(Report, PlanningAloneGivesTheSameEstimateAndStillChecksTheFit) {
  ASSERT_EQ(run({"--json", path("json")}), 0);
  const nlohmann::json expected = {{"estimated", json()["cycles"]["estimated"]}};
  ASSERT_EQ(run({"--json", path("json"), "--plan-only"}), 0);
  EXPECT_EQ(json()["cycles"], expected);
  EXPECT_EQ(run({"--plan-only", "--memory-budget=1 KiB"}), 3);
}

TEST_F(Report, MistakesGiveTheirCause) {
  run({"--json", path("planned"), "--plan-only"});
  const std::pair<Arguments, std::string> mistakes[] = {
      {{"--trace-tiles=1"}, "needs --trace"},
      {{"--trace", path("trace"), "--trace-tiles=8"}, "last tile is 7"},
      {{"--trace-tiles=0-99999999"}, "256 tiles"},
      {{"--trace-tiles=5-2"}, "whole number"},
      {{"--compare", path("planned")}, "not the --json file of a simulated run"},
      {{"--compare", scratch_.write("deep", std::string(99999, '['))}, "too deeply"},
      {{"--compare", path("none")}, "cannot read"},
  };
  for (const auto& [options, cause] : mistakes) {
    EXPECT_EQ(run(options), 2) << cause;
    EXPECT_THAT(error_, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace quiltsim
