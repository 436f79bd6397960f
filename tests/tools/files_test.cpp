#include "command_line.h"
#include "jobs/batches.h"
#include "jobs/prepare.h"
#include "jobs/results/expect.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class Files : public CommandLineTest {
 protected:
  Files() {
    fs::copy(QUILTSIM_SOURCE_DIR "/examples/models/mlp", path("mlp"), fs::copy_options::recursive);
  }

  int run(Arguments arguments) {
    arguments.insert(arguments.begin(), {"run", model_, "--set", "tiles=16", "--inputs", data_});
    return call(arguments);
  }

  const std::string model_ = path("mlp/model.onnx"), data_ = path("mlp/test_data_set_0");
};

TEST_F(Files, NoOutputReplacesAnInput) {
  const std::string before = scratch_.read("mlp/model.onnx");
  fs::create_symlink(model_, path("soft"));
  fs::create_hard_link(model_, path("hard"));
  const std::string base = scratch_.write("base.yaml", "base: mk2\n");
  const std::string machine = scratch_.write("machine.yaml", "base: base.yaml\n");
  for (const char* option : {"--json", "--csv", "--report", "--trace", "--save-plans"}) {
    for (const std::string& file :
         {model_, path("soft"), path("hard"), base, data_ + "/input_0.pb"}) {
      EXPECT_EQ(run({"--machine", machine, option, file}), 2);
      EXPECT_THAT(error_, HasSubstr(std::string(option) + " would overwrite"));
    }
  }
  EXPECT_EQ(scratch_.read("mlp/model.onnx"), before);
}

TEST_F(Files, ResultsDoNotReplaceTheExpectedOnes) {
  ASSERT_EQ(run({"--outputs", path("gold"), "--json", path("gold/run.json")}), 0) << error_;
  EXPECT_EQ(run({"--outputs", path("gold"), "--expect", path("gold")}), 2);
  EXPECT_THAT(error_, HasSubstr("would overwrite an expected result"));
}

TEST_F(Files, OutputsAreCheckedBeforeTheWork) {
  EXPECT_EQ(run({"--dim", "nonsense=1", "--json", path("absent/json")}), 2);
  EXPECT_THAT(error_, HasSubstr("cannot write"));
  EXPECT_EQ(run({"--json", path("one"), "--csv", path("./one")}), 2);
  EXPECT_THAT(error_, HasSubstr("would both write"));
}

TEST_F(Files, ADashIsStandardOutput) {
  ASSERT_EQ(run({"--json", "-", "--set", "chips=8"}), 0) << error_;
  EXPECT_EQ(nlohmann::json::parse(out_)["scaling"]["idle_chips"], 7);
  EXPECT_THAT(error_, HasSubstr("Idle chips   7 of 8"));
}

TEST(Expect, AMaskHidesNoError) {
  const Tensor wanted = Tensor::of_reals(DType::F32, {3}, {1, 0, -1e9});
  const auto matches = [&](const std::vector<double>& got) {
    return compare({"y", Tensor::of_reals(DType::F32, {3}, got)}, wanted, 1e-4).matches;
  };
  EXPECT_TRUE(matches({1, 1e-5, -1.00001e9}));
  EXPECT_FALSE(matches({1.01, 0, -1e9}));
}

TEST(Batches, AreSplitAndJoinedAlongTheirAxis) {
  const Tensor all = Tensor::of_integers(DType::I32, {2, 4}, {0, 1, 2, 3, 4, 5, 6, 7});
  const std::vector<Tensor> batches = split_batches({.shape = {2, 2}, .batch_axis = 1}, all);
  EXPECT_THAT(batches.at(1).integers(), testing::ElementsAre(2, 3, 6, 7));
  EXPECT_EQ(join_batches(batches, 1), all);
}

TEST(Inputs, ThatOnlyDecideABranchAskForNoValues) {
  const Job job{.inputs = {{{"flag", "flag.npy"}}}};
  const Tensor value(DType::Bool, {});
  const std::vector<FixedInput> fixed = {{"flag", value}};
  EXPECT_FALSE(computes_values(job, {{"flag", value}}, fixed, {"flag", "x"}));
  EXPECT_TRUE(computes_values(job, {{"flag", value}, {"x", value}}, fixed, {"flag", "x"}));
}

}  // namespace
}  // namespace quiltsim
