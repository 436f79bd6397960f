#include "compiler/pooling/pooling.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "compiler/plan/search.h"

namespace quiltsim::pooling {
namespace {

constexpr Bytes kGrainBytes = 8;
constexpr int64_t kMostGrains = 8;
constexpr double kRegroupShare = 0.25;
constexpr double kWorthPreferredGroup = 4.0 / 3;

// The vendor's kernel (graphcore/poplibs at 8dcde1ec): the supervisor's cycles, and workers' slots.
constexpr int64_t kSupervisor = 13;
constexpr int64_t kOnce = 35;
constexpr int64_t kPerRow = 15;
constexpr int64_t kPerKernelPosition = 23;

/// The slots of one channel vector over L outputs are `each` * L + `start`.
struct Loop {
  int64_t each, start;
};

bool is_max_gradient(const Problem& problem) {
  return problem.kind == Kind::Max && problem.pass != Pass::Forward;
}

Loop loop_of(const Problem& problem) {
  return is_max_gradient(problem)    ? Loop{5, 5}
         : problem.kind == Kind::Max ? Loop{3, 4}
                                     : Loop{3, 5};
}

int64_t kernel_positions(const Problem& problem) {
  int64_t positions = 1;
  for (const Dimension& dimension : problem.dimensions) positions *= dimension.kernel;
  return positions;
}

Shape extents_of(const Problem& problem, int64_t group) {
  Shape extents = {ceil_div(problem.channels, group), problem.batch};
  for (const Dimension& dimension : problem.dimensions) extents.push_back(dimension.output);
  return extents;
}

int64_t product(std::span<const int64_t> numbers) {
  return std::reduce(numbers.begin(), numbers.end(), int64_t{1}, std::multiplies());
}

/// Max backward also reads the forward output under its windows, and the forward input at its
/// results. The scale pass also reads the forward output at its results.
Bytes input_bytes(const Problem& problem, int64_t group, std::span<const int64_t> piece) {
  int64_t covered = piece[0] * piece[1];
  for (size_t k = 0; k < problem.dimensions.size(); ++k) {
    const auto& [input, output, kernel, stride, dilation] = problem.dimensions[k];
    covered *= std::min(input, (piece[k + 2] - 1) * stride + (kernel - 1) * dilation + 1);
  }
  if (is_max_gradient(problem)) {
    covered += product(piece) + (problem.pass == Pass::Backward ? covered : 0);
  }
  return covered * group * size_of(problem.type);
}

int64_t preferred_group(const Problem& problem) {
  return problem.type == DType::F16 ? 16 : problem.kind == Kind::Max ? 8 : 4;
}

}  // namespace

int64_t grain_of(DType type) { return kGrainBytes / size_of(type); }

Shape fold_factors(const Problem& problem, const std::vector<size_t>& grouped) {
  const int64_t grain = grain_of(problem.type);
  Shape factors(problem.dimensions.size() + 1, 1);
  if (problem.channels >= grain) return factors;
  std::vector<size_t> order(factors.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_partition(order,
                                [&](size_t k) { return std::ranges::count(grouped, k) > 0; });
  int64_t missing = grain / std::gcd(grain, problem.channels);
  for (const size_t k : order) {
    const auto& [input, output, kernel, stride, dilation] =
        k == 0 ? Dimension{problem.batch, problem.batch} : problem.dimensions[k - 1];
    if (kernel != 1 || stride != 1 || dilation != 1) continue;
    factors[k] = std::gcd(missing, output);
    missing /= factors[k];
  }
  return factors;
}

Problem folded(Problem problem, const Shape& factors) {
  problem.channels *= product(factors);
  problem.batch /= factors[0];
  for (size_t k = 0; k < problem.dimensions.size(); ++k) {
    Dimension& dimension = problem.dimensions[k];
    dimension.input = ceil_div(dimension.input, factors[k + 1]);
    dimension.output /= factors[k + 1];
  }
  return problem;
}

int64_t Planner::vectors_in(const Problem& problem, int64_t group) const {
  return ceil_div(group * size_of(problem.type), machine_.tile.vector_bytes);
}

double Planner::vertex_cycles(const Problem& problem, int64_t group,
                              std::span<const int64_t> piece) {
  const int64_t outputs = product(piece.subspan(1));
  const int64_t row = piece.back();
  const int64_t vectors = vectors_in(problem, group);
  const int64_t positions = kernel_positions(problem);
  const auto [each, start] = loop_of(problem);
  const auto [known, is_new] =
      vertices_.try_emplace({piece[0], outputs, row, vectors, positions, each, start});
  if (!is_new) return known->second;
  // Workers take equal runs of outputs, and pay again for each row that a run enters.
  const Machine::Tile& tile = machine_.tile;
  const int64_t share = ceil_div(outputs, tile.workers);
  double slowest = 0;
  for (int64_t first = 0; first < outputs; first += share) {
    const int64_t count = std::min(share, outputs - first);
    const int64_t rows = (first + count - 1) / row - first / row + 1;
    const int64_t per_position =
        rows * kPerKernelPosition + vectors * (each * count + start * rows);
    slowest =
        std::max(slowest, static_cast<double>(rows * kPerRow) +
                              static_cast<double>(positions) * static_cast<double>(per_position));
  }
  return known->second =
             static_cast<double>(tile.launch_cycles + kSupervisor) +
             static_cast<double>(tile.workers) * (kOnce + static_cast<double>(piece[0]) * slowest);
}

double Planner::cost(const Problem& problem, int64_t group, std::span<const int64_t> chunks) {
  const Shape extents = extents_of(problem, group);
  std::vector<Shape> pieces = {Shape(chunks.begin(), chunks.end())};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t rest = extents[axis] % chunks[axis];
    for (size_t k = 0, count = pieces.size(); rest > 0 && k < count; ++k) {
      pieces.emplace_back(Shape(pieces[k]))[axis] = rest;
    }
  }
  double slowest = 0;
  for (const Shape& piece : pieces)
    slowest = std::max(slowest, vertex_cycles(problem, group, piece));
  const auto bytes = static_cast<double>(input_bytes(problem, group, chunks));
  return slowest + bytes / static_cast<double>(machine_.exchange.bytes_per_cycle) +
         (group == problem.input_group ? 0 : kRegroupShare * bytes);
}

double Planner::lower_bound(const Problem& problem, int64_t group, std::span<const int64_t> chunks,
                            int64_t left) const {
  const Shape extents = extents_of(problem, group);
  const int64_t outputs =
      product(chunks) * ceil_div(product(std::span(extents).subspan(chunks.size())), left);
  const int64_t positions = kernel_positions(problem);
  return static_cast<double>(outputs) *
             static_cast<double>(positions * vectors_in(problem, group) * loop_of(problem).each) +
         static_cast<double>(machine_.tile.workers *
                             (kOnce + kPerRow + positions * kPerKernelPosition));
}

std::optional<Plan> Planner::cheapest(const Problem& problem, int64_t least_group) {
  const int64_t grain = grain_of(problem.type);
  const int64_t most =
      std::min(kMostGrains * grain, round_up(std::max(problem.input_group, least_group), grain));
  std::optional<Plan> best;
  for (int64_t group = round_up(least_group, grain); group <= most; group += grain) {
    CutProblem cuts{
        .limit = machine_.tiles,
        .cost = [&](std::span<const int64_t> chunks) { return cost(problem, group, chunks); },
        .bound = [&](std::span<const int64_t> chunks,
                     int64_t left) { return lower_bound(problem, group, chunks, left); }};
    for (const int64_t extent : extents_of(problem, group)) {
      cuts.variables.push_back({extent, useful_chunks(extent, 1, machine_.tiles)});
    }
    const auto found = search(cuts, best ? SearchLimits{.ceiling = best->cycles} : SearchLimits{});
    if (!found.empty()) best = {group, found[0].chunks, found[0].cost};
  }
  return best;
}

const Plan& Planner::plan(const Problem& problem) {
  const auto [known, is_new] = plans_.try_emplace(problem);
  Plan& plan = known->second;
  if (!is_new) return plan;
  plan = cheapest(problem, 1).value();
  const int64_t preferred = preferred_group(problem);
  if (plan.group >= preferred || problem.channels < preferred) return plan;
  const std::optional<Plan> second = cheapest(problem, preferred);
  if (second && second->cycles < kWorthPreferredGroup * plan.cycles) plan = *second;
  return plan;
}

std::string to_string(const Problem& problem, const Plan& plan) {
  Shape splits = extents_of(problem, plan.group);
  for (size_t k = 0; k < splits.size(); ++k) splits[k] = ceil_div(splits[k], plan.chunks[k]);
  return fmt::format(
      "{} channels a group; splits: {} of groups, {} of batch, {} of outputs; {:.0f} cycles",
      plan.group, splits[0], splits[1], fmt::join(splits.begin() + 2, splits.end(), " x "),
      plan.cycles);
}

}  // namespace quiltsim::pooling
