#pragma once

#include <set>

#include "compiler/graph/builder.h"

namespace quiltsim {

/// A builder for a front end that writes its own loops.
class RegionBuilder : public Builder {
 public:
  using Builder::Builder;

  double useful_share = 1;  ///< Of the work of the nodes that begin from now on.

  /// As `begin`, but it stays in the open loops.
  void begin_node(std::string name, std::string kind);

  /// Starts a loop inside the open ones, and returns its counter.
  Index open(int64_t count, std::optional<Index> trips = {});
  void close();

  /// Each becomes a Deferred op's result, which lies as its readers want, and can be assigned to.
  TensorId deferred(TensorId x);
  TensorId filled(DType type, const Shape& shape, double value);

  /// One slab of a deferred tensor, along its first dimension.
  TensorId take(TensorId stack, const Index& slot);
  TensorId put(TensorId slab, const Index& slot, int64_t slots);

  /// `hoisted` lists what it makes where `mark` was last called, which must be outside all loops.
  void mark_place() { mark_ = std::ssize(graph().ops); }
  TensorId hoisted(const std::function<TensorId()>& make);

  /// Call it once views are bound, which they can be only to Compute ops.
  void settle_deferred();

 private:
  std::set<TensorId> deferred_;
  int64_t mark_ = 0;
};

}  // namespace quiltsim
