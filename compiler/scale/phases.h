#pragma once

#include "compiler/scale/places.h"

namespace quiltsim {

/// What lives in remote memory. Each includes those before it.
enum class Streamed : std::uint8_t { Weights, Activations, Code };

/// The weights of an automatic phase. The I/O tiles can hold two such phases.
constexpr Bytes phase_bytes(Bytes chip_bytes) { return chip_bytes / 24; }

/// Cuts one chip's prepared graph into phases, each of which begins by loading its weights. The
/// backward phases mirror the forward ones. `scale.phases` counts the forward ones, if it is a
/// number.
void stream_in_phases(Graph& graph, const ScaleOptions& scale, Bytes chip_bytes, Streamed what,
                      RemoteHomes& homes);

}  // namespace quiltsim
