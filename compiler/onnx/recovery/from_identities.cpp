#include <algorithm>
#include <sstream>

#include "compiler/onnx/recovery/fx_text.h"
#include "compiler/onnx/recovery/recovery.h"

namespace quiltsim {
namespace {

/// The exporter's name for the transposed weight of a linear layer.
bool is_folded_matrix(const TensorDef& tensor) {
  return unnumbered(tensor.name) == "onnx::MatMul" && tensor.shape.size() == 2;
}

/// The modules around a node named /encoder/fc/MatMul.
std::vector<std::string> scopes_of(const NodeDef& node) {
  std::vector<std::string> scopes;
  std::istringstream parts(node.name);
  for (std::string part; std::getline(parts, part, '/');) scopes.push_back(part);
  if (!scopes.empty()) scopes.pop_back();
  return scopes;
}

/// The later calls of a module fc have the scopes fc_1, fc_2 and so on.
bool is_later_call(const NodeDef& first, const NodeDef& later) {
  return std::ranges::equal(scopes_of(first), scopes_of(later),
                            [](const std::string& own, const std::string& other) {
                              return own == other || own == unnumbered(other);
                            });
}

/// Layers that start at zero or at the identity are equal without being tied.
bool is_distinctive(const Tensor& values) {
  std::set<double> seen;
  for (int64_t k = 0; k < values.size() && seen.size() <= 2; ++k) seen.insert(values.at(k).real);
  return seen.size() > 2;
}

class Separator {
 public:
  explicit Separator(const GraphDef& graph) : graph_(graph), editor_(graph) {
    for (size_t k = 0; k < graph.nodes.size(); ++k) {
      const std::vector<std::string>& inputs = graph.nodes[k].inputs;
      for (size_t input = 0; input < inputs.size(); ++input) {
        if (!copied_by(graph.nodes[k])) readers_[inputs[input]].push_back({k, input});
      }
      if (const TensorDef* source = copied_by(graph.nodes[k])) copiers_[source].push_back(k);
    }
  }

  Recovery run() && {
    for (const TensorDef& tensor : graph_.initializers) {
      if (!holds_floats(tensor)) continue;
      if (is_folded_matrix(tensor)) {
        restore_matrix(tensor);
      } else {
        for (const size_t node : copiers_[&tensor]) separate(node, tensor);
      }
      if (unnumbered(tensor.name) == "onnx::Conv") {
        records_[tensor.name] = {.doubt = Doubt::Open,
                                 .reason = "the exporter folded a batch norm into it"};
      }
    }
    return {std::move(editor_).finish(), std::move(records_)};
  }

 private:
  /// The model's own Identity nodes have a scope in their names.
  const TensorDef* copied_by(const NodeDef& node) const {
    const bool copies = node.kind == "Identity" && !node.name.starts_with('/') &&
                        node.inputs.size() == 1 && node.outputs.size() == 1;
    return copies ? editor_.initializer(node.inputs[0]) : nullptr;
  }

  void separate(size_t node, const TensorDef& source) {
    editor_.add(graph_.nodes[node].outputs[0], source);
    editor_.drop_node(node);
  }

  /// Each call of a linear layer had a transpose of its own, so equal copies may be one parameter.
  void restore_matrix(const TensorDef& matrix) {
    std::map<Slot, std::optional<size_t>> uses;  // With the Identity that each goes through.
    for (const Slot slot : readers_[matrix.name]) uses[slot];
    for (const size_t node : copiers_[&matrix]) {
      const std::vector<Slot>& slots = readers_[graph_.nodes[node].outputs[0]];
      if (!slots.empty()) uses[slots[0]] = node;
    }
    const TensorDef* const tied = tied_to(matrix);
    std::vector<Slot> first_calls;
    for (const auto& [slot, copier] : uses) {
      const auto first = std::ranges::find_if(first_calls, [&](Slot earlier) {
        return is_later_call(graph_.nodes[earlier.node], graph_.nodes[slot.node]);
      });
      if (tied) {
        editor_.rewire_transposed(slot, tied->name);
      } else if (first != first_calls.end()) {
        editor_.rewire(slot, editor_.read_at(*first));
      } else {
        first_calls.push_back(slot);
        if (copier) separate(*copier, matrix);
      }
    }
  }

  /// The named matrix that `matrix` is the transpose of, such as an embedding table.
  const TensorDef* tied_to(const TensorDef& matrix) const {
    const TensorDef turned = transposed(matrix);
    std::optional<Tensor> values;
    for (const TensorDef& other : graph_.initializers) {
      if (other.shape != turned.shape || other.type_code != turned.type_code ||
          is_folded_matrix(other)) {
        continue;
      }
      if (!values) values = values_of(turned);
      if (!values || !is_distinctive(*values)) return nullptr;
      if (values_of(other) == values) return &other;
    }
    return nullptr;
  }

  const GraphDef& graph_;
  GraphEditor editor_;
  std::map<std::string, std::vector<Slot>> readers_;
  std::map<const TensorDef*, std::vector<size_t>> copiers_;
  TensorRecords records_;
};

}  // namespace

Recovery recover_from_identities(const GraphDef& graph) { return Separator(graph).run(); }

}  // namespace quiltsim
