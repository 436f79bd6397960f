#pragma once

#include <array>
#include <optional>

#include "target/vertex.h"

namespace quiltsim {

/// The instructions of one trip round an inner loop. A bundle pairs one load or store with one
/// arithmetic instruction; the matrix and narrow units fetch and store their own operands.
struct LoopBody {
  int64_t loads = 0;
  int64_t stores = 0;
  int64_t vector = 0;  ///< Whole-vector arithmetic.
  /// Slow instructions, each on one 32-bit word.
  int64_t divide = 0, exp = 0, exp_fp16 = 0, root = 0, tanh = 0;
  std::optional<MatrixTypes> matrix;  ///< One position through the matrix unit.
  std::optional<MatrixTypes> narrow;  ///< One position through the narrow-group unit.
};

/// What `workers` workers each do in one phase: `setup` control instructions, then `rows` inner
/// loops, each entered with `row_setup` more, which make `trips` trips in all.
struct Share {
  int64_t workers = 0;
  int64_t setup = 0;
  int64_t rows = 0;
  int64_t row_setup = 0;
  int64_t trips = 0;
};

/// The supervisor issues its instructions and loads the weights, then starts the workers and waits
/// for the last of them. All of that happens `repeats` times.
struct Phase {
  int64_t repeats = 1;
  int64_t supervisor_instructions = 0;
  Bytes weight_bytes = 0;
  LoopBody body;
  std::vector<Share> shares;
};

/// A vertex's work in instructions. It holds no clock counts: tile models derive those.
struct Work {
  int64_t launches = 1;  ///< A staging copy is a call of its own.
  std::vector<Phase> phases;
};

}  // namespace quiltsim
