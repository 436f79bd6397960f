#include "compiler/onnx/unsupported.h"

#include <fmt/format.h>

#include "compiler/onnx/cut.h"
#include "compiler/onnx/node_order.h"
#include "compiler/onnx/operators.h"

namespace quiltsim {
namespace {

class Survey {
 public:
  explicit Survey(const ModelFile& model) : model_(model) {}

  /// Lists what is unsupported in the node, in its subgraphs and in the functions that they call.
  /// Says whether there is any.
  bool is_blocked(const NodeDef& node, int depth = 0) {
    require(depth <= kMaxNesting, "functions and subgraphs nest more than {} deep", kMaxNesting);
    bool blocked = false;
    if (const auto function = model_.functions.find(node.kind);
        function != model_.functions.end()) {
      const auto [known, is_new] = functions_.emplace(node.kind, false);
      if (is_new) known->second = is_blocked(function->second.body, depth + 1);
      blocked = known->second;
    } else if (!find_operator(node.kind)) {
      unsupported[node.kind].push_back(label_of(node));
      blocked = true;
    }
    for (const GraphDef* inner : subgraphs_of(node)) blocked |= is_blocked(*inner, depth + 1);
    return blocked;
  }

  std::map<std::string, std::vector<std::string>> unsupported;  ///< Nodes, by their operators.

 private:
  bool is_blocked(const GraphDef& graph, int depth) {
    bool blocked = false;
    for (const NodeDef& node : graph.nodes) blocked |= is_blocked(node, depth);
    return blocked;
  }

  const ModelFile& model_;
  std::map<std::string_view, bool> functions_;
};

}  // namespace

void require_supported(const ModelFile& model) {
  Survey survey(model);
  std::set<const NodeDef*> blocked;
  for (const NodeDef& node : model.graph.nodes) {
    if (survey.is_blocked(node)) blocked.insert(&node);
  }
  if (blocked.empty()) return;
  constexpr size_t kNamesShown = 5;
  std::string list;
  for (auto& [kind, names] : survey.unsupported) {
    const size_t count = names.size();
    names.resize(std::min(count, kNamesShown));
    list += fmt::format("\n  {}: node '{}'", kind, fmt::join(names, "', '"));
    if (count > kNamesShown) list += fmt::format(" and {} more", count - kNamesShown);
  }
  refuse("the model has unsupported operators:{}{}", list, advice_to_avoid(model.graph, blocked));
}

}  // namespace quiltsim
