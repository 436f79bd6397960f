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
  int64_t fp16_products = 0;  ///< Multiply-adds in the matrix and narrow units, with padding.
  int64_t fp32_products = 0;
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

struct ActivityCounter {
  std::string_view name;
  int64_t Activity::* count;
};
std::span<const ActivityCounter> activity_counters();

struct Transfer;
Activity activity_of(const Work& work, const Machine& machine);
Activity activity_of(const Transfer& transfer);

}  // namespace quiltsim
