// Puts each form of a problem to the search: which chunks are allowed, and a bound on their cost.

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "compiler/plan/exchange_cost.h"
#include "compiler/plan/placement.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/search.h"
#include "compiler/plan/work_cost.h"

namespace quiltsim {
namespace {

constexpr size_t kCandidatesPerForm = 12;
/// A runner-up can still win by suiting its neighbours, but not from further behind than this.
constexpr double kSlack = 1.2;
/// Later ops prefer whole groups of lanes so much that such a cut stays in the running for longer.
constexpr double kWholeGroupSlack = 4.0 / 3;

std::vector<int64_t> allowed_chunks(const Problem& problem, const Form& form, int axis,
                                    const Machine& machine) {
  const int64_t extent = problem.compute.extents[axis];
  int64_t group = 1;
  int64_t least = 1;
  if (axis == form.kernel.lane_axis) {
    for (const DType type : problem.outputs) {
      group = std::max(group, full_group(type, machine));
      least = std::max(least, vector_lanes(type, machine));
    }
  }
  for (size_t k = 0; k < form.reads.size(); ++k) {
    if (axis_along(problem.compute.reads[k], form.reads[k].dim, problem.compute.extents) == axis) {
      group = std::max(group, full_group(problem.inputs[k].type, machine));
    }
  }
  // Whole groups, half groups, and the powers of two below those.
  std::vector<int64_t> chunks = useful_chunks(extent, group, machine.tiles);
  if (group / 2 >= least) {
    const std::vector<int64_t> halves = useful_chunks(extent, group / 2, machine.tiles);
    chunks.insert(chunks.end(), halves.begin(), halves.end());
  }
  for (int64_t chunk = least; chunk < std::min(group, extent); chunk *= 2) chunks.push_back(chunk);
  if (form.joins && axis == form.kernel.lane_axis) {
    std::erase_if(chunks,
                  [&](int64_t chunk) { return !keeps_group(problem, form, chunk, machine); });
  }
  std::ranges::sort(chunks);
  chunks.erase(std::ranges::unique(chunks).begin(), chunks.end());
  return chunks;
}

/// Bounds a form's cost by sharing the work of the uncut axes perfectly among the tiles left.
class Relaxation {
 public:
  Relaxation(const Problem& problem, const Form& form, std::span<const Source> sources,
             const std::vector<int>& order, const Objective& objective)
      : order_(order),
        extents_(problem.compute.extents),
        reduced_(problem.compute.reduced),
        pressure_(objective.pressure),
        shares_(problem.may_share),
        overlaps_(objective.machine.exchange.overlaps) {
    const Machine& machine = objective.machine;
    const Features& price = objective.model.coefficients;
    const double rate = port_rate(machine);
    step_ = objective.model.cycles(exchange_step_features(machine));
    pairing_ = can_pair(machine) ? 0.5 : 0;
    const WorkFloor floor = form.loops[0].work->floor();
    fixed_ =
        static_cast<double>(floor.launches * machine.tile.launch_cycles) * price[Feature::Launch];
    grains_ = floor.grains;
    for (const auto& [nest, share, axes, in_grains] : floor.terms) {
      Features features;
      add_features(features, nest, machine);
      work_.push_back({share * objective.model.cycles(features), axes, in_grains});
    }
    for (size_t k = 0; k < sources.size(); ++k) {
      const Access& access = problem.compute.reads[k];
      const TensorType& tensor = problem.inputs[k];
      const double size = element_bytes(tensor.type);
      Read read{.all = form.read_axes[k], .movable = sources[k].kind == Source::Kind::Unplaced};
      for (const Index& index : access.dims) {
        const Term* longest = nullptr;
        for (const Term& term : index.terms) {
          if (term.variable < kMaxRank &&
              (!longest || extents_[term.variable] > extents_[longest->variable]))
            longest = &term;
        }
        read.distinct =
            read.distinct | (longest ? AxisSet::of(longest->variable) : access.axes_of(index));
      }
      const double present = static_cast<double>(element_count(tensor.shape)) /
                             static_cast<double>(volume(extents_, read.distinct));
      read.moving = std::min(1.0, present) * size / rate * price[Feature::MessageWords];
      reads_.push_back(read);
    }
    for (const DType type : problem.outputs) {
      result_size_ += element_bytes(type);
      combining_ +=
          element_bytes(type) * (1 / rate + 1 / static_cast<double>(machine.tile.vector_bytes));
    }
  }

