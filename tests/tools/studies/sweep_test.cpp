#include <cmath>

#include "compiler/onnx/text_model.h"
#include "jobs/sweep/process.h"
#include "tools/command_line.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

std::string product_of(int width) {
  return model_bytes(fmt::format(
      "(float[batch,{0}] x, float[{0},{0}] w) => (float y) {{ y = MatMul(x, w) }}", width));
}

class SweepCommand : public CommandLineTest {
 protected:
  SweepCommand() { scratch_.write("model.onnx", product_of(64)); }

  /// Returns the number of processes that it needed.
  int sweep(const std::string& text, Arguments words = {}) {
    const std::string study = scratch_.write("study.yaml", "models: " + models_ + '\n' + text);
    words.insert(words.begin(), {program_, "sweep", study, "-o", path("out")});
    const Exit exit = run_process(words);
    EXPECT_EQ(exit.status, 0) << exit.errors;
    const size_t count = exit.output.find("New runs: ");
    return count == std::string::npos ? -1 : std::stoi(exit.output.substr(count + 10));
  }

  /// Of a column before any that can hold a comma.
  Arguments column(const std::string& name, const std::string& file = "results.csv") const {
    std::istringstream table(scratch_.read("out/" + file));
    std::vector<Arguments> rows;
    for (std::string line; std::getline(table, line);) {
      std::istringstream cells(line);
      rows.emplace_back();
      for (std::string cell; std::getline(cells, cell, ',');) rows.back().push_back(cell);
    }
    const size_t at = std::ranges::find(rows.at(0), name) - rows[0].begin();
    Arguments values;
    for (size_t k = 1; k < rows.size(); ++k) values.push_back(rows[k].at(at));
    return values;
  }

  double number(const std::string& name, const std::string& file, size_t row) const {
    return std::stod(column(name, file).at(row));
  }

  std::string program_ = QUILTSIM_PROGRAM;
  std::string models_ = "[{path: model.onnx, name: =cmd, dims: {batch: 64}}]";
};

TEST_F(SweepCommand, AgreesWithASingleRunAndKeepsFailuresAsRows) {
  sweep(
      "tiles: 8\nlimits: {area_mm2: 500}\npoints: [{}, {tile.sram_bytes: 1 KiB}, {tiles: 1472},"
      "{tile.vector_bytes: 12}, {memory-budget: 1 GiB}, {sync.cycles: 9999}]");
  EXPECT_THAT(column("status"),
              ElementsAre("ok", "does-not-fit", "over-limit", "error", "error", "ok"));
  EXPECT_THAT(column("sync.cycles", "pareto.csv"), ElementsAre("118"));
  EXPECT_EQ(column("model")[0], "\"'=cmd\"");
  EXPECT_THAT(scratch_.read("out/results.csv"), HasSubstr("must be a power of two"));
  call({"run", path("model.onnx"), "--dim=batch=64", "--set=tiles=8", "--json", path("json")});
  EXPECT_EQ(column("simulated_cycles")[0], json()["cycles"]["simulated"].dump());
  EXPECT_EQ(std::stod(column("energy_joules")[0]), json()["energy_joules"]["total"]);
}

TEST_F(SweepCommand, ResumesAndRunsAgainOnlyWhatIsMissingDamagedOrFailed) {
  const std::string study = "vary: {tiles: [2, 4, 8, 16], memory-budget: [1 GiB, 600 KiB]}";
  sweep(study, {"--part=2/4"});
  EXPECT_FALSE(fs::exists(path("out/results.csv")));
  EXPECT_EQ(sweep(study), 6);
  const std::string table = scratch_.read("out/results.csv");
  EXPECT_EQ(sweep(study), 4);
  for (const auto& file : fs::directory_iterator(path("out/points"))) fs::resize_file(file, 9);
  EXPECT_EQ(sweep(study, {"--jobs=1"}), 8);
  EXPECT_EQ(scratch_.read("out/results.csv"), table);
}

