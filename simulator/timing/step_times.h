#pragma once

#include <unordered_map>

#include "simulator/simulate.h"
#include "simulator/timing/models.h"

namespace quiltsim {

struct StepTime {
  TileCycles cycles;
  Activity activity;
};

/// Times each distinct compute pattern and exchange of a program once, in parallel.
class StepTimes {
 public:
  /// `network` is null unless the machine sends packets. A queued exchange gets only its activity.
  StepTimes(const Program& program, const Network* network, const Machine& machine,
            const SimulateOptions& options);

  const StepTime& of(const ComputeStep& step) const {
    return placed_.empty() ? computes_[step.pattern] : placed_.at({step.pattern, step.operands});
  }
  /// `step` is one of the program's own.
  const StepTime& of(const ExchangeStep& step) const { return exchanges_[index_.at(&step)]; }

 private:
  Table<ComputePatternId, StepTime> computes_;
  /// With bank conflicts, a pattern's time depends on its addresses.
  std::map<std::pair<ComputePatternId, std::vector<Address>>, StepTime> placed_;
  std::vector<StepTime> exchanges_;
  std::unordered_map<const ExchangeStep*, size_t> index_;
};

}  // namespace quiltsim
