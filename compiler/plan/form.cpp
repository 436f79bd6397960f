#include "compiler/plan/form.h"

#include <algorithm>
#include <bit>

#include "compiler/graph/formula.h"

namespace quiltsim {
namespace {

/// With fewer positions, outputs or terms than this, the vector unit can beat the matrix unit.
constexpr int64_t kThinMatrix = 8;

int longest(AxisSet axes, const Shape& extents) {
  int best = -1;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (axes.has(axis) && (best < 0 || extents[axis] >= extents[best])) best = axis;
  }
  return best;
}

/// The axes along which placed inputs have their lanes.
AxisSet native_axes(const Problem& problem, const std::vector<Lanes>& sources) {
  AxisSet axes;
  for (size_t k = 0; k < sources.size(); ++k) {
    if (sources[k].dim < 0) continue;
    const int axis = axis_along(problem.compute.reads[k], sources[k].dim, problem.compute.extents);
    if (axis >= 0) axes.add(axis);
  }
  return axes;
}

/// Fills in the reads for a kernel that wants their vectors along `axis`.
void settle_reads(Form& form, const Problem& problem, const std::vector<Lanes>& sources, int axis,
                  const Machine& machine) {
  const Shape& extents = problem.compute.extents;
  for (size_t k = 0; k < sources.size(); ++k) {
    const Access& access = problem.compute.reads[k];
    const auto& [type, shape, name] = problem.inputs[k];
    Lanes lanes = sources[k];
    if (lanes.dim < 0) {
      lanes.dim = dim_along(access, axis, extents);
      if (lanes.dim < 0) lanes.dim = longest(AxisSet::first(shape.size()), shape);
      lanes.group = group_for(type, shape[lanes.dim], shape[lanes.dim], machine);
    }
    form.reads.push_back(lanes);
    form.read_axes.push_back(access.axes());
    form.kernel.staged.push_back(
        access.address_axes().has(axis) &&
        !is_native(access, lanes, axis, vector_lanes(type, machine), extents));
  }
}

/// Each single axis of `among`, and the longest run of them, from the last, that makes one loop.
std::vector<AxisSet> loop_choices(const Form& form, const Problem& problem, AxisSet among,
                                  const std::vector<size_t>& reads) {
  const int lane_axis = form.kernel.lane_axis;
  Access output = Access::identity(problem.axes());
  for (int axis = 0; axis < problem.axes(); ++axis) {
    if (!problem.long_axes().has(axis) || problem.compute.reduced.has(axis)) output.dims[axis] = {};
  }
  const auto works = [&](AxisSet axes) {
    return is_one_loop(output, lane_axis, axes, lane_axis) &&
           std::ranges::all_of(reads, [&](size_t k) {
             return form.kernel.staged[k] ||
                    is_one_loop(problem.compute.reads[k], form.reads[k].dim, axes, lane_axis);
           });
  };
  if (among.empty() || works(among)) return {among};
  std::vector<AxisSet> choices;
  AxisSet run;
  for (int axis = problem.axes() - 1; axis >= 0; --axis) {
    if (!among.has(axis)) continue;
    if (axis != lane_axis && (run.empty() || works(run | AxisSet::of(axis)))) {
      run.add(axis);
    } else {
      choices.push_back(AxisSet::of(axis));
    }
  }
  if (!run.empty()) choices.push_back(run);
  return choices;
}

/// The axes that a vector kernel can have its lanes along.
AxisSet lane_choices(const Problem& problem) {
  AxisSet usable = problem.long_axes() & AxisSet::first(problem.rank);
  if (const auto* gather = std::get_if<op::Gather>(&problem.compute.body)) {
    usable = usable - AxisSet::of(gather->axis);
  } else if (const auto* scatter = std::get_if<op::Scatter>(&problem.compute.body)) {
    usable = usable - problem.compute.reduced;
    if (usable != AxisSet::of(scatter->axis)) usable = usable - AxisSet::of(scatter->axis);
  }
  return usable.empty() ? AxisSet::of(0) : usable;
}

Expr sum_of_products(const Problem& problem) {
  Expr expr;
  const DType type = problem.inputs[0].type;
  const DType sums = problem.sum_type();
  const int32_t first = expr.add({Fn::Load, type, {0, -1, -1}});
  const int32_t product =
      expr.add({Fn::Mul, sums, {first, expr.add({Fn::Load, type, {1, -1, -1}}), -1}});
  expr.results = {
      {Val(expr, ExprNode{Fn::ReduceSum, sums, {product, -1, -1}}).to(problem.outputs[0]).node(),
       true}};
  return expr;
}

class ContractionForms {
 public:
  ContractionForms(const Problem& problem, const std::vector<Lanes>& sources,
                   const Machine& machine, int streamed)
      : problem_(problem),
        sources_(sources),
        machine_(machine),
        extents_(problem.compute.extents),
        streamed_(problem.compute.reads[streamed]),
        summed_(problem.compute.reduced & problem.long_axes()) {
    const AxisSet moving = streamed_.axes();
    const AxisSet held = problem.compute.reads[1 - streamed].axes();
    base_.positions = moving - held - summed_;
    base_.outputs = held - moving - summed_;
    base_.groups = problem.long_axes() - base_.positions - base_.outputs - summed_;
    const MatrixTypes types = problem.inputs[0].type == DType::F32 ? MatrixTypes::FloatToFloat
                              : problem.sum_type() == DType::F32   ? MatrixTypes::HalfToFloat
                                                                   : MatrixTypes::HalfToHalf;
    base_.kernel = {ContractKernel{.types = types, .streamed = streamed}, problem.compute.reduced};
  }