TEST_F(SweepCommand, AKilledSweepKeepsWhatItFinished) {
  const std::string study = "vary: {tiles: {from: 1, to: 10, step: 1}}";
  sweep(study);
  const std::string table = scratch_.read("out/results.csv");
  fs::remove_all(path("out"));
  run_process({"sh", "-c",
               R"("$0" sweep "$1" -o "$2" & until ls "$2"/points/*.json; do sleep 0.01; done
                  kill -KILL $!; wait)",
               program_, path("study.yaml"), path("out")});
  const int kept =
      std::ranges::count_if(fs::directory_iterator(path("out/points")),
                            [](const fs::path& file) { return file.extension() == ".json"; });
  EXPECT_EQ(sweep(study), 10 - kept);
  EXPECT_EQ(scratch_.read("out/results.csv"), table);
}

TEST_F(SweepCommand, NeverReusesAStalePoint) {
  const std::string study = "machine: mine.yaml\n";
  scratch_.write("mine.yaml", "base: base.yaml");
  scratch_.write("base.yaml", "base: mk2\ntiles: 4");
  EXPECT_EQ(sweep(study), 1);
  scratch_.write("model.onnx", product_of(64));
  EXPECT_EQ(sweep(study + "# The same content."), 0);
  scratch_.write("model.onnx", product_of(32));
  EXPECT_EQ(sweep(study), 1);
  scratch_.write("base.yaml", "base: mk2\ntiles: 5");
  EXPECT_EQ(sweep(study), 1);
  EXPECT_EQ(sweep(study + "precision: fp16"), 1);
  fs::copy_file(program_, path("rebuilt"));
  program_ = path("rebuilt");
  std::ofstream(program_, std::ios::app) << ' ';
  EXPECT_EQ(sweep(study), 1);
}

TEST_F(SweepCommand, NoticesChangedExternalData) {
  scratch_.write("weights", std::string(8, '\0'));
  scratch_.write("other.onnx", external_model_bytes({{"location", "weights"}}));
  const Arguments words = {program_, "sweep", scratch_.write("study.yaml", "models: [other.onnx]"),
                           "-o", path("out")};
  run_process(words);
  EXPECT_THAT(run_process(words).output, HasSubstr("New runs: 0"));
  scratch_.write("weights", std::string(9, '\0'));
  EXPECT_THAT(run_process(words).output, HasSubstr("New runs: 1"));
}

TEST_F(SweepCommand, ScreeningSimulatesOnlyPromisingPoints) {
  EXPECT_EQ(sweep("tiles: 8\nvary: {sync.cycles: [100, 101, 99999]}\nscreen: {margin: 0.1}"),
            3 + 2);
  EXPECT_THAT(column("status"), ElementsAre("ok", "ok", "screened"));
  EXPECT_EQ(column("simulated_cycles")[2], "");
  EXPECT_NE(column("estimated_cycles")[2], "");
}

TEST_F(SweepCommand, PartsOfAScreenedStudyLeaveNothingToTheGatheringRun) {
  const std::string study =
      "tiles: 4\nvary: {sync.cycles: [99999, 100, 50000, 101]}\nscreen: {margin: 0.1}";
  sweep(study);
  const std::string table = scratch_.read("out/results.csv");
  fs::remove_all(path("out"));
  EXPECT_EQ(sweep(study, {"--part=1/2"}), 2 + 1);
  EXPECT_EQ(sweep(study, {"--part=2/2", "--one-stage"}), 2);
  EXPECT_EQ(sweep(study, {"--part=2/2"}), 2);
  EXPECT_EQ(sweep(study), 0);
  EXPECT_EQ(scratch_.read("out/results.csv"), table);
}

