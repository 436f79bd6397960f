#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// The type that products with a 16-bit result are summed in. Without one it is fp32, except in a
/// mode of up to 8 bits that has no such sums.
using Partials = std::optional<DType>;

/// What fusion knows of the machine.
struct FusionLimits {
  int64_t tiles = 1;
  int64_t registers = 0;     ///< Vector registers of a worker.
  bool across_nodes = true;  ///< Otherwise a product also keeps apart from its bias.

  bool allows(const Site& first, const Site& second) const {
    return first.runs_with(second) && first.segment == second.segment &&
           (across_nodes || first.node == second.node);
  }

  /// A fused op may spill only as much as one of its parts did alone.
  bool allows(const Expr& fused, const Expr& first, const Expr& second) const {
    const int live = live_values(fused);
    return live <= registers || live <= std::max(live_values(first), live_values(second));
  }
};

/// Runs the passes below, in the order that `prepare.cpp` explains. Afterwards no views remain, no
/// tensor has rank 0, and Compute is the only op that computes. Tensor ids keep their meaning.
void prepare(Graph& graph, const Machine& machine, Partials partials,
             const AfterPass& after_pass = {}, bool fuse = true);

struct GraphPass {
  std::string_view name;
  std::function<void(Graph&)> run;
};
std::vector<GraphPass> preparing_passes(const Machine& machine, Partials partials,
                                        bool fuse = true);

/// Verifies the graph that a pass has left, and shows it to the observer, if there is one.
void end_pass(std::string_view name, const Graph& graph, const AfterPass& after_pass);

/// Drops ops, and results of expressions, that lead to no effect.
void remove_dead_code(Graph& graph);

/// Turns concat(a, b, c) into concat(y, c) if y = concat(a, b) came before. A part can lie inside
/// only one concatenation, but y can lie inside the next, so a whole dense block shares storage.
void extend_concatenations(Graph& graph);

/// Replaces Norm, Softmax and Concat by Compute ops.
void expand_composites(Graph& graph);

/// Folds views into the access maps of their readers, so that they cost nothing. A view is copied
/// only where the host or a variable needs it whole, or where padding meets a merged dimension.
void bind_views(Graph& graph);

/// A read of a view as a read of `source`: its input, or one that it is a chain of reshapes from.
/// Nothing where the view had better be copied.
std::optional<Access> through_view(const Graph& graph, const Op& view, TensorId source,
                                   const Access& access, const Shape& extents);

/// Gives each product the narrowest of the machine's matrix modes that holds its operands, and the
/// type of its sums. Scales that do not change along a sum, and rounding, go to an op after it.
void choose_modes(Graph& graph, const Machine& machine, Partials partials);

/// Leaves small functions of constants to the host, and makes scalar constants immediate. What is
/// folded depends on shapes alone, and it is evaluated only when values are wanted.
void fold_constants(Graph& graph);

/// Leaves it to the host to quantise a product's input with a fixed scale, as it converts any
/// other.
void encode_inputs(Graph& graph);

/// Merges neighbouring ops over one iteration space: sibling reductions always, and the users of a
/// reduction if its rows are short enough to stay on one tile each.
void fuse_rows(Graph& graph, FusionLimits limits);

/// Separates the sums that tiles may share from the work that needs them whole, such as rounding.
void separate_sums(Graph& graph, int64_t tiles);

/// Moves each element-wise op that has one user into that user.
void fuse_elementwise(Graph& graph, FusionLimits limits);

/// Makes every assigned value one that its producer can write straight into the variable.
void bind_assignments(Graph& graph);

}  // namespace quiltsim
