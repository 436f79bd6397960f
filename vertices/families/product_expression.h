#pragma once

#include "vertices/problem.h"

namespace quiltsim {

bool has_scales(const Codings& codings);

/// A contraction as an expression, which decodes its operands as it loads them.
Expr sum_of_products(const std::vector<DType>& reads, const Codings& codings, ProductTypes types,
                     DType result);
Expr sum_of_products(const Problem& problem);

}  // namespace quiltsim
