#pragma once

#include "target/types.h"

namespace quiltsim {

inline constexpr int64_t kMostPoints = 100'000;

/// One of `count` equal shares of a sweep's stage, from 1.
struct Part {
  int64_t number = 1;
  int64_t count = 1;

  static Part holding(size_t place, int64_t count) {
    return {static_cast<int64_t>(place) % count + 1, count};
  }
};

}  // namespace quiltsim
