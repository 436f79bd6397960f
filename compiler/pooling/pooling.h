#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>

#include "target/machine.h"

/// The baseline pooling planner. It charges fixed prices for changes of layout, where the general
/// planner costs the real moves. docs/pooling.md gives its rules.
namespace quiltsim::pooling {

enum class Kind : std::uint8_t { Max, Average, Sum };
/// Scale finds, for each window of a max pool, how its gradient is shared among the inputs.
enum class Pass : std::uint8_t { Forward, Backward, Scale };

/// One spatial dimension, as the pass sees it: a backward pass's input is the gradient.
struct Dimension {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;

  auto operator<=>(const Dimension&) const = default;
};

struct Problem {
  Kind kind = Kind::Max;
  Pass pass = Pass::Forward;
  DType type = DType::F32;
  int64_t batch = 1;
  int64_t channels = 1;
  std::vector<Dimension> dimensions;
  int64_t input_group = 1;  ///< Channels that lie together in the input.

  auto operator<=>(const Problem&) const = default;
};

/// Channels come in grains of 8 bytes.
int64_t grain_of(DType type);

/// For the batch and then each dimension, the factor of it that moves into the channels. `grouped`
/// lists, by the same numbers, those that the input's layout already groups.
Shape fold_factors(const Problem& problem, const std::vector<size_t>& grouped = {});
Problem folded(Problem problem, const Shape& factors);

struct Plan {
  int64_t group = 0;  ///< Channels in a group.
  /// A tile's share of the channel groups, the batch, and each dimension's outputs.
  Shape chunks;
  double cycles = 0;
};

class Planner {
 public:
  explicit Planner(const Machine& machine) : machine_(machine) {}

  /// The cheapest plan, or one with the grouping that later ops prefer if it costs little more.
  const Plan& plan(const Problem& problem);
  /// The cheapest plan with at least this grouping, if the rules allow one.
  std::optional<Plan> cheapest(const Problem& problem, int64_t least_group);

  double cost(const Problem& problem, int64_t group, std::span<const int64_t> chunks);
  /// For a vertex over `piece`, which is ordered as a plan's chunks.
  double vertex_cycles(const Problem& problem, int64_t group, std::span<const int64_t> piece);
  /// At most the cost of any plan that begins with `chunks` and cuts the rest into `left` pieces.
  double lower_bound(const Problem& problem, int64_t group, std::span<const int64_t> chunks,
                     int64_t left) const;

  /// The vertex estimates that were worked out, and not remembered or pruned.
  size_t estimates() const { return vertices_.size(); }

 private:
  int64_t vectors_in(const Problem& problem, int64_t group) const;

  const Machine& machine_;
  std::map<Problem, Plan> plans_;
  std::map<std::array<int64_t, 7>, double> vertices_;
};

/// Such as "16 channels a group; splits: 4 of groups, 1 of batch, 14 x 19 of outputs; 2140 cycles".
std::string to_string(const Problem& problem, const Plan& plan);

}  // namespace quiltsim::pooling
