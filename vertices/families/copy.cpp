// Concatenation: copies each read to the points where its guards hold.

#include <algorithm>

#include "vertices/family.h"

namespace quiltsim {
namespace {

class CopyCode : public DenseCode {
 public:
  CopyCode(const Kernel& kernel, const Vertex& vertex) {
    const AxisOrder order = order_of(all_axes(vertex), kernel.lane_axis);
    for (const Operand& read : vertex.reads) views.emplace_back(read, vertex.extents, order);
    views.emplace_back(vertex.writes[0], vertex.extents, order);
  }

  void run(std::byte* sram, std::span<const Address> operands,
           std::span<std::byte> scratch) const override {
    Workspace workspace(scratch);
    const Elements result = read(0, sram, operands, workspace);
    for (size_t k = 1; k + 1 < views.size(); ++k) {
      views[k].overlay(read(k, sram, operands, workspace), result);
    }
    views.back().store(result, sram + operands.back(), workspace);
  }
};

class CopyWork : public WorkModel {
 public:
  explicit CopyWork(const Call& call)
      : WorkModel(call),
        reads_(std::ssize(call.reads)),
        lanes_(vector_lanes(call.writes[0], machine)) {}

 private:
  /// One instruction loads a vector and stores the one before.
  static constexpr LoopBody kBody = {.loads = 1};

  void add_nests(const Box& box, Work& work) const override {
    work.nests.push_back({.entry = Entry::CopyCall,
                          .body = kBody,
                          .setup = kCallSetup,
                          .rows = reads_ * machine.tile.workers,
                          .row_setup = kRowSetup,
                          .trips = box.vectors(all, lane_axis, lanes_)});
  }

  void add_floor(WorkFloor& floor) const override {
    floor.grains[lane_axis] = lanes_;
    floor.terms.push_back(each_trip({.body = kBody}, 1, all));
  }

  int64_t reads_, lanes_;
};

void add_forms(const Offer& offer, std::vector<Form>& forms) {
  if (!std::holds_alternative<op::Assemble>(offer.problem.compute.body)) return;
  const AxisSet axes = lane_choices(offer, offer.problem.long_axes());
  for (int axis = 0; axis < offer.problem.rank; ++axis) {
    if (!axes.has(axis)) continue;
    add_loops(forms.emplace_back(form_of({.family = "copy", .lane_axis = axis}, offer, axis)),
              offer);
  }
}

void check(const Kernel& kernel, const Vertex& vertex, const Machine& /*machine*/) {
  require(!vertex.reads.empty() && vertex.writes.size() == 1 &&
              element_count(vertex.extents) <= (1 << 30) &&
              std::ranges::count(vertex.reads, vertex.writes[0].type, &Operand::type) ==
                  std::ssize(vertex.reads),
          "a copy vertex is malformed");
  for (size_t k = 0; k < vertex.reads.size(); ++k) {
    require_vectors(kernel, vertex, k, kernel.lane_axis);
  }
}

}  // namespace

extern constexpr Family kCopy = {.name = "copy",
                                 .add_forms = add_forms,
                                 .check = check,
                                 .work = make<CopyWork>,
                                 .code = make<CopyCode>,
                                 .loads_as_it_stores = true};

}  // namespace quiltsim
