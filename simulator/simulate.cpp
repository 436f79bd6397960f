#include "simulator/simulate.h"

#include "simulator/program_check.h"
#include "simulator/step_walk.h"
#include "simulator/system/system.h"
#include "simulator/values/execute.h"
#include "vertices/vertices.h"

namespace quiltsim {
namespace {

void require_room(std::string_view what, int64_t needed, int64_t present) {
  if (needed <= present) return;
  throw DoesNotFit(fmt::format(
      "the program needs {} {}, but the machine has {}; compile the model for this machine", needed,
      what, present));
}

void require_abilities(const Program& program, const Machine& machine) {
  for_each_step(program, [&](const Step& step) {
    require(!step.queued || machine.exchange.overlaps,
            "the program moves data while tiles compute, but exchange.overlaps is false. Compile "
            "the model for this machine");
    const auto* compute = std::get_if<ComputeStep>(&step.action);
    try {
      if (compute) require_mode(program.compute_patterns[compute->pattern].kernel, machine);
    } catch (const InputError& error) {
      refuse("node '{}': {}. Compile the model for this machine", program.rows[step.row].name,
             error.what());
    }
  });
}

}  // namespace

void CycleSplit::add(TimeKind kind, Cycles cycles) {
  const std::array parts = {&compute, &exchange, &sync, &off_chip};
  *parts[static_cast<int>(kind)] += cycles;
}

CycleSplit& CycleSplit::operator+=(const CycleSplit& other) {
  compute += other.compute;
  exchange += other.exchange;
  sync += other.sync;
  off_chip += other.off_chip;
  remote += other.remote;
  link += other.link;
  return *this;
}

Simulation simulate(const Program& program, const Machine& machine, const SimulateOptions& options,
                    const StreamTensors& inputs) {
  const ProgramNeeds needs = check(program);
  require_room("chips", program.chip_count(), machine.chips);
  require_room("tiles", needs.tiles, machine.tiles);
  for (const ChipProgram& chip : program.chips) {
    require_room("bytes of SRAM on a tile", chip.memory.peak(), machine.tile.sram_bytes);
  }
  require_room("bytes of SRAM on a tile", needs.sram_bytes, machine.tile.sram_bytes);
  require_room("bytes of remote memory", needs.remote_bytes, machine.remote.capacity_bytes);
  require_abilities(program, machine);

  Simulation simulation;
  simulation.timing = run_system(program, machine, options);
  if (options.values || options.check_memory) {
    simulation.values = execute(program, needs, options, inputs);
  }
  return simulation;
}

}  // namespace quiltsim