  double bound(std::span<const int64_t> chunks, int64_t left) const {
    std::array<double, kMaxRank> points;
    std::array<double, kMaxRank> grains;
    AxisSet all, open, cut;
    for (size_t k = 0; k < order_.size(); ++k) {
      const int axis = order_[k];
      const int64_t chunk = k < chunks.size() ? chunks[k] : extents_[axis];
      all.add(axis);
      if (k >= chunks.size()) open.add(axis);
      if (chunk < extents_[axis]) cut.add(axis);
      points[axis] = static_cast<double>(chunk);
      grains[axis] =
          grains_[axis] == 1 ? points[axis] : static_cast<double>(ceil_div(chunk, grains_[axis]));
    }
    const double share = 1 / static_cast<double>(left);
    const auto least = [&](const std::array<double, kMaxRank>& sizes, AxisSet axes) {
      double fixed = 1, free = share;
      for (auto bits = (axes & all).bits; bits != 0; bits &= bits - 1) {
        const int axis = __builtin_ctz(bits);
        (open.has(axis) ? free : fixed) *= sizes[axis];
      }
      return fixed * std::max(1.0, free);
    };
    double cycles = fixed_;
    for (const auto& [each, axes, in_grains] : work_) {
      cycles += each * least(in_grains ? grains : points, axes);
    }
    double moving = 0, heaviest = 0;
    for (const Read& read : reads_) {
      if (read.movable && (cut - read.all).empty()) continue;
      const double time = read.moving * least(points, read.distinct);
      moving += time;
      if (!((cut | open) - read.all).empty())
        heaviest = reads_.size() == 2 ? std::max(heaviest, time) : heaviest + time;
    }
    moving -= pairing_ * heaviest;
    if (moving > 0) cycles = step_ + (overlaps_ ? std::max(cycles, moving) : cycles + moving);
    if (!(cut & reduced_).empty()) cycles += step_ + combining_ * least(points, all - reduced_);
    const double results = result_size_ * least(points, all - reduced_);
    if (!shares_) return cycles + pressure_.byte_price * results;
    return cycles + pressure_.excess_price() *
                        std::max(0.0, ((cut & reduced_).empty() ? 1 : 2) * results -
                                          static_cast<double>(pressure_.temporary_limit));
  }

 private:
  struct Read {
    AxisSet all;
    bool movable = false;
    AxisSet distinct;   ///< One axis for each dimension: windows overlap.
    double moving = 0;  ///< Cycles for each element.
  };
  struct PricedTerm {
    double cycles = 0;
    AxisSet axes;
    bool in_grains = true;
  };

