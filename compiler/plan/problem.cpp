#include "compiler/plan/problem.h"

#include "compiler/graph/editing.h"

namespace quiltsim {

Problem problem_of(const Graph& graph, const Op& op) {
  require(op.inputs.size() <= kMostReads, "{} reads over {} tensors at once", op.origin.name,
          kMostReads);
  Problem problem{*op.as<op::Compute>()};
  for (const TensorId input : op.inputs) {
    problem.inputs.push_back({graph.type(input), graph.shape(input)});
  }
  for (const TensorId output : op.outputs) problem.outputs.push_back(graph.type(output));
  problem.rank = problem.axes();
  return problem;
}

Problem copy_problem(const Shape& shape, const std::vector<DType>& from,
                     const std::vector<DType>& to) {
  Graph own;
  std::vector<TensorId> inputs, outputs;
  for (size_t k = 0; k < from.size(); ++k) {
    inputs.push_back(own.tensors.add({from[k], shape}));
    outputs.push_back(own.tensors.add({to[k], shape}));
  }
  return problem_of(own, copy_op(own, inputs, outputs, {}));
}

Problem absorb_partials(Problem problem, const std::vector<const Placement*>& sources) {
  op::Compute& compute = problem.compute;
  const Expr before = std::get<Expr>(compute.body);
  Expr expr;
  std::vector<int32_t> loads;
  for (int32_t k = 0; k < std::ssize(sources); ++k) {
    const DType type = problem.inputs[k].type;
    loads.push_back(expr.add({Fn::Load, type, {k, -1, -1}}));
    if (!sources[k] || sources[k]->partial_dims == 0) continue;
    // All partial inputs come from one op, so they share the new axes.
    const Shape& shape = sources[k]->layout.shape;
    compute.extents.resize(problem.rank);
    for (int dim = 0; dim < sources[k]->partial_dims; ++dim) {
      compute.extents.push_back(shape[dim]);
      compute.reduced.add(problem.rank + dim);
      std::vector<Index>& dims = compute.reads[k].dims;
      dims.insert(dims.begin() + dim, Index::of(problem.rank + dim));
    }
    problem.inputs[k].shape = shape;
    loads.back() = expr.add({sources[k]->reduction, type, {loads.back(), -1, -1}});
  }
  const std::vector<int32_t> places = splice(expr, before, loads);
  for (const ExprResult& result : before.results)
    expr.results.push_back({places[result.node], true});
  compute.body = expr;
  return problem;
}

std::string signature(const Problem& problem) {
  std::string text =
      fmt::format("{} {} {} {} {} {}", to_string(problem.compute), problem.rank, problem.may_join,
                  problem.nestable.bits, problem.may_share, problem.wide_sums.has_value());
  for (const TensorType& input : problem.inputs) {
    text += fmt::format(" {}{}", name_of(input.type), to_string(input.shape));
  }
  for (const DType output : problem.outputs) text += fmt::format(" >{}", name_of(output));
  return text;
}

}  // namespace quiltsim
