// An expression on the vector unit: element-wise work, reductions, pooling, norms and softmax.

#include <algorithm>

#include "vertices/families/contraction.h"
#include "vertices/families/expression_code.h"
#include "vertices/families/expression_loops.h"
#include "vertices/families/product_expression.h"

namespace quiltsim {
namespace {

/// Reductions of at most this many unguarded points become straight-line code.
constexpr int64_t kMostUnrolled = 8;
/// With fewer positions, outputs or terms than this, the vector unit can beat the matrix unit.
constexpr int64_t kThinMatrix = 8;

class VectorWork : public WorkModel {
 public:
  explicit VectorWork(const Call& call)
      : WorkModel(call), loops_(compile_loops(call)), row_axes_(call.kernel.row_axes) {
    const Expr& expr = call.kernel.expr;
    const bool one_visit = std::ranges::all_of(expr.results, &ExprResult::per_row) &&
                           std::ranges::max(sweep_depths(expr)) == 1;
    for (int k = 0; k < std::ssize(call.reads); ++k) {
      const Access& access = *call.reads[k].access;
      guarded_ = guarded_ || !access.guards.empty();
      if (one_visit && !(access.axes() & reduced).empty()) staging.in_slabs.add(k);
    }
    staging.restarts = true;
  }

 private:
  void add_nests(const Box& box, Work& work) const override {
    const auto vectors = [&](AxisSet axes) { return box.vectors(axes, lane_axis, loops_.lanes); };
    const int64_t results = vectors(all - reduced);
    const int64_t columns = vectors(reduced);
    const bool unrolled = !reduced.empty() && !guarded_ && columns <= kMostUnrolled;
    bool first = true;
    const auto add = [&](const LoopBody& body, int64_t rows, int64_t row_setup, int64_t trips) {
      work.nests.push_back({.entry = first ? Entry::VectorCall : Entry::LaterSweep,
                            .body = body,
                            .setup = first ? kCallSetup : kLaterSetup,
                            .rows = rows,
                            .row_setup = row_setup,
                            .trips = trips});
      first = false;
    };
    LoopBody per_result = loops_.per_result;
    for (const auto& [body, row_setup, per_block, block_trips] : loops_.sweeps) {
      if (block_trips < kMaxElements)
        work.nests.push_back(
            {.body = per_block, .trips = ceil_div(results * columns, block_trips)});
      if (unrolled) {
        per_result.add(body, columns);
      } else {
        add(body, vectors(all - row_axes_), row_setup, results * columns);
      }
    }
    if (!reduced.empty()) add(per_result, 1, kRowSetup, results);
  }

  /// Which loads leave the loop depends on its axes, so none count. Unrolled sweeps overlap.
  void add_floor(WorkFloor& floor) const override {
    floor.grains[lane_axis] = loops_.lanes;
    LoopBody together;
    for (const ExpressionLoops::Sweep& sweep : loops_.sweeps) together.add(sweep.body, 1);
    together.loads = 0;
    floor.terms.push_back(each_trip({.body = together}, 1, all));
  }

  ExpressionLoops loops_;
  AxisSet row_axes_;
  bool guarded_ = false;
};

bool suits_matrix_unit(const Offer& offer) {
  const Shape& extents = offer.problem.compute.extents;
  const Roles roles = roles_of(offer.problem, 0);
  return offer.machine.matrix_mode(offer.problem.product_types()) &&
         std::min({volume(extents, roles.positions), volume(extents, roles.outputs),
                   volume(extents, roles.sums)}) > kThinMatrix;
}

void add_forms(const Offer& offer, std::vector<Form>& forms) {
  const Problem& problem = offer.problem;
  if (!problem.expr() && !(problem.is_product() && (offer.every_form || !suits_matrix_unit(offer))))
    return;
  Kernel kernel{.family = "vector",
                .expr = problem.expr() ? *problem.expr() : sum_of_products(problem)};
  const AxisSet axes = offer.every_form && problem.expr()
                           ? AxisSet::first(problem.rank)
                           : lane_choices(offer, problem.long_axes());
  const AxisSet reduced = problem.compute.reduced;
  const AxisSet among = reduced.empty() ? problem.long_axes() : problem.long_axes() & reduced;
  for (kernel.lane_axis = 0; kernel.lane_axis < problem.rank; ++kernel.lane_axis) {
    if (!axes.has(kernel.lane_axis)) continue;
    Form& form = forms.emplace_back(form_of(kernel, offer, kernel.lane_axis));
    add_loops(form, offer, loop_choices(form, problem, among));
  }
}

void check(const Kernel& kernel, const Vertex& vertex, const Machine& /*machine*/) {
  std::vector<DType> types;
  for (size_t k = 0; k < vertex.reads.size(); ++k) {
    types.push_back(vertex.reads[k].type);
    require_vectors(kernel, vertex, k, kernel.lane_axis);
  }
  const Expr& expr = kernel.expr;
  check(expr, types);
  require(expr.results.size() == vertex.writes.size() && !kernel.streamed,
          "a vertex has the wrong operands");
  for (size_t k = 0; k < vertex.writes.size(); ++k) {
    require(vertex.writes[k].type == expr.nodes[expr.results[k].node].type,
            "a vertex writes the wrong type");
  }
}

std::unique_ptr<DenseCode> code(const Kernel& kernel, const Vertex& vertex) {
  return expression_code(kernel.expr, kernel, vertex);
}

}  // namespace

extern constexpr Family kVector = {"vector", add_forms, check, make<VectorWork>, code};

}  // namespace quiltsim
