#pragma once

#include "compiler/scale/places.h"

namespace quiltsim {

/// Whether an op takes whole rows of its first input, and fewer than that has.
bool takes_few_rows(const Graph& graph, const Op& op);

/// Appends the ops that do the work of such an op, whose table is in remote memory.
void add_row_fetch(Graph& graph, const Op& op, RemoteId table);

/// Has each such op on a remote table store its indices, and load only the rows that they name.
void fetch_rows(Graph& graph, const ScaleOptions& scale, RemoteHomes& homes);

}  // namespace quiltsim
