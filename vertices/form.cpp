#include "vertices/form.h"

#include <algorithm>

#include "target/error.h"
#include "vertices/family.h"

namespace quiltsim {

std::vector<Form> forms_of(const Offer& offer) {
  std::vector<Form> forms;
  for (const Family* family : families()) family->add_forms(offer, forms);
  return forms;
}

std::string to_string(const Form& form) {
  const Kernel& kernel = form.kernel;
  const std::string roles = kernel.streamed ? fmt::format(", holds input {}, depth i{}",
                                                          1 - *kernel.streamed, kernel.depth_axis)
                                            : "";
  return fmt::format("{}{}, lanes i{}", kernel.family, roles, kernel.lane_axis);
}

AxisSet native_axes(const Problem& problem, const std::vector<Lanes>& sources) {
  AxisSet axes;
  for (size_t k = 0; k < sources.size(); ++k) {
    if (sources[k].dim < 0) continue;
    const int axis = axis_along(problem.compute.reads[k], sources[k].dim, problem.compute.extents);
    if (axis >= 0) axes.add(axis);
  }
  return axes;
}

AxisSet lane_choices(const Offer& offer, AxisSet usable) {
  if (offer.lane_axis) return AxisSet::of(*offer.lane_axis);
  const Problem& problem = offer.problem;
  usable = usable & problem.long_axes() & AxisSet::first(problem.rank);
  if (usable.empty()) return AxisSet::of(0);
  if (offer.every_form) return usable;
  // The inputs' own lanes are worth keeping if they span the op, and not a broadcast corner of it.
  constexpr int64_t kCorner = 8;
  std::vector<Lanes> large = offer.sources;
  int64_t largest = 0;
  for (const TensorType& input : problem.inputs)
    largest = std::max(largest, element_count(input.shape));
  for (size_t k = 0; k < large.size(); ++k) {
    if (element_count(problem.inputs[k].shape) * kCorner < largest) large[k] = {};
  }
  const AxisSet native = native_axes(problem, large) & usable;
  return native.empty() ? usable : native;
}

Form form_of(Kernel kernel, const Offer& offer, int vector_axis) {
  const op::Compute& compute = offer.problem.compute;
  Form form{std::move(kernel)};
  form.kernel.reduced = compute.reduced;
  for (size_t k = 0; k < offer.sources.size(); ++k) {
    const Access& access = compute.reads[k];
    const auto& [type, shape] = offer.problem.inputs[k];
    Lanes lanes = offer.sources[k];
    if (lanes.dim < 0) {
      lanes.dim = dim_along(access, vector_axis, compute.extents);
      if (lanes.dim < 0) lanes.dim = longest(AxisSet::first(shape.size()), shape);
      lanes.group = group_for(type, shape[lanes.dim], shape[lanes.dim], offer.machine);
    }
    form.reads.push_back(lanes);
    form.read_axes.push_back(access.axes());
    form.kernel.staged.push_back(
        !is_broadcast(access, vector_axis) &&
        !is_native(access, lanes, vector_axis, vector_lanes(type, offer.machine), compute.extents));
  }
  return form;
}

std::vector<AxisSet> loop_choices(const Form& form, const Problem& problem, AxisSet among) {
  const int lane_axis = form.kernel.lane_axis;
  Access output = Access::identity(problem.axes());
  for (int axis = 0; axis < problem.axes(); ++axis) {
    if (!problem.long_axes().has(axis) || problem.compute.reduced.has(axis)) output.dims[axis] = {};
  }
  const auto works = [&](AxisSet axes) {
    for (int k = 0; k < std::ssize(form.reads); ++k) {
      if (!form.kernel.staged[k] && form.kernel.streamed.value_or(k) == k &&
          !is_one_loop(problem.compute.reads[k], form.reads[k].dim, axes, lane_axis)) {
        return false;
      }
    }
    return is_one_loop(output, lane_axis, axes, lane_axis);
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

void add_loops(Form& form, const Offer& offer, const std::vector<AxisSet>& choices) {
  const Problem& problem = offer.problem;
  Call call{form.kernel, problem.compute.extents, {}, problem.outputs, 0, offer.machine};
  for (size_t k = 0; k < form.reads.size(); ++k) {
    call.reads.push_back({problem.inputs[k].type, &problem.compute.reads[k], form.reads[k].dim});
  }
  for (const AxisSet axes : choices) {
    form.kernel.row_axes = axes;
    form.loops.push_back({axes, family_of(form.kernel).work(call)});
  }
}

}  // namespace quiltsim
