#include <gtest/gtest.h>

#include <regex>

#include "backend_case.h"

namespace quiltsim {
namespace {

TEST(OnnxBackendTests, PassOrAreRefused) {
  const std::filesystem::path root = "/usr/share/libonnx-testdata/data";
  // These expect NumPy's own random numbers, or results that onnxruntime does not give either.
  const std::regex unfair(
      "bernoulli|training_dropout(?!_zero)|_dft|_stft|maxunpool_export|downsample.*align_corners");
  int passed = 0;
  for (const char* suite : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    for (const auto& folder : std::filesystem::directory_iterator(root / suite)) {
      if (std::regex_search(folder.path().filename().string(), unfair)) continue;
      try {
        EXPECT_EQ(run_backend_case(folder), "") << folder;
        ++passed;
      } catch (const InputError&) {
        continue;
      }
    }
  }
  EXPECT_GE(passed, 965);
}

}  // namespace
}  // namespace quiltsim
