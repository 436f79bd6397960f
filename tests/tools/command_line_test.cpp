#include "command_line.h"
#include "compiler/onnx/tensor_file.h"
#include "simulator/hand_made.h"
#include "target/program_file.h"

namespace quiltsim {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kMlp = QUILTSIM_SOURCE_DIR "/examples/models/mlp/model.onnx";
const std::string kMlpData = QUILTSIM_SOURCE_DIR "/examples/models/mlp/test_data_set_0";

class CommandLine : public CommandLineTest {
 protected:
  CommandLine() {
    made_.program.streams[StreamId(0)].name = "x";
    made_.program.streams[StreamId(1)].name = "../y";
    made_.program.input_names = {"x"};
    made_.program.output_names = {"../y"};
    scratch_.write("x.npy", to_npy(counting({8})));
  }

  /// Stores the hand-made program, and runs it.
  int run(Arguments options = {}) {
    write_program(made_.program, path("program"));
    options.insert(options.begin(), {"run", path("program"), "--json", path("json")});
    return call(options);
  }

  HandMade made_ = gather_and_copy();
};

TEST_F(CommandLine, ATimingRunSaysSoAndItsRowsSumToTheTotal) {
  ASSERT_EQ(run(), 0) << error_;
  EXPECT_THAT(out_, HasSubstr("(timing only)"));
  const auto results = json();
  Cycles total = 0;
  for (const auto& op : results["ops"]) total += op["simulated_cycles"].get<Cycles>();
  EXPECT_EQ(total, made_.time().cycles);
  EXPECT_EQ(results["cycles"]["simulated"], total);
  EXPECT_EQ(results["machine"]["tile"]["sram_bytes"], 638976);
}

TEST_F(CommandLine, OutputsAreWrittenAndComparedAndTheirNamesAreNotPaths) {
  ASSERT_EQ(run({"--inputs", path(""), "--outputs", path("out")}), 0) << error_;
  EXPECT_EQ(json()["files"]["../y"], "output_0.npy");
  EXPECT_EQ(read_tensor(path("out/output_0.npy")).reals()[9], 2);
  EXPECT_EQ(run({"--input", "x=" + path("x.npy"), "--expect", path("out")}), 0);
  scratch_.write("x.npy", to_npy(counting({8}, 1.01)));
  EXPECT_EQ(run({"--inputs", path(""), "--expect", path("out")}), 1);
  EXPECT_THAT(out_, HasSubstr("DIFFERS"));
  EXPECT_EQ(run({"--inputs", path(""), "--expect", path("out"), "--tolerance", "0.002"}), 0);
  scratch_.write("x.npy", to_npy(counting({8}, NAN)));
  EXPECT_EQ(run({"--inputs", path(""), "--expect", path("out"), "--tolerance", "100"}), 1);
  EXPECT_EQ(run({"--inputs", path(""), "--expect", path("")}), 2);
}

TEST_F(CommandLine, OddNamesStayText) {
  made_.program.rows.front().name = "=cmd,\"\x1b[2J\xff";
  ASSERT_EQ(run({"--csv", path("csv")}), 0);
  EXPECT_THAT(scratch_.read("csv"), HasSubstr("\n\"'=cmd,\"\"\x1b"));
  EXPECT_THAT(out_, Not(HasSubstr("\x1b")));
  EXPECT_EQ(json()["ops"].size(), 4);
  ASSERT_EQ(call({"inspect", path("program")}), 0);
  EXPECT_THAT(out_, HasSubstr("2 messages, 32 bytes sent, 64 received"));
  EXPECT_THAT(out_, Not(HasSubstr("\x1b")));
}

TEST_F(CommandLine, MistakesGiveStatusTwoAndTheCause) {
  scratch_.write("short.npy", to_npy(counting({7})));
  const std::vector<std::pair<Arguments, std::string>> mistakes = {
      {{"--chek-memory"}, "the nearest is '--check-memory'"},
      {{"--fidelity", "slow"}, "fast, cycle"},
      {{"--threads", "0"}, "whole number"},
      {{"--json", path("other")}, "twice"},
      {{"another.onnx"}, "unexpected argument"},
      {{"--set", "tile=3"}, "'tiles'"},
      {{"--precision", "fp16"}, "already compiled"},
      {{"--outputs", path("out")}, "no value for input 'x' (fp32[8])"},
      {{"--input", "z=" + path("x.npy")}, "the nearest is 'x'"},
      {{"--input", "x=" + path("short.npy")}, "[7], but [8] is expected"},
      {{"--csv", path("no/csv")}, "cannot write"},
  };
  for (const auto& [options, cause] : mistakes) {
    EXPECT_EQ(run(options), 2) << cause;
    EXPECT_THAT(error_, HasSubstr(cause));
  }
  EXPECT_EQ(scratch_.file_count(), 3);
  EXPECT_EQ(call({"rnu"}), 2);
  EXPECT_EQ(call({"run"}), 2);
  EXPECT_EQ(call({"run", "--help"}), 0);
}

TEST_F(CommandLine, AnIntegerInputIsNeverRounded) {
  made_.program.streams[StreamId(0)].host_type = DType::I32;
  EXPECT_EQ(run({"--inputs", path("")}), 0);
  scratch_.write("x.npy", to_npy(counting({8}, 0.5)));
  EXPECT_EQ(run({"--inputs", path("")}), 2);
}

TEST_F(CommandLine, AStoredProgramsFaultsAreBadInput) {
  made_.program.transfers.front().messages.pop_back();
  EXPECT_EQ(run({"--check-memory"}), 2);
  EXPECT_THAT(error_, HasSubstr("never written"));
  made_.program.rows.front().ideal_cycles = 1e9;
  EXPECT_EQ(run(), 2);
}

TEST_F(CommandLine, UtilisationIsOfTheSimulatedMachine) {
  made_.program.rows.front().ideal_cycles = 600;
  ASSERT_EQ(run({"--set", "tiles=8", "--set", "chips=3"}), 0);
  EXPECT_DOUBLE_EQ(json()["utilisation"], 100 / json()["cycles"]["simulated"].get<double>());
}

TEST_F(CommandLine, AProgramThatDoesNotFitStillReportsItsMemory) {
  made_.program.chips[0].memory.tile_bytes = {20000};
  EXPECT_EQ(run({"--set", "tile.sram_bytes=16 KiB"}), 3);
  EXPECT_EQ(json()["memory"]["peak_tile_bytes"], 20000);
  EXPECT_FALSE(json()["cycles"].contains("simulated"));
}

TEST_F(CommandLine, AModelAndItsStoredProgramGiveTheSameResults) {
  ASSERT_EQ(call({"run", kMlp, "--inputs", kMlpData, "--expect", kMlpData, "--check-memory",
                  "--json", path("json")}),
            0)
      << error_;
  const auto direct = json();
  ASSERT_EQ(call({"compile", kMlp, "--inputs", kMlpData, "-o", path("mlp")}), 0) << error_;
  ASSERT_EQ(call({"run", path("mlp"), "--inputs", kMlpData, "--expect", kMlpData, "--json",
                  path("json")}),
            0);
  EXPECT_EQ(json()["ops"], direct["ops"]);
  EXPECT_EQ(call({"run", kMlp, "--inputs", kMlpData, "--memory-budget", "1 KiB"}), 3);
}

}  // namespace
}  // namespace quiltsim
