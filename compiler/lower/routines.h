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

/// The tiles that hold a layout's cells, from its first, in ascending order.
std::vector<int32_t> tiles_of(const Layout& layout);

/// Fills in a route's code from its messages.
void count_code(Route& route, int64_t senders, int64_t receivers, const Machine& machine);

/// One slab of a plan: its exchange and its vertices.
struct Routine {
  std::vector<const Route*> routes;   ///< For each read; null if it lies in place.
  std::vector<Bytes> source_offsets;  ///< For a route that an earlier slab has too.
  /// Whether it is the same call as the slab before, and so may have its buffers and descriptors.
  bool repeats = false;
  ComputePattern pattern;
  Features features;        ///< Of the vertices.
  std::string kernel_name;  ///< Equal for kernels that share their code.
};

/// Lowers each distinct plan once.
class Routines {
 public:
  void build(const Schedule& schedule, const Machine& machine, const CostModel& model);
  const std::vector<Routine>& of(const Plan& plan) const { return routines_.at(&plan); }
  /// The messages of a TakeSlab or a PutSlab op, for its first slot.
  const Route& of_slab(const Schedule& schedule, const Op& op) const;

 private:
  std::unordered_map<std::string, Route> routes_;
  std::unordered_map<const Plan*, std::vector<Routine>> routines_;
};

}  // namespace quiltsim
