#pragma once

#include "compiler/onnx/model_file.h"

namespace quiltsim {

/// Of functions and subgraphs.
inline constexpr int kMaxNesting = 64;

/// The graphs in a node's attributes.
std::vector<const GraphDef*> subgraphs_of(const NodeDef& node);

/// The node's inputs, and the outer names that its subgraphs use.
std::vector<std::string_view> names_read(const NodeDef& node);

/// The node's name, or else that of its first output.
const std::string& label_of(const NodeDef& node);

/// The nodes, each after those that it reads from, and otherwise in the file's order. Refuses a
/// cycle, and a name that two nodes make.
std::vector<const NodeDef*> ordered_nodes(const GraphDef& graph);

}  // namespace quiltsim
