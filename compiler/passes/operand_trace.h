#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// A tensor as some iteration space reads it.
struct Read {
  TensorId tensor;
  Access access;
};

/// Follows reads back through the ops that only move or round their elements. It is for a graph
/// whose views are not bound yet, and whose ops stay in place while it is used.
class OperandTrace {
 public:
  explicit OperandTrace(const Graph& graph) : graph_(graph), makers_(producers(graph)) {}

  const Op& maker(TensorId tensor) const { return graph_.ops[makers_[tensor]]; }
  /// Read `k` of a Compute, before any views and casts between floats of 16 bits or more.
  Read source(const Op& op, size_t k) const;

 private:
  const Graph& graph_;
  const Table<TensorId, int32_t> makers_;
};

/// The op's product, if it has one with a sum of several terms and a result that is not fp64.
const op::Product* contraction_of(const Graph& graph, const Op& op);
bool is_lookup(const Op& op);
/// Whether all that an op does is cast between floats of 16 bits or more.
bool only_rounds(const Op& op);

}  // namespace quiltsim
