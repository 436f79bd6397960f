#pragma once

#include <set>

#include "compiler/onnx/model_file.h"

namespace quiltsim {

/// The graph with only these outputs, and the nodes that lead to them.
GraphDef cut_at(GraphDef graph, const std::vector<std::string>& tensors);

/// A line for a refusal, with the latest cut that leaves out these nodes of the graph. It is empty
/// if that would leave nothing.
std::string advice_to_avoid(const GraphDef& graph, const std::set<const NodeDef*>& nodes);

}  // namespace quiltsim
