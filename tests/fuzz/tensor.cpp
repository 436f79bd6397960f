#include "compiler/onnx/tensor_file.h"
#include "fuzz/input_file.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace quiltsim;
  try_reading({data, size}, read_npz);
  return try_reading({data, size}, [](const auto& path) { to_npy(read_tensor(path)); });
}
