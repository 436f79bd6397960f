#pragma once

#include "target/program.h"

namespace quiltsim {

/// One entry of a schedule, as the merging of off-chip transfers sees it.
struct MergeItem {
  enum class Kind : std::uint8_t {
    Other,           ///< Also a transfer that is to stay out of the merging.
    Initialisation,  ///< Of a buffer. It may move ahead of a run, if a load into that buffer
                     ///< follows.
    Load,
    Store,
  };
  Kind kind = Kind::Other;
  Port port = Port::Host;  ///< Links share steps only with links.
  int context = 0;         ///< The loop or part of the program. Nothing merges across a change.
  /// Buffers and remote tensors, by small numbers.
  std::vector<int64_t> reads, writes;
  std::vector<size_t> after;  ///< Earlier items that it must not precede. It may share their step.
  bool saves_memory = false;  ///< Then it stays in place, and remote loads and stores keep apart.
  bool movable = false;       ///< A load may rise, or a store sink, past other work.
  Bytes bytes = 0;            ///< What moving it holds for longer.
};

/// The new schedule, as groups of the items' positions. Only transfers share a group. The items
/// that move to one group hold at most `most_bytes`.
std::vector<std::vector<size_t>> merge_order(const std::vector<MergeItem>& items, Bytes most_bytes);

}  // namespace quiltsim
