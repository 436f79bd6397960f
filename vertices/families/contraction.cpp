#include "vertices/families/contraction.h"

namespace quiltsim {

Roles roles_of(const Problem& problem, int streamed) {
  const op::Compute& compute = problem.compute;
  return {compute.reads[streamed], compute.reads[1 - streamed], problem.long_axes(),
          compute.reduced};
}

bool converts(const Kernel& kernel, size_t operand, DType stored) {
  const DType operands = kernel.types->operands;
  return mode_type(stored) != operands ||
         (!is_narrow(operands) && coding_of(kernel.codings, operand) != Coding{});
}

Form contraction_form(Kernel kernel, const Offer& offer, int vector_axis) {
  const Roles roles = roles_of(offer.problem, *kernel.streamed);
  if (!kernel.types) kernel.types = offer.problem.product_types();
  kernel.codings = offer.problem.product().codings;
  Form form = form_of(std::move(kernel), offer, vector_axis);
  // Zero points and scales are loaded one at a time, however they lie.
  std::fill(form.kernel.staged.begin() + 2, form.kernel.staged.end(), false);
  form.leading_axes = {roles.outputs, roles.groups};
  return form;
}

void check_contraction(const Kernel& kernel, const Vertex& vertex) {
  require(kernel.types && (kernel.streamed == 0 || kernel.streamed == 1) &&
              vertex.reads.size() >= 2 && vertex.writes.size() == 1 &&
              (kernel.codings.empty() || kernel.codings.size() == 2) &&
              kernel.reduced.has(kernel.depth_axis),
          "a contraction vertex is malformed");
  const auto [operands, sums] = *kernel.types;
  const DType result = vertex.writes[0].type;
  require(result == sums || (is_half(result) && sums == DType::F32 && !vertex.accumulate),
          "a contraction vertex has the wrong types");
  for (const size_t operand : {0, 1}) {
    const DType stored = vertex.reads[operand].type;
    require(mode_type(stored) == operands || holds(operands, stored),
            "a contraction in {} cannot take {}", name_of(operands), name_of(stored));
    const auto [zero_point, scale] = coding_of(kernel.codings, operand);
    for (const std::optional<int> k : {zero_point, scale}) {
      require(
          !k || (*k >= 2 && *k < std::ssize(vertex.reads) && bits_of(vertex.reads[*k].type) <= 32),
          "a contraction vertex lacks a scale or a zero point");
    }
  }
}

ContractionWork::ContractionWork(const Call& call)
    : WorkModel(call),
      roles(*call.reads[*call.kernel.streamed].access,
            *call.reads[1 - *call.kernel.streamed].access, all, reduced),
      types(*call.kernel.types),
      depth_axis(call.kernel.depth_axis),
      row_axes(call.kernel.row_axes & roles.positions),
      sum_lanes(vector_lanes(types.sums, machine)),
      result_(call.writes[0]),
      write_group_(call.write_group),
      lane_extent_(call.extents[lane_axis]) {
  for (const int operand : {0, 1}) {
    if (converts(call.kernel, operand, call.reads[operand].type)) convert(call, operand);
  }
}

LoopNest ContractionWork::start(Entry entry, const Box& box, bool from_zero) const {
  return {.entry = entry,
          .body = {.stores = 1},
          .trips = from_zero && !box.accumulate ? sum_vectors(box) : 0};
}

void ContractionWork::hold_sums(Bytes bytes, LoopNest& passes, const Box& box, Work& work) {
  const Bytes room = box.scratch_limit - work.scratch_bytes;
  const int64_t parts = bytes > room && room > 0 ? ceil_div(bytes, room) : 1;
  work.scratch_bytes += ceil_div(bytes, parts);
  passes.repeats *= parts;
  passes.trips = ceil_div(passes.trips, parts);
}

void ContractionWork::add_passes(LoopNest passes, const Box& box, Work& work) const {
  if (!rounds()) return work.nests.push_back(passes);
  const int64_t group = std::max<int64_t>(
      1, write_group_ > 0 ? write_group_
                          : group_for(result_, box.extents[lane_axis], lane_extent_, machine));
  hold_sums(passes.trips * group * size_of(types.sums), passes, box, work);
  work.nests.push_back(passes);
  const int64_t blocks = box.vectors(roles.groups | roles.outputs, lane_axis, group);
  const int64_t vectors = box.vectors(all - reduced, lane_axis, vector_lanes(result_, machine));
  work.nests.push_back({.repeats = blocks,
                        .entry = Entry::LaterSweep,
                        .body = {.loads = 2, .stores = 1, .vector = 2},
                        .setup = kLaterSetup,
                        .trips = ceil_div(vectors, blocks)});
}

void ContractionWork::add_pass_floor(const LoopNest& pass, double share, WorkFloor& floor) const {
  floor.terms.push_back(each_trip({.body = pass.body}, share, all));
  floor.terms.push_back({pass, share, all - roles.positions});
}

}  // namespace quiltsim
