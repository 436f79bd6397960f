#pragma once

#include "compiler/graph/roles.h"
#include "compiler/onnx/recovery/graph_edits.h"

// Exporters merge equal initializers and fold transposes, which keeps a model's values but changes
// what training does to it. These functions undo that, from the record that the export carries.

namespace quiltsim {

struct Recovery {
  GraphEdits edits;  ///< They give each parameter one initializer of its own.
  TensorRecords records;
};

/// For PyTorch's default exporter, whose graphs have a signature.
Recovery recover_from_signature(const GraphDef& graph);

/// For PyTorch's older exporter, which leaves an Identity node for each tensor that it merges.
Recovery recover_from_identities(const GraphDef& graph);

inline Recovery recover_parameters(const ModelFile& model) {
  if (!model.graph.signature.empty()) return recover_from_signature(model.graph);
  return model.producer == "pytorch" ? recover_from_identities(model.graph) : Recovery{};
}

}  // namespace quiltsim
