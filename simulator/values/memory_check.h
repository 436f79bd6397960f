#pragma once

#include "simulator/tickets.h"
#include "simulator/values/program_code.h"
#include "simulator/values/queue_check.h"

namespace quiltsim {

/// Follows which bytes of one chip's SRAM hold a value, and throws InvalidProgram when a step
/// uses one that does not, or writes one twice. It needs no values.
class MemoryCheck {
 public:
  MemoryCheck(const Program& program, const ProgramCode& code, int64_t tiles, Bytes bytes);

  void load(const std::vector<Resident>& residents);
  void perform(const Step& step);
  void read_back(const Resident& resident);

 private:
  void forget(const Region& region);
  void perform(const ComputeStep& step);
  void perform(const ExchangeStep& step);
  void perform(const OffChipStep& step);
  void perform(const CallStep& /*step*/) {}
  void perform(const AwaitStep& step);

  void begin(std::string place);
  void load(const OffChipCopy& copy);
  void store(const OffChipCopy& copy);
  void start(const OffChipCopy& copy);
  void require_written(int64_t tile, Address address, Bytes bytes);
  void require_unclaimed(int64_t tile, Address address, Bytes bytes, std::string_view fault);
  void claim(int64_t tile, Address address, Bytes bytes);
  void write(int64_t tile, Address address, Bytes bytes);
  [[noreturn]] void fail(int64_t tile, Address address, std::string_view fault) const;

  const Program& program_;
  const ProgramCode& code_;
  Sram written_;  ///< 1 where a byte holds a value.
  Sram claimed_;  ///< 1 where the current step writes.
  Sram flying_;   ///< 1 where a background copy is under way.
  Tickets<OffChipCopy> tickets_;
  std::vector<Interval> claimed_spans_;
  std::optional<QueueCheck> queues_;  ///< Made at the first queued step.
  std::string place_;
};

}  // namespace quiltsim
