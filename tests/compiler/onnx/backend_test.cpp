#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <regex>
#include <set>

#include "backend_case.h"

namespace quiltsim {
namespace {

TEST(OnnxBackendTests, AllPassButThoseRecordedAsRefused) {
  const std::filesystem::path root = "/usr/share/libonnx-testdata/data";
  // These expect NumPy's own random numbers, or results that onnxruntime does not give either. One
  // stores its bf16 result as uint16.
  const std::regex unfair(
      "bernoulli|training_dropout(?!_zero)|_dft|_stft|maxunpool_export|downsample.*align_corners"
      "|test_cast_FLOAT_to_BFLOAT16");
  std::ifstream record(QUILTSIM_SOURCE_DIR "/tests/compiler/onnx/refused_cases.txt");
  std::set<std::string> unseen{std::istream_iterator<std::string>(record), {}};
  for (const char* suite : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    for (const auto& folder : std::filesystem::directory_iterator(root / suite)) {
      if (std::regex_search(folder.path().filename().string(), unfair)) continue;
      const std::string name = fmt::format("{}/{}", suite, folder.path().filename().string());
      const bool refused = unseen.erase(name) > 0;
      try {
        EXPECT_EQ(run_backend_case(folder), "") << name;
        EXPECT_FALSE(refused) << name << " now passes, so take it off the record";
      } catch (const InputError& error) {
        EXPECT_TRUE(refused) << name << " is refused: " << error.what();
      }
    }
  }
  EXPECT_EQ(unseen, std::set<std::string>());
}

}  // namespace
}  // namespace quiltsim
