#include "simulator/fabric/jobs.h"
#include "simulator/timing/models.h"

namespace quiltsim {

TileCycles time_packets(const Program& program, const ExchangeStep& step, const Network& network,
                        const Machine& machine, Fidelity fidelity) {
  Agenda agenda;
  const auto carrier =
      (fidelity == Fidelity::Fast ? packet_carrier : flit_carrier)(network, machine, agenda);
  PlainChannels channels(machine, 0);
  Engines engines(network, machine, agenda, *carrier, channels);
  const JobPtr job = exchange_job(engines, sends_of(program, step, network, machine), 0);
  job->open_all(0);
  agenda.run_until(INT64_MAX);
  TileCycles cycles;
  for (int64_t tile = 0; tile < machine.tiles; ++tile) cycles.push_back(job->end_of(tile).value());
  return cycles;
}

}  // namespace quiltsim
