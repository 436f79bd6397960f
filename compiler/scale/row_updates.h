#pragma once

#include "compiler/scale/places.h"

namespace quiltsim {

/// Where a remote table's gradient is that of one lookup of a few rows, and its update leaves alone
/// the elements whose gradient is zero: loads, updates and stores only those rows.
void update_rows(Graph& graph, const ScaleOptions& scale, RemoteHomes& homes);

}  // namespace quiltsim
