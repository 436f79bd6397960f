#pragma once

#include <functional>

#include "compiler/plan/planner.h"

namespace quiltsim {

/// What an op does about the partial results that a shared reduction leaves.
enum class Role : std::uint8_t {
  Plain,           ///< Combines any that it reads, as it reads them.
  Shares,          ///< May leave them.
  SharesOrRounds,  ///< Or does the work of the Rounds op after it, if each tile has whole sums.
  Rounds,          ///< Only rounds a product's sums, and is skipped if the product has done that.
  Thins,           ///< May combine many into fewer, or be skipped.
  Finishes,        ///< Combines them, and is skipped if there are none.
  Turns,  ///< May turn a contraction's operand so that its lanes lie along the sum, or be skipped.
};
inline bool is_optional(Role role) {
  return role != Role::Plain && role != Role::Shares && role != Role::SharesOrRounds;
}

/// A prepared graph with a plan for each Compute op and a layout for each tensor.
struct Schedule {
  Graph graph;
  /// For each op. Null for other ops, and for a Compute whose outputs are simply its inputs.
  std::vector<const Plan*> plans;
  Table<TensorId, const Placement*> placements;
  std::vector<Role> roles;
};

/// Follows each reduction that tiles may share by an op that can combine it, and precedes each
/// contraction by ops that can turn its operands. Returns every role.
std::vector<Role> add_combining_ops(Graph& graph, int64_t tiles);

/// The dimension of a contraction's input that its longest plain sum walks, or -1.
int summed_dimension(const op::Compute& product, size_t input);

struct ChoiceOptions {
  std::vector<Pressure> pressures;  ///< For each op.
  size_t beam = 4;  ///< Partial schedules kept. With 1, each op takes its own best plan.
  std::function<void(double)> progress;
  const Pins* pins = nullptr;
};

/// Chooses plans in order by beam search, so that an op's layout can serve the ops after it.
Schedule choose_plans(Graph graph, const std::vector<Role>& roles, Planner& planner,
                      const ChoiceOptions& options);

}  // namespace quiltsim
