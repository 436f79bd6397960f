#include "vertices/families/expression_loops.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "vertices/lanes.h"

namespace quiltsim {
namespace {

constexpr int64_t kGuardSetup = 2;       // Clips a row to the part that exists.
constexpr int64_t kHorizontalSteps = 2;  // Folds the lanes of an accumulator into one value.

bool is_integer(DType type) { return !is_float(type) && type != DType::Bool; }

int64_t slots_of(Unit unit, DType type, const Machine::Tile::Slots& slots) {
  const bool half = is_half(type);
  switch (unit) {
    case Unit::Divide:
      return half ? slots.divide_fp16 : slots.divide;
    case Unit::Exp:
      return half ? slots.exp_fp16 : slots.exp;
    case Unit::Root:
      return half ? slots.root_fp16 : slots.root;
    case Unit::Tanh:
      return half ? slots.tanh_fp16 : slots.tanh;
    case Unit::Sigmoid:
      return half ? slots.sigmoid_fp16 : slots.tanh;
    case Unit::Log:
      return slots.root;
    case Unit::None:
      break;
  }
  return 0;
}

/// Counts the instructions of one trip.
class Counter {
 public:
  Counter(const Expr& expr, const Machine& machine)
      : expr_(expr), machine_(machine), tile_(machine.tile) {
    // Booleans are masks as wide as the data, and there is no arithmetic on single bytes.
    for (const ExprNode& node : expr.nodes) {
      if (node.type == DType::Bool || node.fn == Fn::Constant) continue;
      narrowest_ = std::min(narrowest_, std::max<Bytes>(2, size_of(node.type)));
    }
    lanes = std::max<int64_t>(1, tile_.vector_bytes / narrowest_);
    integers_singly_ =
        !tile_.integer_vectors &&
        std::ranges::any_of(expr.nodes, std::bind_front(&Counter::on_integers, this));
  }

  /// The loads or stores for one operand.
  int64_t moves(DType type) const {
    const bool singly = type == DType::F64 || (integers_singly_ && is_integer(type));
    return singly ? lanes * ceil_div(size_of(type), kWordBytes) : vectors(type);
  }

  void add_arithmetic(LoopBody& body, const ExprNode& node) const {
    const FnInfo& fn = info(node.fn);
    // Without bf16 arithmetic, each load widens, and each result is rounded.
    const bool widens = !machine_.has_bf16() && node.fn != Fn::Cast && node.fn != Fn::Constant;
    if (widens && node.type == DType::BF16) body.vector += vectors(DType::F32);
    if (fn.arity == 0) return;
    const int64_t plain = plain_instructions(node);
    DType type = working_type(node);
    if (widens && type == DType::BF16) type = DType::F32;
    const int64_t slots = slots_for(node, type);
    if (type == DType::F64) {
      body.scalar += lanes * tile_.slots.fp64 * (plain + fn.special * slots);
    } else if (integers_singly_ && on_integers(node)) {
      body.scalar += lanes * ceil_div(size_of(type), kWordBytes) * (plain + fn.special * slots);
    } else {
      const int64_t words = fn.special * ceil_div(lanes * width(type), kWordBytes);
      const int64_t slow = ceil_div(words, tile_.slots.words);
      body.add({.vector = plain * vectors(type), .slow = slow, .slow_slots = slow * slots}, 1);
    }
  }

  int64_t lanes = 1;

 private:
  Bytes width(DType type) const { return std::max(narrowest_, size_of(type)); }
  int64_t vectors(DType type) const { return ceil_div(lanes * width(type), tile_.vector_bytes); }
  DType argument_type(const ExprNode& node) const {
    return expr_.nodes[node.args[info(node.fn).arity - 1]].type;
  }

  int64_t plain_instructions(const ExprNode& node) const {
    if (node.fn == Fn::Cast && !on_integers(node)) {
      const auto decodes = [&](const ExprNode& user) {
        return (user.fn == Fn::Sub || user.fn == Fn::Mul) && &expr_.nodes[user.args[0]] == &node &&
               user.type == node.type;
      };
      const DType from = argument_type(node);
      const bool folds = is_narrow(from) && std::ranges::any_of(expr_.nodes, decodes);
      return cast_instructions(from, node.type, machine_) - (folds ? kFoldedIntoDecoding : 0);
    }
    const FnInfo& fn = info(node.fn);
    return fn.in_library ? tile_.library[static_cast<int>(node.fn)] : fn.plain;
  }

  /// Random numbers come from a generator beside the vector unit, whatever seeds it. Bytes become
  /// floats, and the reverse, by shuffles and float arithmetic.
  bool on_integers(const ExprNode& node) const {
    const auto counts = [&](DType type) {
      return is_integer(type) && !(node.fn == Fn::Cast && is_narrow(type));
    };
    return info(node.fn).arity > 0 && node.fn != Fn::Random && node.fn != Fn::Detach &&
           (counts(node.type) || counts(argument_type(node)));
  }

