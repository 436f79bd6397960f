#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Limits on a fused op. Every read needs a buffer and a pointer register.
inline constexpr size_t kMostFusedNodes = 96;
inline constexpr size_t kMostFusedReads = 10;

/// The op's expression, if it is a Compute that has one.
Expr* expr_of(Op& op);
const Expr* expr_of(const Op& op);

/// An op that copies each of `from` to the same-shaped `to`.
Op copy_op(const Graph& graph, std::vector<TensorId> from, std::vector<TensorId> to, Stamp stamp);

/// Appends the nodes of `from`, with its load of read k replaced by node `loads[k]` of `into`.
/// Returns where each node went.
std::vector<int32_t> splice(Expr& into, const Expr& from, const std::vector<int32_t>& loads);

/// Adds a read to an op with an expression, or finds an equal one. Returns the node that loads it.
int32_t add_read(const Graph& graph, Op& op, TensorId tensor, const Access& access);

/// Drops the nodes and reads that no result needs.
void prune(Op& op);

/// Reads through `inner` from the space of `outer`, whose dimensions are the axes of `inner`.
Access compose(Access outer, const Access& inner);

/// Drops axes of extent 1, guards that always hold, and unused digits.
void simplify(Access& access, const Shape& extents);

/// Whether `access` reads each point's own element, of a tensor that may be reduced along axes.
bool is_aligned(const Access& access, const Shape& extents, const Shape& shape);

/// Whether tiles can each take part of the reduced axes, and leave partial results to combine.
bool can_share_reduction(const op::Compute& compute);

/// The points at which no read falls in padding.
double useful_points(const op::Compute& compute);

/// For each tensor, whether an Assign changes it.
Table<TensorId, bool> variables_of(const Graph& graph);

/// For each tensor, how many inputs of ops it is.
Table<TensorId, int32_t> read_counts_of(const Graph& graph);

/// Records in `origin` that it now computes `other` too.
void note_fusion(Origin& origin, const Origin& other);

}  // namespace quiltsim
