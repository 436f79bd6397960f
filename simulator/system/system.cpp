#include "simulator/system/system.h"

#include "simulator/system/chip.h"
#include "simulator/system/kernel_session.h"

namespace quiltsim {
namespace {

/// Residents, remote tensors and code cross the host link once for each replica, as one step.
Cycles load_cycles(const Program& program, const Machine& machine) {
  double bytes = 0;
  for (const ChipProgram& chip : program.chips) {
    for (const Resident& resident : chip.residents) bytes += resident.layout.padded_bytes();
    for (const Bytes code : chip.memory.code_bytes) bytes += code;
  }
  for (const RemoteTensor& remote : program.remotes) bytes += remote.source ? remote.bytes() : 0;
  if (bytes == 0) return 0;
  bytes *= program.replicas;
  const double seconds = machine.host.latency_seconds + bytes / machine.host.bytes_per_second;
  return Clock(machine.clock_hz).covering(time_of(seconds));
}

}  // namespace

Timing run_system(const Program& program, const Machine& machine, const SimulateOptions& options) {
  if (options.progress) options.progress("timing", 0);
  const StepTimes times(program, machine, options);
  Timing timing;
  timing.rows.resize(program.rows.size());
  const Run run = {program, machine, options, times, timing};

  const KernelSession session;
  timing.load_cycles = load_cycles(program, machine);
  OffChipNetwork network(program, machine, options.models, timing.activity);
  std::vector<std::unique_ptr<Chip>> chips;
  for (int64_t index = 0; index < program.chip_count(); ++index) {
    chips.push_back(
        std::make_unique<Chip>(fmt::format("chip{}", index).c_str(), index, run, network));
  }
  session.run();
  bool stuck = false;
  for (const auto& chip : chips) stuck |= chip->abandon();
  if (stuck) session.run();
  for (auto chip = chips.rbegin(); chip != chips.rend(); ++chip) (*chip)->stop_tiles();
  network.rethrow();
  for (const auto& chip : chips) chip->rethrow();
  for (const auto& chip : chips) chip->finish();
  for (const auto& chip : chips) timing.idle.push_back(timing.cycles - chip->busy_cycles());
  return timing;
}

}  // namespace quiltsim
