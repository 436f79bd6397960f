#pragma once

#include "compiler/scale/places.h"

namespace quiltsim {

/// The tensors that are too large to hold whole, and that nothing but Compute ops needs in SRAM.
class LargeTensors {
 public:
  /// With `homes`, they live in remote memory.
  LargeTensors(Graph& graph, Bytes largest, const ScaleOptions& scale, RemoteHomes* homes);

  bool contains(TensorId tensor) const { return large_.contains(tensor) && large_[tensor]; }
  bool is_remote() const { return homes_ != nullptr; }
  /// None if it is in SRAM.
  RemoteId home_of(TensorId tensor);

  bool sets_variable(const Op& op) const;
  /// Whether an op of a chain would overwrite a variable that another, or one that has been put
  /// `later`, has yet to read.
  bool has_hazard(std::span<const Op* const> ops, std::span<const Op* const> later) const;

  /// Appends an op to the graph, without its part in making or taking a remote tensor.
  void add_outside_loops(Op op);

 private:
  Graph& graph_;
  RemoteHomes* homes_;
  Table<TensorId, bool> large_;
  Table<TensorId, TensorId> variable_of_;
};

}  // namespace quiltsim
