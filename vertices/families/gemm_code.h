#pragma once

#include "vertices/dense.h"

namespace quiltsim {

/// The arithmetic of a contraction on the matrix unit.
std::unique_ptr<DenseCode> gemm_code(const Kernel& kernel, const Vertex& vertex);

}  // namespace quiltsim
