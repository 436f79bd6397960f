#include "jobs/results/results.h"

#include <algorithm>
#include <numeric>

#include "simulator/step_walk.h"

namespace quiltsim {

Table<RowId, double> ideal_cycles(const Results& results) {
  // A stored program's figures are for the machine that it was planned for.
  const Program& program = results.program;
  Table<RowId, double> ideal(program.rows.size(), 1.0);
  for_each_step(program, [&](const Step& step) {
    const auto* compute = std::get_if<ComputeStep>(&step.action);
    if (compute == nullptr) return;
    const Kernel& kernel = program.compute_patterns[compute->pattern].kernel;
    if (!kernel.types) return;
    const MatrixMode* planned = program.machine.matrix_mode(*kernel.types);
    const MatrixMode* simulated = results.machine.matrix_mode(*kernel.types);
    if (planned && simulated)
      ideal[step.row] = planned->products_per_cycle() / simulated->products_per_cycle();
  });
  const double tile_ratio = static_cast<double>(program.machine.tiles) / results.machine.tiles;
  for (RowId row(0); program.rows.contains(row); ++row.value) {
    ideal[row] *= program.rows[row].ideal_cycles * tile_ratio;
  }
  return ideal;
}

double utilisation(const Results& results) {
  const Table<RowId, double> rows = ideal_cycles(results);
  const double ideal = std::accumulate(rows.begin(), rows.end(), 0.0);
  const double available = static_cast<double>(results.timing->cycles) * results.machine.chips;
  return ideal == 0 ? 0 : ideal / available;
}

std::string_view name_of(TimeKind kind) {
  constexpr std::array kNames = {"compute", "exchange", "sync", "off_chip"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view name_of(Port port) {
  constexpr std::array kNames = {"host", "remote", "link"};
  return kNames.at(static_cast<size_t>(port));
}

double bubble(const Timing& timing) {
  const double idle = std::accumulate(timing.idle.begin(), timing.idle.end(), 0.0);
  return idle == 0
             ? 0
             : idle / static_cast<double>(timing.cycles) / static_cast<double>(timing.idle.size());
}

double seconds(const Results& results) { return results.timing->cycles / results.machine.clock_hz; }

const MemoryUse& fullest_memory(const Program& program) {
  const auto peak = [](const ChipProgram& chip) { return chip.memory.peak(); };
  return std::ranges::max_element(program.chips, {}, peak)->memory;
}

std::string tensor_file_name(size_t index) { return fmt::format("output_{}.npy", index); }

}  // namespace quiltsim
