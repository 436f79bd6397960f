#pragma once

#include <unordered_map>

#include "compiler/plan/schedule.h"
#include "target/program.h"

namespace quiltsim {

/// The messages for one operand. Plans that move an operand alike share one.
struct Route {
  Transfer transfer;
  Layout buffer;
  Features features;
  std::vector<Bytes> sender_code;  ///< For each tile, from the source's first.
  std::vector<Bytes> receiver_code;
};

/// Fills in a route's code from its messages.
void count_code(Route& route, int64_t senders, int64_t receivers, const Machine& machine);

/// One slab of a plan: its exchange and its vertices.
struct Routine {
  std::vector<const Route*> routes;  ///< For each read; null if it lies in place.
  ComputePattern pattern;
  Features features;        ///< Of the vertices.
  std::string kernel_name;  ///< Equal for kernels that share their code.
};

/// Lowers each distinct plan once.
class Routines {
 public:
  void build(const Schedule& schedule, const Machine& machine, const CostModel& model);
  const std::vector<Routine>& of(const Plan& plan) const { return routines_.at(&plan); }

 private:
  std::unordered_map<std::string, Route> routes_;
  std::unordered_map<const Plan*, std::vector<Routine>> routines_;
};

}  // namespace quiltsim
