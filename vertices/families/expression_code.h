#pragma once

#include "vertices/dense.h"

namespace quiltsim {

/// Evaluates `expr` over a vertex's points, with the kernel's reduced axes and lanes.
std::unique_ptr<DenseCode> expression_code(const Expr& expr, const Kernel& kernel,
                                           const Vertex& vertex);

}  // namespace quiltsim
