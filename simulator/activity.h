#pragma once

#include <span>

#include "vertices/work.h"

namespace quiltsim {

/// Events, summed over all tiles. They do not depend on the timing model.
struct Activity {
  int64_t launches = 0;
  int64_t control_instructions = 0;  ///< Supervisors' and workers', with scalar arithmetic.
  int64_t loads = 0;
  int64_t stores = 0;
  int64_t vector_instructions = 0;
  int64_t slow_instructions = 0;
  /// Multiply-adds in the matrix and narrow units, with padding, in each pass that they take.
  int64_t fp16_products = 0, fp32_products = 0, bf16_products = 0, fp8_products = 0;
  int64_t int8_products = 0, bfp8_products = 0, bfp4_products = 0;
  int64_t unit_positions = 0;  ///< Positions streamed through those units.
  Bytes unit_bytes = 0;        ///< Operands and sums that those positions read and write in SRAM.
  Bytes weight_bytes = 0;
  int64_t messages = 0;
  Bytes sent_bytes = 0;
  Bytes received_bytes = 0;  ///< A multicast counts once for each receiver.
  int64_t syncs = 0;
  Bytes host_bytes = 0;
  Bytes remote_bytes = 0;
  Bytes link_bytes = 0;

  void add(const Activity& other, int64_t times = 1);
};

/// In the order of kProductTypes.
inline constexpr std::array<int64_t Activity::*, kProductTypes.size()> kProductCounts = {
    &Activity::fp16_products, &Activity::fp32_products, &Activity::bf16_products,
    &Activity::fp8_products,  &Activity::int8_products, &Activity::bfp8_products,
    &Activity::bfp4_products};

struct ActivityCounter {
  std::string_view name;
  int64_t Activity::* count;
};
std::span<const ActivityCounter> activity_counters();

struct Transfer;
Activity activity_of(const Work& work, const Machine& machine);
Activity activity_of(const Transfer& transfer);

}  // namespace quiltsim
