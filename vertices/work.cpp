#include "vertices/work.h"

#include <algorithm>

namespace quiltsim {

void LoopBody::add(const LoopBody& other, int64_t times) {
  for (const auto count : {&LoopBody::loads, &LoopBody::stores, &LoopBody::vector,
                           &LoopBody::scalar, &LoopBody::slow, &LoopBody::slow_slots}) {
    this->*count += other.*count * times;
  }
}

int64_t cast_instructions(DType from, DType to, const Machine& machine) {
  int64_t count = 1;
  for (const DType type : {from, to}) {
    const bool is_foreign = is_narrow(type) || (type == DType::BF16 && !machine.has_bf16());
    // A packed element is masked out of its byte too.
    count += (is_foreign ? machine.tile.slots.unpack : 0) + (is_packed(type) ? 1 : 0);
  }
  return count;
}

std::vector<Share> deal(const LoopNest& nest, int64_t workers) {
  const int64_t most = ceil_div(nest.trips, workers);
  std::vector<Share> shares;
  if (const int64_t length = nest.row_length; length > 0) {
    for (int64_t first = 0; first < nest.trips; first += most) {
      const int64_t trips = std::min(most, nest.trips - first);
      shares.push_back({1, (first + trips - 1) / length - first / length + 1, trips});
    }
    return shares;
  }
  const int64_t rows = std::max<int64_t>(1, ceil_div(nest.rows, workers));
  const int64_t spared = most * workers - nest.trips;
  shares.push_back({workers - spared, rows, most});
  if (spared > 0) shares.push_back({spared, rows, most - 1});
  return shares;
}

}  // namespace quiltsim
