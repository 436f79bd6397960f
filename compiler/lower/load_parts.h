#pragma once

#include "compiler/lower/draft.h"

namespace quiltsim {

/// Whether a step is an exchange, or copies only remote tensors, so that it needs no sync.
bool can_queue(const draft::Step& step);

/// Gives each load from remote memory a step of its own, just before its first reader. If that
/// reader takes the tensor slab by slab, each slab's part comes just before that slab.
void load_when_needed(Draft& draft, const Schedule& schedule);

}  // namespace quiltsim
