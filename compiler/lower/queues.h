#pragma once

#include "compiler/lower/draft.h"

namespace quiltsim {

/// For tiles that move data while they compute. Queues each exchange and each copy of a remote
/// tensor as early as its data and `budget` allow, and waits for it as late as they allow.
void queue_transfers(Draft& draft, const Schedule& schedule, Bytes budget);

}  // namespace quiltsim
