#pragma once

#include "compiler/decoders/cache.h"
#include "compiler/decoders/onnx_step.h"

// An ONNX decoder's attention is replaced by one that reads the cache, and its passes are imported
// with one past position that stands for all. Small trials on the host show that neither changes
// the model's arithmetic. They take steps of one row, in fp32.

namespace quiltsim {

/// Each layer's scale and window. `brief` has a few past positions, and `full` ends at the run's
/// last. Throws InputError for anything but causal attention with those two.
std::vector<AttentionLayer> probe_attention(const OnnxStep& brief, const OnnxStep& full);

/// `stand_in` has one past position, whose element of the mask holds the number of those in `full`.
/// Throws InputError unless both give their tokens the same positions, and the model has them.
void probe_positions(const OnnxStep& stand_in, const OnnxStep& full);

}  // namespace quiltsim
