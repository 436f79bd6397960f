#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace quiltsim {

/// One choice from each axis of a study, by its position there.
using Design = std::vector<std::size_t>;

struct SearchSettings {
  std::int64_t budget = 0;
  std::int64_t seed = 0;
  std::int64_t batch = 0;  ///< Designs that are chosen together, and so can run at the same time.
};

}  // namespace quiltsim
