#pragma once

#include "compiler/scale/places.h"

namespace quiltsim {

/// Those of one op then take half of the chip.
constexpr int kWidestSlabs = 3;

/// Runs the ops of one chip's prepared graph that touch large tensors slab by slab, in loops. A
/// tensor that one chain both makes and uses up never exists whole. With `homes`, the other large
/// ones live in remote memory. Returns whether it changed anything. Slabs are `width` times as
/// large as usual.
bool run_in_slabs(Graph& graph, Bytes chip_bytes, const ScaleOptions& scale, RemoteHomes* homes,
                  int width = 1);

}  // namespace quiltsim
