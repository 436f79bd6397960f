#include "target/program.h"

namespace quiltsim {
namespace {

int64_t count_runs(const MessageShape& shape, Bytes MessageShape::Loop::* stride) {
  Bytes run = shape.bytes;
  for (auto loop = shape.loops.rbegin(); loop != shape.loops.rend(); ++loop) {
    if (loop->count > 1 && (*loop).*stride != run) break;
    run *= loop->count;
  }
  return shape.total_bytes() / run;
}

}  // namespace

Bytes MessageShape::total_bytes() const {
  Bytes total = bytes;
  for (const Loop& loop : loops) total *= loop.count;
  return total;
}

int64_t MessageShape::source_runs() const { return count_runs(*this, &Loop::source_stride); }

int64_t MessageShape::destination_runs() const {
  return count_runs(*this, &Loop::destination_stride);
}

std::vector<int32_t> Transfer::replica_offsets() const {
  std::vector<int32_t> offsets = {0};
  for (const auto& [count, stride] : replicas) {
    const size_t inner = offsets.size();
    for (size_t k = inner; k < inner * count; ++k) {
      offsets.push_back(static_cast<int32_t>(offsets[k - inner] + stride));
    }
  }
  return offsets;
}

std::string_view name_of(Pass pass) {
  constexpr std::string_view kNames[] = {"forward", "recompute", "backward", "update"};
  return kNames[static_cast<int>(pass)];
}

}  // namespace quiltsim