TEST_F(SweepCommand, AnObjectiveIsAWeightedGeometricMeanForEachSample) {
  models_ =
      "[{path: model.onnx, name: a, dims: {batch: 2}, weight: 3}, {path: model.onnx, name: b, "
      "dims: {batch: 256}}]";
  const std::string points =
      "tiles: 4\npoints: [{}, {sync.cycles: 9999}, {tile.sram_bytes: 24 KiB}]\n";
  sweep(points + "objective: energy_delay");
  EXPECT_THAT(column("status"), ElementsAre("ok", "ok", "ok", "ok", "ok", "does-not-fit"));
  EXPECT_THAT(column("status", "designs.csv"), ElementsAre("ok", "ok", "does-not-fit"));
  EXPECT_THAT(column("pareto", "designs.csv"), ElementsAre("true", "false", "false"));
  const auto mean = [&](const char* name) {
    return std::pow(number(name, "results.csv", 0) / 2, 0.75) *
           std::pow(number(name, "results.csv", 3) / 256, 0.25);
  };
  EXPECT_NEAR(number("objective", "designs.csv", 0) / mean("seconds") / mean("energy_joules"), 1,
              1e-12);
  sweep(points + "objective: seconds\nscreen: {margin: 0}");
  EXPECT_THAT(column("status", "designs.csv"), ElementsAre("ok", "screened", "screened"));
  EXPECT_NEAR(number("objective", "designs.csv", 0) / mean("seconds"), 1, 1e-12);
  models_ = "[{path: model.onnx, dims: {batch: 2}}]";
  sweep("tiles: 4");
  EXPECT_FALSE(fs::exists(path("out/designs.csv")));
}

TEST_F(SweepCommand, ASearchOfAHugeSpaceResumesAndDoesNotDependOnHowItIsRun) {
  std::string study =
      "objective: seconds\nsearch: {budget: 7, seed: 3, batch: 3}\nlimits: {area_mm2: 82}\n"
      "vary:\n  tiles: [2, 4, 1024]\n";
  for (const char* key : {"sync.cycles", "tile.launch_cycles", "exchange.run_cycles",
                          "tile.kernel_bytes", "tile.descriptor_bytes", "exchange.send_words"}) {
    study += fmt::format("  {}: {{from: 4, to: 1000, step: 4}}\n", key);
  }
  EXPECT_EQ(sweep(study, {"--jobs=1"}), 7);
  EXPECT_THAT(column("status", "designs.csv"), testing::Each("ok"));
  const std::string table = scratch_.read("out/designs.csv");
  EXPECT_EQ(sweep(study), 0);
  fs::remove_all(path("out"));
  EXPECT_EQ(sweep(study, {"--part=1/2"}) + sweep(study, {"--part=1/1"}), 3);
  EXPECT_EQ(sweep(study, {"--jobs=3"}), 4);
  EXPECT_EQ(scratch_.read("out/designs.csv"), table);
}

TEST_F(SweepCommand, SensitivityAgreesWithSingleRunsOfTheBestDesign) {
  sweep(
      "vary: {tiles: [2, 10]}\nsensitivity: {keys: [tiles, tile.vector_bytes, "
      "exchange.run_cycles]}");
  const std::string file = "sensitivity.csv";
  EXPECT_THAT(column("to", file), ElementsAre("11", "16"));
  call({"run", path("model.onnx"), "--dim=batch=64", "--set=tiles=10", "--set=tile.vector_bytes=16",
        "--json", path("json")});
  const double ratio =
      json()["area_mm2"]["total"].get<double>() / number("area_mm2", "results.csv", 1);
  EXPECT_NEAR(number("area_mm2_change", file, 1), ratio - 1, 1e-12);
  EXPECT_NEAR(number("area_mm2_for_a_step", file, 1), std::pow(ratio, std::log2(1.1)) - 1, 1e-12);
  EXPECT_NEAR(number("seconds_change", file, 1),
              json()["seconds"].get<double>() / number("seconds", "results.csv", 1) - 1, 1e-12);
}

TEST_F(SweepCommand, VariesTrainingOptions) {
  fs::copy_file(QUILTSIM_SOURCE_DIR "/examples/spirals/model.onnx", path("model.onnx"),
                fs::copy_options::overwrite_existing);
  sweep("command: train\ntiles: 8\nvary: {optimizer: [sgd, adam]}");
  const Arguments cycles = column("simulated_cycles");
  EXPECT_LT(std::stoll(cycles.at(0)), std::stoll(cycles.at(1)));
}

}  // namespace
}  // namespace quiltsim
