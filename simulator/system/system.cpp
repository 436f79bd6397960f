#include "simulator/system/system.h"

#include "simulator/system/chip.h"
#include "simulator/system/kernel_session.h"
#include "simulator/system/off_chip_port.h"

namespace quiltsim {
namespace {

/// Residents and code cross the host link once, as one step.
Cycles load_cycles(const Program& program, const Machine& machine) {
  double bytes = 0;
  for (const ChipProgram& chip : program.chips) {
    for (const Resident& resident : chip.residents) bytes += resident.layout.padded_bytes();
    for (const Bytes code : chip.memory.code_bytes) bytes += code;
  }
  if (bytes == 0) return 0;
  const double seconds = machine.host.latency_seconds + bytes / machine.host.bytes_per_second;
  return Clock(machine.clock_hz).covering(time_of(seconds));
}

}  // namespace

Timing run_system(const Program& program, const Machine& machine, const SimulateOptions& options) {
  if (options.progress) options.progress("timing", 0);
  const StepTimes times(program, machine, options.fidelity);
  Timing timing;
  timing.rows.resize(program.rows.size());
  const Run run = {program, machine, options, times, timing};

  const KernelSession session;
  timing.load_cycles = load_cycles(program, machine);
  OffChipPort host("host", machine.host);
  std::vector<std::unique_ptr<Chip>> chips;
  for (int64_t index = 0; index < std::ssize(program.chips); ++index) {
    chips.push_back(std::make_unique<Chip>(fmt::format("chip{}", index).c_str(), index, run));
    chips.back()->host.bind(host.socket);
  }
  sc_core::sc_start();
  for (auto chip = chips.rbegin(); chip != chips.rend(); ++chip) (*chip)->stop_tiles();
  for (const auto& chip : chips) chip->finish();
  return timing;
}

}  // namespace quiltsim
