#pragma once

#include <map>
#include <unordered_map>

#include "compiler/plan/pin.h"
#include "compiler/plan/plan.h"

namespace quiltsim {

using ProblemId = Id<struct ProblemTag>;

/// One step to plan, given where its inputs already lie.
struct Request {
  ProblemId problem;
  std::vector<const Placement*> sources;  ///< Null for an input that has no layout yet.
  /// For each output, the input that is the variable it overwrites, or -1. Empty if there is none.
  std::vector<int> overwrites;
  const Placement* target =
      nullptr;  ///< The layout of a variable that output `target_output` sets.
  size_t target_output = 0;
  Pressure pressure;
  int lane_axis = -1;  ///< If the results must have their lanes along one axis.
  std::optional<Pin> pin;

  auto operator<=>(const Request&) const = default;
};

/// Finds and remembers the best few plans of each distinct request, for one machine and cost model.
/// Placements are interned, so equal ones have equal addresses.
class Planner {
 public:
  Planner(Machine machine, CostModel model) : machine_(std::move(machine)), model_(model) {}

  ProblemId add(Problem problem);
  const Problem& problem(ProblemId id) const { return *problems_[id]; }
  /// The problem that also combines the partial results among `sources`.
  ProblemId absorbing(ProblemId id, const std::vector<const Placement*>& sources, bool may_share);
  const Placement* intern(Placement placement);
  const Placement* spread_for(const TensorType& tensor, Lanes lanes, const Shape& blocks,
                              Bytes least_cell_bytes);

  /// Does the searches that these requests need, in parallel.
  void prefetch(std::span<const Request> requests);
  /// Cheapest first, each with a different layout of its results. Never empty.
  const std::vector<Plan>& plans(const Request& request);

  const Machine& machine() const { return machine_; }
  const CostModel& model() const { return model_; }

 private:
  struct SearchKey {
    ProblemId problem;
    std::vector<std::pair<int, int64_t>> lanes;
    Pressure pressure;
    int lane_axis = -1;

    auto operator<=>(const SearchKey&) const = default;
  };
  static SearchKey search_key(const Request& request);
  Objective objective(const Pressure& pressure) const;
  std::vector<Candidate> candidates(const Request& request);
  std::shared_ptr<const Form> form(const Request& request, int lane_axis);
  Plan complete(const Request& request, Candidate candidate, const Weighing& weighing);
  const Placement* spread_for_slabs(const Plan& plan, int read, Bytes least_cell_bytes);
  std::vector<Candidate> pinned(const Request& request);

  Machine machine_;
  CostModel model_;
  Table<ProblemId, std::shared_ptr<const Problem>> problems_;
  std::unordered_map<std::string, ProblemId> problem_ids_;
  std::map<std::tuple<ProblemId, std::vector<const Placement*>, bool>, ProblemId> absorbing_;
  std::map<Shape, Placement> placements_;
  std::map<Shape, const Placement*> spreads_;
  std::map<std::pair<SearchKey, int>, std::shared_ptr<const Form>> forms_;
  std::map<SearchKey, std::vector<Candidate>> searches_;
  std::map<Request, std::vector<Plan>> plans_;
};

}  // namespace quiltsim
