#pragma once

#include "compiler/scale/places.h"

namespace quiltsim {

/// The tensors that are too large to hold whole, and that nothing but Compute ops needs in SRAM.
/// In remote memory, so are the stacks of loops that exist already.
class LargeTensors {
 public:
  /// With `homes`, they live in remote memory.
  LargeTensors(Graph& graph, Bytes largest, const ScaleOptions& scale, RemoteHomes* homes);

  bool contains(TensorId tensor) const { return large_.contains(tensor) && large_[tensor]; }
  bool is_remote() const { return homes_ != nullptr; }
  bool takes_windows() const { return !parts_.empty(); }
  /// None if it is in SRAM.
  RemoteId home_of(TensorId tensor);

  bool sets_variable(const Op& op) const;
  /// Whether an op of a chain would overwrite a variable that another, or one that has been put
  /// `later`, has yet to read.
  bool has_hazard(std::span<const Op* const> ops, std::span<const Op* const> later) const;

  /// Appends an op that joins no chain, without its part in making or taking a remote tensor.
  void add_outside_loops(Op op);

 private:
  void find_stacks_sources(const Table<TensorId, int32_t>& makers);
  /// Appends a load or a store in place of a TakeSlab or a PutSlab.
  void move_slot(const Op& op, RemoteId home);

  Graph& graph_;
  RemoteHomes* homes_;
  Table<TensorId, bool> large_;
  Table<TensorId, TensorId> variable_of_;
  std::map<TensorId, TensorId> filled_from_;  ///< For each stack.
  /// For a stack whose slabs are windows: how its indices give those of the whole.
  std::map<TensorId, std::vector<Index>> parts_;
};

}  // namespace quiltsim
