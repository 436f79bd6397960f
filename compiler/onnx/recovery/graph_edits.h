#pragma once

#include "compiler/onnx/model_file.h"

namespace quiltsim {

/// One input of one node of the main graph, by their positions in the file.
struct Slot {
  size_t node = 0;
  size_t input = 0;

  auto operator<=>(const Slot&) const = default;
};

/// Changes to a graph that keep its values. As a list, they can be applied both to the plain data
/// that is imported and to the message that is saved.
struct GraphEdits {
  std::map<std::string, TensorDef> added;
  std::map<Slot, std::string> rewired;
  /// The output and the input of each new Transpose node. They go before all other nodes.
  std::map<std::string, std::string> transposes;
  std::set<size_t> dropped_nodes;
  std::set<std::string> dropped_initializers;
};

GraphDef edited(GraphDef graph, const GraphEdits& edits);

/// Collects edits to a graph.
class GraphEditor {
 public:
  explicit GraphEditor(const GraphDef& graph);

  /// One of the file's, or null.
  const TensorDef* initializer(const std::string& name) const;
  /// The name that a slot reads in the file.
  const std::string& read_at(Slot slot) const { return graph_.nodes[slot.node].inputs[slot.input]; }
  bool is_taken(const std::string& name) const { return names_.contains(name); }
  std::string unused_name(std::string wanted) const;

  /// Adds an initializer, unless there is one of that name. It may take a dropped node's output.
  void add(const std::string& name, TensorDef values);
  void rewire(Slot slot, const std::string& name) { edits_.rewired[slot] = name; }
  /// Makes the slot read a matrix through a Transpose.
  void rewire_transposed(Slot slot, const std::string& name);
  void drop_node(size_t node) { edits_.dropped_nodes.insert(node); }

  /// Also drops the initializers that have lost all their readers.
  GraphEdits finish() &&;

 private:
  const GraphDef& graph_;
  std::map<std::string, const TensorDef*> initializers_;
  std::set<std::string> names_;
  std::map<std::string, std::string> transposed_names_;
  GraphEdits edits_;
};

bool holds_floats(const TensorDef& tensor);
TensorDef transposed(TensorDef matrix);
/// Nothing if its weight file is absent.
std::optional<Tensor> values_of(const TensorDef& tensor);

}  // namespace quiltsim
