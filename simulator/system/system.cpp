#include "simulator/system/system.h"

#include <fmt/format.h>

#include "simulator/system/chip.h"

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

using Chips = std::vector<std::unique_ptr<Chip>>;

/// Unless something else has failed, the chips that are left wait for each other.
void abandon(const Chips& chips, KernelSession& session) {
  constexpr size_t kMostShown = 8;
  std::vector<std::string> states;
  for (const bool finished : {false, true}) {
    for (const auto& chip : chips) {
      if (chip->has_finished() == finished && states.size() < kMostShown)
        states.push_back(chip->describe_state());
    }
  }
  session.fail(std::make_exception_ptr(
      InvalidProgram(fmt::format("invalid program: deadlock: {}", fmt::join(states, "; ")))));
  for (const auto& chip : chips) chip->abandon();
  session.run_one_moment();
}

}  // namespace

Timing run_system(const Program& program, const Machine& machine, const SimulateOptions& options) {
  if (options.progress) options.progress("timing", 0);
  const auto network = sends_packets(machine) ? network_of(machine) : nullptr;
  require(network || !options.models || !options.models->attach_fabric,
          "a model of the fabric needs a machine that sends packets; set exchange.topology");
  const auto passages = network ? std::make_unique<Passages>(*network, machine) : nullptr;
  const StepTimes times(program, network.get(), machine, options);
  const Table<RemoteId, RemoteOrder> orders = remote_orders(program);
  Timing timing;
  timing.rows.resize(program.rows.size());

  KernelSession session(options.models != nullptr);
  timing.load_cycles = load_cycles(program, machine);
  Run run = {program,       machine,        options, times, orders,
             network.get(), passages.get(), session, timing};
  OffChipNetwork around(run);
  Chips chips;
  // The user's models may never fall silent.
  run.stalled = [&] {
    if (options.models && std::ranges::all_of(chips, &Chip::is_stalled)) session.pause();
  };
  for (int64_t index = 0; index < program.chip_count(); ++index)
    chips.push_back(
        std::make_unique<Chip>(fmt::format("chip{}", index).c_str(), index, run, around));
  session.run();
  if (!std::ranges::all_of(chips, &Chip::has_finished)) abandon(chips, session);
  for (auto chip = chips.rbegin(); chip != chips.rend(); ++chip) (*chip)->stop_tiles();
  session.rethrow();
  for (const auto& chip : chips) chip->finish();
  for (const auto& chip : chips) timing.idle.push_back(timing.cycles - chip->busy_cycles());
  return timing;
}

}  // namespace quiltsim