  const std::vector<int>& order_;
  const Shape& extents_;
  AxisSet reduced_;
  Pressure pressure_;
  bool shares_, overlaps_;
  PerAxis grains_;
  std::vector<Read> reads_;
  std::vector<PricedTerm> work_;
  double fixed_ = 0, step_ = 0, pairing_ = 0, combining_ = 0, result_size_ = 0;
};

/// The sums and the held outputs come first: once they are cut, the bound is nearly the cost.
std::vector<int> search_order(const Problem& problem, const Form& form) {
  std::vector<int> order;
  AxisSet left = problem.long_axes();
  for (const AxisSet axes : {problem.compute.reduced, AxisSet::of(form.kernel.lane_axis),
                             form.leading_axes[0], form.leading_axes[1], left}) {
    for (int axis = 0; axis < problem.axes(); ++axis) {
      if ((axes & left).has(axis)) order.push_back(axis);
    }
    left = left - axes;
  }
  return order;
}

struct Found {
  double cost = 0;
  Candidate candidate;
};

/// The cheapest cuts of one form, whose lanes are cut only at multiples of `lane_grain`.
std::vector<Found> search_form(const Problem& problem, std::shared_ptr<const Form> form,
                               std::span<const Source> sources, const Objective& objective,
                               const SearchLimits& limits, int64_t lane_grain = 1) {
  const Machine& machine = objective.machine;
  Candidate candidate{form, Grid(problem.compute.extents)};
  const std::vector<int> order = search_order(problem, *form);
  const Relaxation relaxation(problem, *form, sources, order, objective);
  const auto cut = [&](std::span<const int64_t> chunks) {
    for (size_t k = 0; k < order.size(); ++k) candidate.grid.cut(order[k], chunks[k]);
  };
  CutProblem cuts{.limit = machine.tiles};
  for (const int axis : order) {
    const int64_t extent = problem.compute.extents[axis];
    const bool whole = problem.compute.reduced.has(axis) && !problem.may_share;
    std::vector<int64_t> chunks =
        whole ? std::vector{extent} : allowed_chunks(problem, *form, axis, machine);
    if (axis == form->kernel.lane_axis) {
      std::erase_if(chunks,
                    [&](int64_t chunk) { return chunk < extent && chunk % lane_grain != 0; });
    }
    cuts.variables.push_back({extent, std::move(chunks)});
  }
  cuts.bound = [&](std::span<const int64_t> chunks, int64_t left) {
    return relaxation.bound(chunks, left);
  };
  cuts.cost = [&](std::span<const int64_t> chunks) {
    cut(chunks);
    return weigh(problem, candidate, sources, objective).total();
  };
  std::vector<Found> found;
  for (const Cut& solution : search(cuts, limits)) {
    cut(solution.chunks);
    found.push_back({solution.cost, candidate});
  }
  return found;
}

/// A pool or other reduction that is quickest in small groups also offers its best in whole ones.
void add_whole_groups(const Problem& problem, const Found& best, std::span<const Source> sources,
                      const Objective& objective, std::vector<Candidate>& candidates) {
  const int lane = best.candidate.form->kernel.lane_axis;
  const int64_t group = full_group(problem.outputs[0], objective.machine);
  const auto is_whole = [&](const Candidate& candidate) {
    return candidate.form == best.candidate.form &&
           (candidate.grid.cells[lane] == 1 || candidate.grid.chunks[lane] % group == 0);
  };
  if (!problem.expr() || problem.compute.reduced.empty() ||
      std::ranges::any_of(candidates, is_whole))
    return;
  for (Found& found : search_form(problem, best.candidate.form, sources, objective,
                                  {.ceiling = best.cost * kWholeGroupSlack}, group)) {
    candidates.push_back(std::move(found.candidate));
  }
}

}  // namespace

std::vector<Candidate> search_candidates(const Problem& problem, std::vector<Form> forms,
                                         const std::vector<Lanes>& lanes,
                                         const Objective& objective) {
  std::vector<Source> sources;
  for (const Lanes& source : lanes) {
    sources.push_back({source.dim < 0 ? Source::Kind::Unplaced : Source::Kind::Spread});
  }

  std::ranges::stable_sort(
      forms, {}, [](const Form& form) { return std::ranges::count(form.kernel.staged, true); });

  std::vector<std::vector<Found>> found(forms.size());
  double ceiling = std::numeric_limits<double>::infinity();
  const Found* best = nullptr;
  // Two forms at a time, and each pair's best lowers the ceiling for the rest.
  for (size_t first = 0; first < forms.size(); first += 2) {
    const size_t end = std::min(forms.size(), first + 2);
    tbb::parallel_for(first, end, [&](size_t k) {
      found[k] = search_form(problem, std::make_shared<const Form>(std::move(forms[k])), sources,
                             objective, {kCandidatesPerForm, kSlack, ceiling});
    });
    for (size_t k = first; k < end; ++k) {
      if (!found[k].empty() && (!best || found[k][0].cost < best->cost)) best = found[k].data();
    }
    if (best) ceiling = best->cost * kSlack;
  }
  std::vector<Candidate> candidates;
  for (const std::vector<Found>& of_form : found) {
    for (const auto& [cost, candidate] : of_form) {
      if (cost <= ceiling) candidates.push_back(candidate);
    }
  }
  if (best) add_whole_groups(problem, *best, sources, objective, candidates);
  return candidates;
}

}  // namespace quiltsim
