#pragma once

#include "compiler/scale/places.h"

namespace quiltsim {

/// Runs the ops of one chip's prepared graph that touch large tensors slab by slab, in loops. A
/// tensor that one chain both makes and uses up never exists whole. With `homes`, the other large
/// ones live in remote memory. Returns whether it changed anything. `wide` slabs are twice as
/// large.
bool run_in_slabs(Graph& graph, Bytes chip_bytes, const ScaleOptions& scale, RemoteHomes* homes,
                  bool wide = false);

}  // namespace quiltsim
