#include "simulator/values/program_code.h"

#include <tbb/parallel_for.h>

#include "simulator/simulate.h"
#include "simulator/step_walk.h"
#include "target/checked.h"

namespace quiltsim {

ProgramCode::ProgramCode(const Program& program) : code_(program.compute_patterns.size()) {
  tbb::parallel_for(size_t{0}, code_.size(), [&](size_t k) {
    const ComputePattern& pattern = program.compute_patterns[ComputePatternId(k)];
    for (const Vertex& vertex : pattern.vertices) {
      code_[ComputePatternId(k)].push_back(VertexCode::prepare(pattern.kernel, vertex));
    }
  });
  const auto bound = [&](const Step& step) {
    const auto* compute = std::get_if<ComputeStep>(&step.action);
    if (compute == nullptr) return;
    for (const auto& code : code_[compute->pattern]) {
      for (size_t operand = 0; operand < compute->operands.size(); ++operand) {
        const auto [offset, size] = code->bounds(operand);
        if (size == 0) continue;
        const Address first = checked_sum(compute->operands[operand], offset);
        const Address end = checked_sum(first, size);
        if (first < 0 || size < 0 || end > program.machine.tile.sram_bytes) {
          throw InvalidProgram(
              fmt::format("invalid program: operand {} of '{}' spans bytes {} to {}, outside SRAM",
                          operand, program.rows[step.row].name, first, end));
        }
        sram_bytes_ = std::max(sram_bytes_, end);
      }
    }
  };
  for_each_step(program, [&](const Step& step) {
    bound(step);
    if (!step.rotations.empty()) bound(at_last_slots(step));
  });
}

}  // namespace quiltsim
