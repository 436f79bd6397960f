#include <csignal>
#include <nlohmann/json.hpp>

#include "jobs/compile.h"
#include "jobs/results/bottleneck.h"
#include "jobs/sweep/process.h"
#include "jobs/sweep/sweep.h"
#include "jobs/train.h"
#include "jobs/validate/validate.h"
#include "support/scratch.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kModel = QUILTSIM_SOURCE_DIR "/examples/spirals/model.onnx";

Job small_job(Command command, const Keywords& keywords = {}) {
  Job job{.model = kModel, .overrides = {"tiles=4"}, .dims = {{"batch", 2}}};
  apply_keywords(settings_for(command), keywords, job);
  return job;
}

TEST(Settings, NoCommandHasTwoOfOneName) {
  for (const std::string& command : command_names()) {
    std::set<std::string> names;
    for (const Setting* setting : settings_for(command_named(command))) {
      EXPECT_TRUE(names.insert(setting->name).second) << command << ' ' << setting->name;
    }
  }
}

TEST(Settings, GivingTheStatedDefaultsChangesNothing) {
  Job plain = small_job(Command::Train, {{"optimizer", "adam"}, {"precision", "fp16"}});
  plain.inputs.in_order = {Tensor::of_reals(DType::F32, {2, 2}, {0.5, -1, 1, 2})};
  plain.labels.tensor = Tensor::of_integers(DType::I64, {2}, {0, 1});
  Job spelt = plain;
  int given = 0;
  for (const Setting* setting : settings_for(Command::Train)) {
    const std::string& value = setting->fallback;
    const bool is_prose = value.empty() || value.find(' ') != value.npos || value == "all";
    if (is_prose || setting->name == "optimizer") continue;
    setting->apply(spelt, value);
    ++given;
  }
  EXPECT_GT(given, 15);
  spelt.given = plain.given;  // The results would repeat them.
  const RunResult expected = train(plain), found = train(spelt);
  EXPECT_EQ(to_json(found.results, false), to_json(expected.results, false));
  EXPECT_EQ(found.weights, expected.weights);
}

TEST(Settings, KeywordsAreCheckedAsFlagsAre) {
  const auto refusal = [](const Keywords& keywords) {
    return [keywords] { small_job(Command::Run, keywords); };
  };
  EXPECT_THAT(refusal({{"precison", "fp16"}}), RefusesWith("the nearest is 'precision'"));
  EXPECT_THAT(refusal({{"micro_batches", "0"}}), RefusesWith("micro_batches: '0' is not"));
  EXPECT_THAT(refusal({{"phases", "1"}, {"phases", "2"}}), RefusesWith("takes one value"));
  EXPECT_THAT(refusal({{"dump_after", "nothing"}}), RefusesWith("is not one of input, sections"));
  EXPECT_FALSE(small_job(Command::Run, {{"inplace", "false"}}).compile.inplace);
  EXPECT_FALSE(small_job(Command::Run, {{"plan_only", "false"}}).plan_only);
}

TEST(Jobs, DumpTheGraphAfterTheNamedPassesOnly) {
  testing::internal::CaptureStderr();
  compile(small_job(Command::Compile, {{"dump_after", "input"}, {"dump_after", "plan"}}));
  const std::string text = testing::internal::GetCapturedStderr();
  EXPECT_THAT(text, testing::StartsWith("Graph after input:\n"));
  EXPECT_THAT(text, HasSubstr("Graph after plan:\n"));
  EXPECT_THAT(text, HasSubstr("fc3"));
  EXPECT_THAT(text, Not(HasSubstr("Graph after chips")));
}

TEST(Jobs, AnExecutableRunsOnAnotherMachine) {
  const Executable executable = compile(small_job(Command::Compile));
  Job job = executable.job();
  const Cycles cycles = run(job).results.timing->cycles;
  EXPECT_EQ(cycles, run(small_job(Command::Run)).results.timing->cycles);
  job.loaded_machine = load_machine("mk2", {"sync.cycles=1000"});
  EXPECT_GT(run(job).results.timing->cycles, cycles);
  apply_keywords(settings_for(Command::Run), {{"precision", "fp16"}}, job);
  EXPECT_THAT([&] { run(job); }, RefusesWith("already compiled"));
}

TEST(Jobs, EstimatesAreAlsoJudgedWithoutCompute) {
  const Job job = small_job(Command::Estimates);
  const auto json = nlohmann::json::parse(to_json(validate(Command::Estimates, job)));
  const Results results = run(job).results;
  const CycleSplit split = total_split(*results.timing);
  EXPECT_EQ(json["all_but_compute"]["reference_cycles"], split.total() - split.compute);
  const auto& exchange = json["exchange_and_waiting"];
  EXPECT_LE(exchange["reference_cycles"], split.exchange + split.sync);
  EXPECT_GT(exchange["cycles"], 0);
  EXPECT_LT(exchange["cycles"], json["on_chip"]["cycles"]);
}

class SweepInThreads : public testing::Test {
 protected:
  SweepInThreads() {
    job_.sweep = {.study = "study",
                  .text = "models: [" + kModel +
                          "]\ndims: {batch: 2}\ntiles: 4\n"
                          "points: [{}, {memory-budget: 64}, {memory-budget: 1 GiB}]"};
    job_.reporting.output = scratch_.path("out");
  }

  Scratch scratch_;
  Job job_;
};

TEST_F(SweepInThreads, KeepsFailuresAsRows) {
  const SweepTable table = sweep(job_).tables.points;
  const auto cell = [&](size_t row, const std::string& name) {
    return table.cells().at(row).at(std::ranges::find(table.columns(), name) -
                                    table.columns().begin());
  };
  EXPECT_EQ(std::get<int64_t>(cell(0, "simulated_cycles")),
            run(small_job(Command::Run)).results.timing->cycles);
  EXPECT_EQ(std::get<std::string>(cell(1, "status")), "does-not-fit");
  EXPECT_GT(std::get<int64_t>(cell(1, "peak_tile_bytes")), 64);
  EXPECT_EQ(std::get<std::string>(cell(2, "status")), "error");
}

TEST_F(SweepInThreads, StopsWhenTheProgressThrowsAndSavesNoFalseOutcome) {
  job_.progress = [](std::string_view, double) { throw std::domain_error("stop"); };
  EXPECT_THROW(sweep(job_), std::domain_error);
  EXPECT_TRUE(std::filesystem::is_empty(scratch_.path("out/points")));
}

TEST(Child, GivesItsTextOrTheSignalThatEndedIt) {
  EXPECT_EQ(Child([] { return std::string("text"); }).wait().output, "text");
  EXPECT_EQ(Child([] { return std::to_string(raise(SIGKILL)); }).wait().status, 128 + SIGKILL);
}

}  // namespace
}  // namespace quiltsim