  /// The accumulate instructions widen as they go, so they run at their input's rate.
  DType working_type(const ExprNode& node) const {
    const DType from = argument_type(node);
    return node.fn == Fn::ReduceSum || node.fn == Fn::Mul || width(from) > width(node.type)
               ? from
               : node.type;
  }

  int64_t slots_for(const ExprNode& node, DType type) const {
    const Unit unit = info(node.fn).unit;
    if (unit != Unit::Divide || !is_integer(type)) return slots_of(unit, type, tile_.slots);
    return node.fn == Fn::Div ? tile_.slots.integer_divide : tile_.slots.integer_remainder;
  }

  const Expr& expr_;
  const Machine& machine_;
  const Machine::Tile& tile_;
  Bytes narrowest_ = 4;
  bool integers_singly_ = false;
};

}  // namespace

ExpressionLoops compile_loops(const Call& call) {
  const Expr& expr = call.kernel.expr;
  const AxisSet reduced = call.kernel.reduced;
  const int lane_axis = call.kernel.lane_axis;
  const Counter counter(expr, call.machine);
  std::vector<AxisSet> read_axes;
  std::vector<bool> varying_reads;
  for (const Call::Read& read : call.reads) {
    read_axes.push_back(read.access->axes());
    varying_reads.push_back(reduced.empty() || !(read_axes.back() & reduced).empty());
  }
  const std::vector<bool> varying = varying_nodes(expr, varying_reads);
  const std::vector<int> depths = sweep_depths(expr);
  const auto count = static_cast<int>(expr.nodes.size());
  const auto loads = [&](const ExprNode& node) {
    const Access& access = *call.reads[node.args[0]].access;
    const bool repeats = access.guards.empty() && is_broadcast(access, lane_axis);
    return read_axes[node.args[0]].has(lane_axis) && !repeats ? counter.moves(node.type) : 1;
  };
  // A load leaves the inner loop if it does not change there, or only from block to block.
  const auto trips_served = [&](const ExprNode& node) -> int64_t {
    if (node.fn != Fn::Load) return 1;
    const AxisSet moving = read_axes[node.args[0]] & call.kernel.row_axes;
    if (moving.empty()) return kMaxElements;
    const Access& access = *call.reads[node.args[0]].access;
    const int axis = std::countr_zero(moving.bits);
    if (call.kernel.row_axes != AxisSet::of(axis) || !access.guards.empty() ||
        !is_broadcast(access, axis)) {
      return 1;
    }
    return ceil_div(block_along(access, axis), axis == lane_axis ? counter.lanes : 1);
  };

  ExpressionLoops loops{.lanes = counter.lanes};
  for (int depth = 0; depth <= std::ranges::max(depths); ++depth) {
    ExpressionLoops::Sweep sweep{.row_setup = kRowSetup};
    std::vector<bool> needed(count);
    for (const auto& [node, per_row] : expr.results) {
      if ((per_row && !reduced.empty()) || depths[node] != depth) continue;
      needed[node] = varying[node];
      sweep.body.stores += counter.moves(expr.nodes[node].type);
    }
    for (int k = count - 1; k >= 0; --k) {
      const ExprNode& node = expr.nodes[k];
      if (!needed[k] && !(is_reduction(node.fn) && depths[k] == depth + 1)) continue;
      for (int n = 0; n < info(node.fn).arity; ++n) needed[node.args[n]] = varying[node.args[n]];
      const bool widens = node.fn == Fn::Cast && is_narrow(expr.nodes[node.args[0]].type);
      const int64_t trips = trips_served(widens ? expr.nodes[node.args[0]] : node);
      LoopBody own = {.loads = node.fn == Fn::Load ? loads(node) : 0};
      counter.add_arithmetic(own, node);
      if (trips == kMaxElements) {
        sweep.row_setup += own.loads + own.vector + own.scalar;
      } else if (trips > 1) {
        sweep.per_block.add(own, 1);
        sweep.block_trips = std::min(sweep.block_trips, trips);
      } else {
        sweep.body.add(own, 1);
      }
      if (node.fn != Fn::Load) continue;
      if (!call.reads[node.args[0]].access->guards.empty()) sweep.row_setup += kGuardSetup;
    }
    if (sweep.body.stores + sweep.body.vector + sweep.body.scalar == 0) continue;
    // Each value beyond the registers goes to memory and back.
    const int64_t spills = live_values(expr, needed) - call.machine.tile.vector_registers;
    sweep.body.add({.loads = 1, .stores = 1}, std::max<int64_t>(0, spills));
    loops.sweeps.push_back(sweep);
  }

  if (reduced.empty()) return loops;
  for (int k = 0; k < count; ++k) {
    const ExprNode& node = expr.nodes[k];
    if (is_reduction(node.fn)) {
      loops.per_result.vector += reduced.has(lane_axis) ? kHorizontalSteps : 0;
    } else if (!varying[k]) {
      counter.add_arithmetic(loops.per_result, node);
      if (node.fn == Fn::Load) loops.per_result.loads += loads(node);
    }
  }
  for (const auto& [node, per_row] : expr.results) {
    if (per_row) loops.per_result.stores += counter.moves(expr.nodes[node].type);
  }
  return loops;
}

}  // namespace quiltsim
