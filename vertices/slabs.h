#pragma once

#include <algorithm>

#include "target/vertex.h"

namespace quiltsim {

/// Whether a kernel can take a staged read one slab of its reduction at a time. A map kernel can
/// if it visits each point once; between slabs it stores its running results and loads them again.
inline bool stages_in_slabs(const Kernel& kernel, AxisSet read_axes) {
  if (const auto* contraction = std::get_if<ContractKernel>(&kernel.body))
    return contraction->method != ContractMethod::Narrow;
  const auto* map = std::get_if<MapKernel>(&kernel.body);
  return map && !(read_axes & kernel.reduced).empty() &&
         std::ranges::all_of(map->expr.results, &ExprResult::per_row) &&
         std::ranges::max(sweep_depths(map->expr)) == 1;
}

}  // namespace quiltsim
