#pragma once

#include "compiler/plan/schedule.h"

namespace quiltsim {

// A link does not transpose. So of its two stages, the one that is planned later takes the lanes
// of the other.

void note_link_ends(const Schedule& schedule, LinkEnds& ends);

/// For each tensor that arrives from a stage that is already planned.
std::map<TensorId, const Placement*> arrivals_of(const Graph& graph, const LinkEnds& ends,
                                                 Planner& planner);

/// Places the arrivals that no op has read, and adds a Deferred copy before each send whose tensor
/// has other lanes than its receiver expects.
void match_link_ends(Schedule& schedule, const LinkEnds& ends, Planner& planner);

}  // namespace quiltsim
