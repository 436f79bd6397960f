#pragma once

#include "vertices/dense.h"

namespace quiltsim {

/// Evaluates `expr` over a vertex's points, with the kernel's reduced axes and lanes.
std::unique_ptr<DenseCode> expression_code(const Expr& expr, const Kernel& kernel,
                                           const Vertex& vertex);

/// A contraction, as an expression of two reads.
Expr sum_of_products(ProductTypes types, DType result);

}  // namespace quiltsim