  bool is_thin() const {
    return std::min({volume(extents_, base_.positions), volume(extents_, base_.outputs),
                     volume(extents_, summed_)}) <= kThinMatrix;
  }

  void add_matrix(std::vector<Form>& forms) const {
    if (base_.outputs.empty()) return;
    const AxisSet native = native_axes(problem_, sources_);
    const AxisSet lane_axes =
        (native & base_.outputs) | AxisSet::of(longest(base_.outputs, extents_));
    AxisSet depths = native & summed_;
    if (depths.empty()) depths.add(longest(summed_, extents_));
    if (sources_[0].dim < 0 && sources_[1].dim < 0 && !plain_sums().empty()) {
      depths.add(longest(plain_sums(), extents_));
    }
    for (int lane = 0; lane < problem_.axes(); ++lane) {
      if (!lane_axes.has(lane)) continue;
      bool unfold = std::popcount(summed_.bits) > 1;
      for (int depth = 0; depth < problem_.axes(); ++depth) {
        if (!depths.has(depth)) continue;
        const Form form = add_passes(forms, depth, lane);
        const ContractKernel& kernel = *form.contraction();
        unfold = unfold && (form.kernel.staged[kernel.streamed] ||
                            extents_[depth] % machine_.matrix_mode(kernel.types).inputs != 0);
      }
      if (unfold) {
        const AxisSet plain = depths & plain_sums();
        forms.push_back(make(ContractMethod::Unfolded,
                             longest(plain.empty() ? depths : plain, extents_), lane));
      }
    }
  }

  void add_every_matrix(std::vector<Form>& forms) const {
    for (int lane = 0; lane < problem_.axes(); ++lane) {
      for (int depth = 0; base_.outputs.has(lane) && depth < problem_.axes(); ++depth) {
        if (!summed_.has(depth)) continue;
        add_passes(forms, depth, lane);
        forms.push_back(make(ContractMethod::Unfolded, depth, lane));
      }
    }
  }

  /// The unit slides its window along a row, one or two elements at a time.
  void add_narrow(std::vector<Form>& forms) const {
    if (problem_.inputs[0].type != DType::F16 || base_.groups.empty()) return;
    for (auto index = streamed_.dims.rbegin(); index != streamed_.dims.rend(); ++index) {
      if (index->terms.size() != 2 || index->terms[1].variable >= kMaxRank) continue;
      auto [row, tap] = std::pair(index->terms[0], index->terms[1]);
      if (summed_.has(row.variable)) std::swap(row, tap);
      if (!summed_.has(tap.variable) || !base_.positions.has(row.variable) ||
          std::abs(tap.coefficient) != 1 || row.coefficient < 1 || row.coefficient > 2) {
        continue;
      }
      Form form = make(ContractMethod::Narrow, tap.variable, longest(base_.groups, extents_));
      form.loops = {{AxisSet::of(row.variable)}};
      forms.push_back(std::move(form));
      return;
    }
  }

