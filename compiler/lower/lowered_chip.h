#pragma once

#include "compiler/lower/addresses.h"

namespace quiltsim {

/// One chip's graph with its plans, steps and addresses. The steps point into the schedule.
struct LoweredChip {
  Schedule schedule;
  Draft draft;
  AddressMap map;
};

}  // namespace quiltsim
