#include <algorithm>
#include <limits>
#include <set>

#include "compiler/graph/editing.h"
#include "compiler/passes/passes.h"

namespace quiltsim {
namespace {

/// An op with several sweeps repeats what is fused into it. Up to this many points on a tile, that
/// is still quicker than another step.
constexpr int64_t kFewPointsPerTile = 1024;
constexpr size_t kMostDigits = 8;

int64_t points(const Op& op) {
  return volume(op.as<op::Compute>()->extents, AxisSet::first(kMaxRank));
}

bool shares_reduction(const Op& op) {
  return op.as<op::Compute>() && can_share_reduction(*op.as<op::Compute>());
}

/// Walks from the last op to the first, so that a diamond has collapsed into one user by the time
/// that its top is reached.
class Fuser {
 public:
  Fuser(Graph& graph, FusionLimits limits)
      : graph_(graph),
        limits_(limits),
        makers_(producers(graph)),
        users_(graph.tensors.size()),
        assigned_at_(graph.tensors.size(), std::numeric_limits<int32_t>::max()),
        epilogue_(graph.ops.size()),
        gone_(graph.ops.size()) {
    int32_t sums = 0;
    for (int32_t position = 0; position < std::ssize(graph.ops); ++position) {
      const Op& op = graph.ops[position];
      for (const TensorId input : op.inputs) {
        users_[input].insert(position);
        const int32_t maker = makers_[input];
        // Narrow codes are better decoded by their reader than kept wide.
        if (sums_before_[maker] + 1 >= sums && !is_narrow(graph.type(input)) &&
            (epilogue_[maker] || shares_reduction(graph.ops[maker]))) {
          epilogue_[position] =
              is_elementwise(op) && points(op) <= element_count(graph.shape(input));
        }
      }
      if (op.as<op::Assign>()) assigned_at_[op.inputs[0]] = position;
      sums_before_.push_back(sums);
      sums += shares_reduction(op) ? 1 : 0;
    }
  }

  void run() {
    for (auto position = static_cast<int32_t>(graph_.ops.size()) - 1; position >= 0; --position) {
      const Op& op = graph_.ops[position];
      if (!is_elementwise(op) || op.outputs.size() != 1) continue;
      const std::set<int32_t>& users = users_[op.outputs[0]];
      if (users.size() == 1) consider(position, *users.begin());
    }
    size_t position = 0;
    std::erase_if(graph_.ops, [&](const Op&) -> bool { return gone_[position++]; });
  }

 private:
  static bool is_elementwise(const Op& op) {
    return expr_of(op) && op.as<op::Compute>()->reduced.empty();
  }

  bool rounds_sums(const Op& op) const {
    const auto* maker =
        op.inputs.size() == 1 ? graph_.ops[makers_[op.inputs[0]]].as<op::Compute>() : nullptr;
    return maker && std::holds_alternative<op::Product>(maker->body) &&
           graph_.type(op.inputs[0]) != graph_.type(op.outputs[0]);
  }

  bool pays(int32_t from, const Op& user) const {
    const Op& op = graph_.ops[from];
    const bool into_update = op.site.pass == Pass::Backward && user.site.pass == Pass::Update;
    if (!expr_of(user) || (op.site.pass != user.site.pass && !into_update) ||
        !limits_.allows(op.site, user.site) || (!limits_.across_nodes && rounds_sums(op)) ||
        points(user) > points(op) ||
        expr_of(op)->nodes.size() + expr_of(user)->nodes.size() > kMostFusedNodes ||
        op.inputs.size() + user.inputs.size() - 1 > kMostFusedReads) {
      return false;
    }
    // Partial sums should be combined across all tiles, not on those that own whole rows.
    if (epilogue_[from] && !is_elementwise(user)) return false;
    const bool one_sweep = is_elementwise(user) || shares_reduction(user);
    if (!one_sweep && points(user) > kFewPointsPerTile * limits_.tiles) return false;

    const Access* only = nullptr;
    for (size_t k = 0; k < user.inputs.size(); ++k) {
      if (user.inputs[k] != op.outputs[0]) continue;
      const Access& read = user.as<op::Compute>()->reads[k];
      if (!read.guards.empty() || (only && *only != read)) return false;
      only = &read;
    }
    return std::ranges::all_of(op.as<op::Compute>()->reads, [&](const Access& read) {
      return read.digits.size() + only->digits.size() <= kMostDigits;
    });
  }

