#include "jobs/sweep/process.h"
#include "support/scratch.h"

namespace quiltsim {
namespace {

/// Runs the real program in a folder that holds earlier results.
struct Interruption : testing::Test {
  Exit run(const std::string& script) {
    scratch.write("results", "earlier");
    return run_process({"sh", "-c", "cd \"$2\"; " + script, QUILTSIM_PROGRAM,
                        QUILTSIM_SOURCE_DIR "/examples/models/mlp/model.onnx", scratch.path("")});
  }

  Scratch scratch;
};

TEST_F(Interruption, AFullDiskLeavesEarlierResultsAndNothingElse) {
  const Exit exit =
      run(R"(ulimit -f 1; "$0" run "$1" --dim batch=4 --set tiles=16 --json results >/dev/null)");
  EXPECT_EQ(exit.status, 2) << exit.errors;
  EXPECT_THAT(exit.errors, testing::HasSubstr("cannot write results"));
  EXPECT_EQ(scratch.read("results"), "earlier");
  EXPECT_EQ(scratch.file_count(), 1);
}

TEST_F(Interruption, CtrlCLeavesEarlierResultsAndNothingElse) {
  // Nobody reads the pipe, so the run stops between writing its first file and committing it.
  const Exit exit = run(R"sh(mkfifo pipe
      timeout -s KILL 20 "$0" run "$1" --dim batch=4 --set tiles=16 --csv results --json pipe &
      until ls .quiltsim-* || ! kill -0 $!; do sleep 0.01; done
      kill -INT "$(ls .quiltsim-* | cut -d- -f2)"; wait $!; status=$?; rm pipe; exit $status)sh");
  EXPECT_EQ(exit.status, 130);
  EXPECT_EQ(scratch.read("results"), "earlier");
  EXPECT_EQ(scratch.file_count(), 1);
}

}  // namespace
}  // namespace quiltsim
