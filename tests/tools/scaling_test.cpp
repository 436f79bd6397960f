#include "command_line.h"
#include "compiler/onnx/tensor_file.h"

namespace quiltsim {
namespace {

using testing::HasSubstr;

const std::string kSpirals = QUILTSIM_SOURCE_DIR "/examples/spirals/";

/// The example's files have 512 rows.
class Scaling : public CommandLineTest {
 protected:
  int spirals(Arguments arguments) {
    arguments.insert(arguments.end(),
                     {kSpirals + "model.onnx", "--inputs", kSpirals, "--json", path("json"),
                      "--outputs", path("out"), "--set", "tiles=16", "--set", "chips=4"});
    if (arguments[0] == "train")
      arguments.insert(arguments.end(), {"--labels", kSpirals + "labels.npy"});
    return call(arguments);
  }
};

TEST_F(Scaling, RowsAreSharedOutAndJoinedInOrder) {
  ASSERT_EQ(spirals({"run"}), 0) << error_;
  const Tensor whole = read_tensor(path("out/output_0.npy"));
  ASSERT_EQ(spirals({"run", "--pipeline-stages", "2", "--replicas", "2", "--micro-batches", "4"}),
            0)
      << error_;
  const Tensor joined = read_tensor(path("out/output_0.npy"));
  EXPECT_EQ(joined.shape, whole.shape);
  EXPECT_THAT(joined.reals(), testing::Pointwise(testing::DoubleNear(1e-5), whole.reals()));
  EXPECT_EQ(json()["samples"], 512);
  EXPECT_GT(json()["scaling"]["bubble"], 0);
  EXPECT_THAT(out_, HasSubstr("Bubble"));
}

TEST_F(Scaling, EachStepReportsTheMeanLoss) {
  ASSERT_EQ(spirals({"train", "--steps", "3", "--lr", "0.5", "--dim", "batch=256"}), 0) << error_;
  const std::vector<double> whole = json()["losses"];
  ASSERT_EQ(spirals({"train", "--steps", "3", "--lr", "0.5", "--dim", "batch=64", "--replicas", "2",
                     "--micro-batches", "2", "--phases", "2"}),
            0)
      << error_;
  EXPECT_THAT(json()["losses"].get<std::vector<double>>(),
              testing::Pointwise(testing::DoubleNear(1e-5), whole));
}

TEST_F(Scaling, ImpossibleRequestsSayWhy) {
  const auto refuses = [&](const Arguments& arguments, const std::string& text) {
    EXPECT_EQ(spirals(arguments), 2);
    EXPECT_THAT(error_, HasSubstr(text));
  };
  refuses({"run", "--micro-batches", "3"}, "512 rows do not divide into 3");
  refuses({"run", "--micro-batches", "2", "--dim", "batch=64"}, "hold 8 batches");
  refuses({"train", "--micro-batches", "3", "--dim", "batch=64"}, "each step takes 3");
  refuses({"run", "--pipeline-stages", "8"}, "--set chips=8");
  refuses({"train", "--micro-batches", "512", "--steps", "1000000"}, "use fewer --steps");
  refuses({"train", "--recompute", "pipeline"}, "--pipeline-stages 2");
}

}  // namespace
}  // namespace quiltsim