  void consider(int32_t from, int32_t to) {
    const Op& op = graph_.ops[from];
    const Op& user = graph_.ops[to];
    if (!pays(from, user)) return;
    const bool can_sink =
        std::ranges::all_of(op.inputs, [&](TensorId input) { return assigned_at_[input] > to; });
    // Partial sums are large, so the op that takes them stays beside the one that makes them.
    const bool must_rise = epilogue_[from] && sums_before_[to] != sums_before_[from];
    const bool can_rise =
        user.site.pass != Pass::Update &&
        std::ranges::all_of(user.inputs, [&](TensorId input) { return makers_[input] <= from; });
    if (!(must_rise ? can_rise : can_sink)) return;
    Op fused = fuse(from, to);
    if (limits_.allows(*expr_of(fused), *expr_of(op), *expr_of(user)))
      replace(from, to, std::move(fused), must_rise ? from : to);
  }

  Op fuse(int32_t from, int32_t to) const {
    const Op& op = graph_.ops[from];
    const Op& user = graph_.ops[to];
    const auto& inner = *op.as<op::Compute>();
    const auto& outer = *user.as<op::Compute>();
    const bool named_by_sum = epilogue_[from] && op.site.pass == user.site.pass;
    Op fused{op::Compute{outer.extents, outer.reduced},
             {},
             user.outputs,
             (named_by_sum ? op : user).stamp()};
    note_fusion(fused.origin, (named_by_sum ? user : op).origin);
    Expr& expr = *expr_of(fused);

    std::vector<int32_t> loads;
    for (size_t k = 0; k < user.inputs.size(); ++k) {
      if (user.inputs[k] != op.outputs[0]) {
        loads.push_back(add_read(graph_, fused, user.inputs[k], outer.reads[k]));
        continue;
      }
      std::vector<int32_t> inner_loads;
      for (size_t n = 0; n < op.inputs.size(); ++n) {
        Access access = compose(outer.reads[k], inner.reads[n]);
        simplify(access, outer.extents);
        inner_loads.push_back(add_read(graph_, fused, op.inputs[n], access));
      }
      loads.push_back(splice(expr, *expr_of(op), inner_loads)[expr_of(op)->results[0].node]);
    }
    const std::vector<int32_t> places = splice(expr, *expr_of(user), loads);
    for (const auto& [node, per_row] : expr_of(user)->results) {
      expr.results.push_back({places[node], per_row});
    }
    return fused;
  }

  void replace(int32_t from, int32_t to, Op fused, int32_t place) {
    for (const TensorId input : fused.inputs) {
      users_[input].erase(from);
      users_[input].erase(to);
      users_[input].insert(place);
    }
    for (const TensorId output : fused.outputs) makers_[output] = place;
    gone_[from + to - place] = true;
    graph_.ops[place] = std::move(fused);
  }

  Graph& graph_;
  FusionLimits limits_;
  Table<TensorId, int32_t> makers_;
  Table<TensorId, std::set<int32_t>> users_;
  Table<TensorId, int32_t> assigned_at_;
  std::vector<int32_t> sums_before_;  ///< How many earlier ops can leave partial results.
  std::vector<bool> epilogue_;        ///< An element-wise op downstream of the latest of those.
  std::vector<bool> gone_;
};

}  // namespace

void fuse_elementwise(Graph& graph, FusionLimits limits) {
  // Stored tensors exist from the start, and ops may rise above the place that declares them.
  std::ranges::stable_partition(graph.ops, [](const Op& op) { return op.as<op::Stored>(); });
  Fuser(graph, limits).run();
}

}  // namespace quiltsim
