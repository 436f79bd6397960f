#pragma once

#include <filesystem>
#include <map>

#include "target/tensor.h"

namespace quiltsim {

/// Reads NumPy's .npy, in any numeric type, order or endianness, or ONNX's .pb.
Tensor read_tensor(const std::filesystem::path& path);

/// The arrays of an archive that numpy.savez or savez_compressed wrote, by name.
std::map<std::string, Tensor> read_npz(const std::filesystem::path& path);

/// The bytes of a .npy file. NumPy has no bf16, so that becomes fp32.
std::string to_npy(const Tensor& tensor);

}  // namespace quiltsim