 private:
  /// Adds and returns the plain form. Windows that slide by one in a dense box can also be swept.
  Form add_passes(std::vector<Form>& forms, int depth, int lane) const {
    Form form = forms.emplace_back(make(ContractMethod::Matrix, depth, lane));
    const int streamed = form.contraction()->streamed;
    bool slides = false;
    bool dense = !form.kernel.staged[streamed] && streamed_.digits.empty();
    for (int dim = 0; dim < std::ssize(streamed_.dims); ++dim) {
      const auto& terms = streamed_.dims[dim].terms;
      const AxisSet axes = streamed_.axes_of(streamed_.dims[dim]);
      const int moving = std::popcount((axes & base_.positions).bits);
      if (dim == form.reads[streamed].dim) {
        dense = dense && moving == 0;
        continue;
      }
      slides = slides || (moving == 1 && terms.size() > 1);
      dense = dense && moving <= 1 && (axes & base_.groups).empty() &&
              std::ranges::all_of(terms, [&](const Term& term) {
                return term.coefficient == 1 || (moving == 1 && summed_.has(term.variable));
              });
    }
    if (slides && dense && streamed_.address_axes() == streamed_.axes())
      forms.push_back(make(ContractMethod::Swept, depth, lane));
    return form;
  }

  /// The summed axes that are dimensions of their own in the streamed read, as channels are.
  AxisSet plain_sums() const {
    AxisSet axes;
    for (const Index& index : streamed_.dims) {
      if (index.terms.size() == 1) axes = axes | (streamed_.axes_of(index) & summed_);
    }
    return axes;
  }

  Form make(ContractMethod method, int depth, int lane) const {
    Form form = base_;
    auto& kernel = std::get<ContractKernel>(form.kernel.body);
    kernel.method = method;
    kernel.depth_axis = depth;
    form.kernel.lane_axis = lane;
    settle_reads(form, problem_, sources_, method == ContractMethod::Narrow ? lane : depth,
                 machine_);
    const int64_t needed = std::min(machine_.matrix_mode(kernel.types).inputs, extents_[depth]);
    for (size_t k = 0; k < 2 && method != ContractMethod::Narrow; ++k) {
      if (method == ContractMethod::Unfolded || form.reads[k].group < needed ||
          !(summed_ - problem_.compute.reads[k].address_axes()).empty()) {
        form.kernel.staged[k] = true;
      }
    }
    const Access& held = problem_.compute.reads[1 - kernel.streamed];
    for (const Guard& guard : held.guards) {
      const AxisSet axes = held.axes_of(guard.index);
      const int64_t taps = range_of(guard.index, held.ranges(box_of(extents_))).size();
      if (method == ContractMethod::Unfolded || method == ContractMethod::Narrow ||
          axes.has(depth) || axes.has(lane) || taps != volume(extents_, axes))
        continue;
      form.tap_shares.emplace_back(
          axes, std::min(1.0, static_cast<double>(guard.size) / static_cast<double>(taps)));
    }
    const std::vector reads = {static_cast<size_t>(kernel.streamed)};
    for (const AxisSet axes : loop_choices(form, problem_, form.positions, reads)) {
      form.loops.push_back({axes});
    }
    return form;
  }

  const Problem& problem_;
  const std::vector<Lanes>& sources_;
  const Machine& machine_;
  const Shape& extents_;
  const Access& streamed_;
  AxisSet summed_;
  Form base_;
};

}  // namespace

