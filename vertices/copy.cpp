// Local copies and concatenation.

#include <algorithm>

#include "vertices/dense.h"
#include "vertices/families.h"

namespace quiltsim {
namespace {

class CopyCode : public DenseCode {
 public:
  CopyCode(const Kernel& kernel, const Vertex& vertex) {
    const AxisOrder order = order_of(all_axes(vertex), kernel.lane_axis);
    for (const Operand& read : vertex.reads) views.emplace_back(read, vertex.extents, order);
    views.emplace_back(vertex.writes[0], vertex.extents, order);
  }

  void run(std::byte* sram, std::span<const Address> operands) const override {
    Workspace workspace;
    const Elements result = views[0].load(sram + operands[0], workspace);
    for (size_t k = 1; k + 1 < views.size(); ++k) {
      views[k].overlay(sram + operands[k], result, workspace);
    }
    views.back().store(result, sram + operands.back(), workspace);
  }
};

}  // namespace

void check(const CopyKernel&, const Kernel&, const Vertex& vertex) {
  require(!vertex.reads.empty() && vertex.writes.size() == 1 &&
              element_count(vertex.extents) <= (1 << 30) &&
              std::ranges::count(vertex.reads, vertex.writes[0].type, &Operand::type) ==
                  std::ssize(vertex.reads),
          "a copy vertex is malformed");
}

std::unique_ptr<VertexCode> code_for(const CopyKernel&, const Kernel& kernel,
                                     const Vertex& vertex) {
  return std::make_unique<CopyCode>(kernel, vertex);
}

std::vector<Phase> phases_of(const CopyKernel&, const Kernel& kernel, const Vertex& vertex,
                             const Machine& machine) {
  const int64_t vectors = vectors_over(vertex, all_axes(vertex), kernel.lane_axis,
                                       lanes_of(vertex.writes[0].type, machine));
  // One instruction loads a vector and stores the one before.
  return {{.supervisor_instructions = kCopySupervisor,
           .body = {.loads = 1},
           .shares = deal(machine, {.setup = kWorkerSetup,
                                    .rows = std::ssize(vertex.reads) * machine.tile.workers,
                                    .row_setup = kRowSetup,
                                    .trips = vectors})}};
}

}  // namespace quiltsim
