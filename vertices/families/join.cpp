// A concatenation that needs no vertex: each part's messages write it where it belongs, unless its
// producer has already written it there.

#include "vertices/family.h"

namespace quiltsim {
namespace {

class NoWork : public WorkModel {
 public:
  explicit NoWork(const Call& call) : WorkModel(call) {}

 private:
  void add_nests(const Box& /*box*/, Work& work) const override { work.launches = 0; }
  void add_floor(WorkFloor& floor) const override { floor.launches = 0; }
};

/// Messages carry whole groups, so a part must begin and end with one, at both ends.
bool lands_in_groups(const Access& access, Lanes lanes, const Shape& extents) {
  const auto part = shifted_part(access, extents);
  if (!part) return false;
  const auto [first, last] = (*part)[lanes.dim];
  return access.dims[lanes.dim].offset % lanes.group == 0 && first % lanes.group == 0 &&
         ((last + 1) % lanes.group == 0 || last + 1 == extents[lanes.dim]);
}

void add_forms(const Offer& offer, std::vector<Form>& forms) {
  const Problem& problem = offer.problem;
  if (!problem.may_join) return;
  const AxisSet axes = lane_choices(offer, problem.long_axes()) & problem.long_axes();
  for (int axis = 0; axis < problem.rank; ++axis) {
    if (!axes.has(axis)) continue;
    Form form = form_of({.family = "join", .lane_axis = axis}, offer, axis);
    const Lanes lanes = {axis, form.reads[0].group};
    bool lands = true;
    for (size_t k = 0; k < form.reads.size(); ++k) {
      lands = lands && form.reads[k] == lanes && !form.kernel.staged[k] &&
              lands_in_groups(problem.compute.reads[k], lanes, problem.compute.extents);
    }
    if (!lands) continue;
    form.joins = true;
    form.padded_reads = AxisSet::first(form.reads.size());
    add_loops(form, offer);
    forms.push_back(std::move(form));
  }
}

void check(const Kernel& /*kernel*/, const Vertex& /*vertex*/, const Machine& /*machine*/) {
  refuse("a join has no vertices");
}

}  // namespace

extern constexpr Family kJoin = {"join", add_forms, check, make<NoWork>};

}  // namespace quiltsim