Form vector_form(const Problem& problem, const std::vector<Lanes>& sources, int lane_axis,
                 const Machine& machine) {
  const op::Compute& compute = problem.compute;
  Form form{{.reduced = compute.reduced, .lane_axis = lane_axis}};
  settle_reads(form, problem, sources, lane_axis, machine);
  std::visit(
      Overloaded{
          [&](const Expr& expr) { form.kernel.body = MapKernel{expr}; },
          [&](const op::Product&) { form.kernel.body = MapKernel{sum_of_products(problem)}; },
          [&](const op::Assemble&) { form.kernel.body = CopyKernel{}; },
          [&](const op::Gather& gather) {
            form.kernel.body = GatherKernel{gather.axis, compute.extents[gather.axis]};
          },
          [&](const op::Scatter& scatter) {
            form.kernel.body =
                ScatterKernel{scatter.axis, compute.extents[scatter.axis], scatter.reduction};
          },
      },
      compute.body);
  const auto* map = std::get_if<MapKernel>(&form.kernel.body);
  if (!map) {
    // Indices are read one at a time, and so is the data if each lane has an index of its own.
    if (!std::holds_alternative<CopyKernel>(form.kernel.body)) {
      form.kernel.staged = {form.kernel.staged[0] && !form.read_axes[1].has(lane_axis), false};
    }
    return form;
  }
  std::vector<size_t> reads;
  std::vector<ReadUse> uses;
  for (size_t k = 0; k < sources.size(); ++k) {
    reads.push_back(k);
    uses.push_back({form.read_axes[k], !compute.reads[k].guards.empty()});
  }
  const AxisSet among =
      compute.reduced.empty() ? problem.long_axes() : problem.long_axes() & compute.reduced;
  for (const AxisSet axes : loop_choices(form, problem, among, reads)) {
    form.loops.push_back({axes, compile_loops(map->expr, uses, compute.reduced, lane_axis, axes,
                                              machine.tile.vector_bytes)});
  }
  return form;
}

std::vector<Form> forms_of(const Problem& problem, const std::vector<Lanes>& sources,
                           const Machine& machine) {
  std::vector<Form> forms;
  if (std::holds_alternative<op::Product>(problem.compute.body)) {
    bool thin = false;
    for (const int streamed : {0, 1}) {
      const ContractionForms contraction(problem, sources, machine, streamed);
      contraction.add_matrix(forms);
      contraction.add_narrow(forms);
      thin = contraction.is_thin();
    }
    if (!thin) return forms;
  }
  const AxisSet usable = lane_choices(problem);
  // The inputs' own lanes are worth keeping if they span the op, and not a broadcast corner of it.
  std::vector<Lanes> large = sources;
  int64_t largest = 0;
  for (const TensorInfo& input : problem.inputs)
    largest = std::max(largest, element_count(input.shape));
  for (size_t k = 0; k < large.size(); ++k) {
    if (element_count(problem.inputs[k].shape) * kThinMatrix < largest) large[k] = {};
  }
  const AxisSet native = native_axes(problem, large) & usable;
  const AxisSet axes = native.empty() ? usable : native;
  for (int axis = 0; axis < problem.rank; ++axis) {
    if (axes.has(axis)) forms.push_back(vector_form(problem, sources, axis, machine));
  }
  return forms;
}

std::vector<Form> all_forms(const Problem& problem, const std::vector<Lanes>& sources,
                            const Machine& machine) {
  std::vector<Form> forms;
  for (int streamed = 0; streamed < 2 && std::holds_alternative<op::Product>(problem.compute.body);
       ++streamed) {
    const ContractionForms contraction(problem, sources, machine, streamed);
    contraction.add_every_matrix(forms);
    contraction.add_narrow(forms);
  }
  for (int axis = 0; axis < problem.rank; ++axis) {
    if (problem.expr() || lane_choices(problem).has(axis))
      forms.push_back(vector_form(problem, sources, axis, machine));
  }
  return forms;
}

std::string to_string(const Form& form) {
  constexpr std::string_view kMethods[] = {"matrix", "unfolded", "narrow", "swept"};
  constexpr std::string_view kFamilies[] = {"vector", "", "gather", "scatter", "copy"};
  std::string text(kFamilies[form.kernel.body.index()]);
  if (const ContractKernel* kernel = form.contraction()) {
    text = fmt::format("{}, holds input {}, depth i{}", kMethods[static_cast<int>(kernel->method)],
                       1 - kernel->streamed, kernel->depth_axis);
  }
  return fmt::format("{}, lanes i{}", text, form.kernel.lane_axis);
}

}  // namespace quiltsim
