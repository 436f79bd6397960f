#pragma once

#include <map>

#include "compiler/graph/graph.h"
#include "compiler/scale/options.h"

namespace quiltsim {

/// A larger tensor is not worth holding whole, since its ops need several times its room.
constexpr Bytes largest_whole_tensor(Bytes chip_bytes) { return chip_bytes / 8; }

/// Notes on each input, output and weight where the rules put it. Throws InputError for a rule that
/// names nothing.
void assign_places(Graph& graph, const std::vector<PlaceRule>& rules);

/// For each tensor, whether it is a weight that lives in remote memory. Phases put there those that
/// no rule has placed. Scalars, and small constants that the model does not name, stay in SRAM.
Table<TensorId, bool> remote_weights(const Graph& graph, const ScaleOptions& scale);

/// Whether any input, output or weight may live there.
bool uses_remote_memory(const Graph& graph, const ScaleOptions& scale);

/// Gives the tensors of one chip's graph their places in remote memory, each once.
class RemoteHomes {
 public:
  explicit RemoteHomes(Graph& graph);

  RemoteId of(TensorId tensor);

 private:
  Graph& graph_;
  const Table<TensorId, bool> variables_;
  std::map<TensorId, op::Stored> stored_;
  std::map<TensorId, RemoteId> homes_;
};

/// Hands over in remote memory the inputs and outputs that live there. Those that the chip takes or
/// makes whole get a load or a store.
void hand_over_remotely(Graph& graph, RemoteHomes& homes);

}  // namespace quiltsim
