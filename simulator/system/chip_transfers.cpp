#include "simulator/system/chip_transfers.h"

namespace quiltsim {

ChipTransfers::ChipTransfers(int64_t chip, const Run& run)
    : run_(run), fabric_("fabric", chip, *run.network, run.machine, run.options, run.session) {}

CopyParcels ChipTransfers::parcels_of(const OffChipCopy& copy) const {
  return {port_of(copy.endpoint), copy.direction,
          quiltsim::parcels_of(copy, order_of(copy, run_.orders), run_.program.replicas,
                               *run_.passages, run_.machine)};
}

JobPtr ChipTransfers::make(const Step& step) {
  if (const auto* exchange = std::get_if<ExchangeStep>(&step.action)) {
    return jobs_.emplace_back(exchange_job(
        fabric_.engines(), sends_of(run_.program, *exchange, *run_.network, run_.machine),
        step.queued ? run_.machine.exchange.max_latency_cycles : 0));
  }
  std::vector<CopyParcels> copies;
  for (const OffChipCopy& copy : std::get<OffChipStep>(step.action).copies)
    copies.push_back(parcels_of(copy));
  return jobs_.emplace_back(copy_job(fabric_.engines(), copies));
}

void ChipTransfers::open(TransferJob& job, int64_t tile, Cycles time) {
  job.open(tile, std::max(time, fabric_.clock.now()));
  fabric_.wake();
}

void ChipTransfers::carry(const OffChipCopy& copy, const FlightPtr& flight) {
  TransferJob& job = *jobs_.emplace_back(copy_job(fabric_.engines(), {parcels_of(copy)}));
  job.listener = [this, &job, flight](int64_t /*tile*/) {
    if (job.end()) flight->land(fabric_.clock.at(*job.end()));
  };
  job.open_all(fabric_.clock.now());
  fabric_.wake();
}

bool ChipTransfers::come_to_rest() {
  const Cycles now = fabric_.clock.now();
  const size_t ended = std::erase_if(
      jobs_, [&](const JobPtr& job) { return job->end().value_or(INT64_MAX) <= now; });
  if (ended > 0) fabric_.engines().forget_peers();
  return jobs_.empty();
}

}  // namespace quiltsim
