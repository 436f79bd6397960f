#pragma once

#include "target/vertex.h"

namespace quiltsim {

/// A number for each axis. The planner handles millions, so they stay off the heap.
using PerAxis = std::array<int64_t, kMaxRank>;

/// How the supervisor begins a nest.
enum class Entry : std::uint8_t {
  None,
  VectorCall,
  CopyCall,
  LaterSweep,  ///< Starts the workers again within a call.
  PlainCall,   ///< A contraction that streams one row of positions.
  WideCall,    ///< One that follows a list of rows.
  PlainPass,
  WidePass,
};

/// With the launch, the first two give the 270 clocks measured for a vector call and the 288 for a
/// copy. The rest are those of the vendor's kernels (graphcore/poplibs at 8dcde1ec).
constexpr int64_t instructions_of(Entry entry) {
  constexpr int64_t kInstructions[] = {0, 43, 61, 13, 50, 190, 6 + 15, 14 + 30};
  return kInstructions[static_cast<int>(entry)];
}

// A worker's control instructions, from the same kernels.
inline constexpr int64_t kCallSetup = 13;
inline constexpr int64_t kLaterSetup = 6;
inline constexpr int64_t kRowSetup = 4;
inline constexpr int64_t kPassSetup = 17;
inline constexpr int64_t kRowPieceSetup = 16;

/// The instructions of one trip round an inner loop. A bundle pairs one load, store or scalar
/// instruction with one vector instruction; the matrix and narrow units fetch their own operands.
struct LoopBody {
  int64_t loads = 0;
  int64_t stores = 0;
  int64_t vector = 0;
  int64_t scalar = 0;
  int64_t slow = 0;                    ///< Such as divide and exp, each on a few words.
  int64_t slow_slots = 0;              ///< How long those hold the pipeline, in all.
  std::optional<ProductTypes> matrix;  ///< One trip through the matrix unit.
  /// What a trip of several positions fetches: weights while the unit stands, then the positions.
  Bytes held_bytes = 0, streamed_bytes = 0;
  std::optional<ProductTypes> narrow;  ///< One position through the narrow-group unit.

  void add(const LoopBody& other, int64_t times);
};

/// The supervisor enters and loads the weights. Then each worker runs `setup` control instructions
/// and its share of `rows` inner loops, each entered with `row_setup` more, which make `trips`
/// trips in all. The supervisor waits for the last of them. All of that happens `repeats` times.
struct LoopNest {
  int64_t repeats = 1;
  Entry entry = Entry::None;
  Bytes weight_bytes = 0;
  LoopBody body;
  int64_t setup = 0;
  int64_t rows = 0;
  int64_t row_setup = 0;
  int64_t trips = 0;
  /// If set, it stands for `rows`: each worker takes an equal stretch of the trips, and enters
  /// every row that its stretch touches.
  int64_t row_length = 0;
  bool stages = false;  ///< It only rearranges a read.
};

/// A vertex's work in instructions. It holds no clock counts: the planner prices it, and the
/// simulator's tile models time it.
struct Work {
  int64_t launches = 1;  ///< A staging copy is a call of its own.
  std::vector<LoopNest> nests;
  Bytes scratch_bytes = 0;
};

/// The vector instructions that convert one vector of the wider type.
int64_t cast_instructions(DType from, DType to, const Machine& machine);

/// Once its bits are in place, a narrow code is a float but for an offset or a factor. A zero point
/// or a scale that follows takes care of that, and saves this many of the cast's instructions.
inline constexpr int64_t kFoldedIntoDecoding = 1;

/// What `workers` workers each do in one nest.
struct Share {
  int64_t workers = 0;
  int64_t rows = 0;
  int64_t trips = 0;
};

/// Deals a nest's trips and rows to the workers.
std::vector<Share> deal(const LoopNest& nest, int64_t workers);

}  // namespace quiltsim
