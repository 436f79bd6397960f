#pragma once

#include <tbb/global_control.h>

#include <cstdint>
#include <optional>

namespace quiltsim {

/// While it lives, the whole process works on at most this many threads.
class ThreadLimit {
 public:
  explicit ThreadLimit(std::optional<std::int64_t> threads) {
    if (threads) control_.emplace(tbb::global_control::max_allowed_parallelism, *threads);
  }

 private:
  std::optional<tbb::global_control> control_;
};

}  // namespace quiltsim
