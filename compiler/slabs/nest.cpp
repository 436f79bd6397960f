#include "compiler/slabs/nest.h"

#include <algorithm>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/graph/loops.h"
#include "compiler/slabs/shared_axes.h"

namespace quiltsim {
namespace {

op::Compute copy_through(Access read, DType type, Shape extents) {
  simplify(read, extents);
  Expr expr;
  expr.results.push_back({Val::load(expr, 0, type).node()});
  return {std::move(extents), {}, {std::move(read)}, std::move(expr)};
}

}  // namespace

Nest::Nest(Graph& graph, Homes homes, const Stamp& stamp)
    : graph_(graph), homes_(std::move(homes)), builder_(graph), levels_(1) {
  builder_.follow(stamp);
}

LoopId Nest::open(int64_t extent, int64_t size, std::optional<Index> trips) {
  levels_.back().ops = std::exchange(graph_.ops, {});
  const LoopId loop =
      graph_.loops.add({levels_.back().loop, ceil_div(extent, size), std::move(trips)});
  const int64_t slabs = graph_.loops[loop].count;
  levels_.push_back({loop, size, static_cast<double>(slabs), slabs, Index::of(loop.value)});
  return builder_.site.loop = loop;
}

LoopId Nest::open_back(int64_t extent, int64_t size, const Index& last, int64_t count) {
  const LoopId loop = open(extent, size, last + 1);
  graph_.loops[loop].count = count;
  Shape ends;
  for (const Loop& each : graph_.loops) ends.push_back(each.count - 1);
  Level& level = levels_.back();
  Loops beyond = graph_.loops;
  beyond[loop].trips = last + (1 - level.slots);
  const auto trips = static_cast<double>(total_trips(graph_.loops, loop));
  level.slabs *= trips / (trips - static_cast<double>(total_trips(beyond, loop)));
  level.slots = std::max(level.slots, last.at(ends) + 1);
  level.slab = last + level.slab * -1;
  return loop;
}

void Nest::close() {
  levels_.pop_back();
  std::vector<Op> body = std::exchange(graph_.ops, std::move(levels_.back().ops));
  std::ranges::move(body, std::back_inserter(graph_.ops));
  builder_.site.loop = levels_.back().loop;
  if (levels_.size() == 1) std::ranges::move(std::exchange(after_, {}), back_inserter(graph_.ops));
}

Builder& Nest::builder(const Stamp& stamp) {
  builder_.follow(stamp);
  builder_.site.loop = levels_.back().loop;
  return builder_;
}

size_t Nest::depth_of(LoopId loop) const {
  return std::ranges::find(levels_, loop, &Level::loop) - levels_.begin();
}

std::vector<LoopId> Nest::loops_in(const std::vector<Index>& indices) const {
  std::vector<LoopId> loops;
  for (const Level& level : levels_) {
    const auto uses = [&](const Index& index) { return index.coefficient(level.loop.value) != 0; };
    if (std::ranges::any_of(indices, uses)) loops.push_back(level.loop);
  }
  return loops;
}

TensorId Nest::add_at(size_t depth, OpBody body, std::vector<TensorId> inputs, TensorInfo result) {
  const TensorId output = graph_.tensors.add(std::move(result));
  std::vector<Op>& ops = depth + 1 == levels_.size() ? graph_.ops : levels_[depth].ops;
  ops.push_back({std::move(body), std::move(inputs), {output}, builder_.stamp()});
  ops.back().site.loop = levels_[depth].loop;
  return output;
}

Index Nest::by_counters(const Index& index) const {
  Index result{.offset = index.offset};
  for (const auto& [loop, coefficient] : index.terms)
    result = result + levels_[depth_of(LoopId(loop))].slab * coefficient;
  return result;
}

Index Nest::slot_of(const std::vector<LoopId>& loops) const {
  Index slot;
  for (const LoopId loop : loops)
    slot = slot * levels_[depth_of(loop)].slots + Index::of(loop.value);
  return by_counters(slot);
}

Shape Nest::stack_shape(const std::vector<LoopId>& loops, const Shape& slab) const {
  Shape shape;
  for (const LoopId loop : loops) shape.push_back(levels_[depth_of(loop)].slots);
  shape.insert(shape.end(), slab.begin(), slab.end());
  return shape;
}

TensorId Nest::fill_stack(TensorId whole, const std::vector<Index>& starts, const Shape& slab) {
  const TensorInfo info = graph_.tensors[whole];
  const std::vector<LoopId> loops = loops_in(starts);
  const Shape shape = stack_shape(loops, slab);
  Access read;
  for (size_t dim = 0; dim < slab.size(); ++dim) {
    Index index = Index::of(static_cast<int32_t>(loops.size() + dim)) + starts[dim].offset;
    for (int32_t k = 0; k < std::ssize(loops); ++k)
      index = index + Index::of(k) * starts[dim].coefficient(loops[k].value);
    read.dims.push_back(index);
    read.guards.push_back({index, info.shape[dim]});
  }
  // A stack's cell has a part of every slab, which is no box of the whole. So the slabs are parted
  // first, by an op that may give each to other tiles.
  const TensorInfo stack{info.type, shape, info.name};
  const TensorId parted = add_at(0, copy_through(read, info.type, shape), {whole}, stack);
  return add_at(0, op::Deferred{copy_through(Access::identity(shape.size()), info.type, shape)},
                {parted}, stack);
}

TensorId Nest::slab_of(TensorId whole, Access& read, const Shape& slab, const Cuts& cuts) {
  AxisSet cut;
  for (int axis = 0; axis < std::ssize(cuts); ++axis) {
    if (cuts[axis].valid()) cut.add(axis);
  }
  const RemoteId remote = homes_(whole);
  if (!remote.valid() && (read.axes() & cut).empty()) return whole;

  TensorInfo info = graph_.tensors[whole];
  const SlabBox box = slab_box(read, info.shape, slab, cut);
  std::vector<Index> starts;
  for (size_t dim = 0; dim < box.shape.size(); ++dim) {
    Index start{.offset = box.firsts[dim]};
    for (const auto& [variable, coefficient] : read.dims[dim].terms) {
      const Digit* digit = variable < kMaxRank ? nullptr : &read.digits[variable - kMaxRank];
      const std::optional<int> axis = digit ? blocked_axis(*digit, slab) : variable;
      if (!axis || !cut.has(*axis)) continue;
      const int64_t step = slab[*axis] / (digit ? digit->divisor : 1);
      start = start + Index::of(cuts[*axis].value) * (coefficient * step);
    }
    starts.push_back(start);
    read.dims[dim].offset -= box.firsts[dim];
  }
  for (Digit& digit : read.digits) {
    if (const std::optional<int> axis = blocked_axis(digit, slab); axis && cut.has(*axis))
      digit.modulus = slab[*axis] / digit.divisor;
  }
  std::erase_if(read.guards,
                [&](const Guard& guard) { return !(read.axes_of(guard.index) & cut).empty(); });

  TensorId& taken =
      taken_[fmt::format("{} {} {}", whole.value, to_string(Access{starts}), to_string(box.shape))];
  if (taken.valid()) return taken;
  const std::vector<LoopId> loops = loops_in(starts);
  const size_t depth = loops.empty() ? 0 : depth_of(loops.back());
  info.shape = box.shape;
  if (remote.valid()) {
    for (Index& start : starts) start = by_counters(start);
    return taken = add_at(depth, op::Load{.from = remote, .window = {{starts}}}, {}, info);
  }
  const TensorId stack = fill_stack(whole, starts, box.shape);
  return taken = add_at(depth, op::TakeSlab{slot_of(loops)}, {stack}, info);
}

std::vector<TensorId> Nest::add(const Op& op, Cuts cuts) {
  builder(op);
  const op::Compute& whole = *op.as<op::Compute>();
  op::Compute compute = whole;
  double slabs = 1;
  for (size_t axis = 0; axis < cuts.size(); ++axis) {
    if (!cuts[axis].valid()) continue;
    compute.extents[axis] = levels_[depth_of(cuts[axis])].size;
    slabs *= levels_[depth_of(cuts[axis])].slabs;
  }
  std::vector<TensorId> inputs;
  for (size_t k = 0; k < op.inputs.size(); ++k) {
    const auto inner = slabs_.find(op.inputs[k]);
    inputs.push_back(inner != slabs_.end()
                         ? inner->second.tensor
                         : slab_of(op.inputs[k], compute.reads[k], compute.extents, cuts));
    simplify(compute.reads[k], compute.extents);
  }
  std::vector<TensorInfo> results;
  std::vector<Cuts> result_cuts;
  for (const TensorId output : op.outputs) {
    TensorInfo& info = results.emplace_back(graph_.tensors[output]);
    Cuts& own = result_cuts.emplace_back(cuts);
    for (size_t dim = 0; dim < cuts.size(); ++dim) {
      if (info.shape[dim] == 1) own[dim] = {};
      if (own[dim].valid()) info.shape[dim] = compute.extents[dim];
    }
  }
  if (std::holds_alternative<op::Product>(whole.body) && useful_points(compute) > 0)
    builder_.origin.useful_share *= useful_points(whole) / (slabs * useful_points(compute));
  const std::vector<TensorId> outputs = builder_.add(std::move(compute), inputs, results);
  for (size_t k = 0; k < outputs.size(); ++k) slabs_[op.outputs[k]] = {outputs[k], result_cuts[k]};
  return outputs;
}

TensorId Nest::carry(LoopId loop, const TensorInfo& info, Scalar first) {
  Expr expr;
  expr.results.push_back({expr.add({.type = info.type, .constant = first})});
  return add_at(depth_of(loop) - 1, op::Deferred{{.extents = info.shape, .body = expr}}, {}, info);
}

void Nest::collect(TensorId whole) {
  const auto& [slab, cuts] = slabs_.at(whole);
  const TensorInfo info = graph_.tensors[slab];
  std::vector<Index> starts(cuts.size());
  for (size_t dim = 0; dim < cuts.size(); ++dim) {
    if (cuts[dim].valid()) starts[dim] = Index::of(cuts[dim].value) * info.shape[dim];
  }
  if (const RemoteId remote = homes_(whole); remote.valid()) {
    for (Index& start : starts) start = by_counters(start);
    builder_.add(op::Store{remote, {{starts}}}, {slab}, {});
    return;
  }
  const std::vector<LoopId> loops = loops_in(starts);
  Access read = Access::identity(cuts.size());
  TensorId source = slab;
  if (!loops.empty()) {
    source = builder_.add(op::PutSlab{slot_of(loops)}, {slab},
                          {{info.type, stack_shape(loops, info.shape), info.name}})[0];
  }
  const auto digit = [&](Digit added) {
    read.digits.push_back(std::move(added));
    return Index::of(static_cast<int32_t>(kMaxRank + read.digits.size() - 1));
  };
  std::vector<Index> slots;
  for (const LoopId loop : loops) {
    const auto dim = static_cast<int32_t>(std::ranges::find(cuts, loop) - cuts.begin());
    slots.push_back(digit({Index::of(dim), info.shape[dim], levels_[depth_of(loop)].slots}));
    read.dims[dim] = digit({Index::of(dim), 1, info.shape[dim]});
  }
  read.dims.insert(read.dims.begin(), slots.begin(), slots.end());
  Op copy{copy_through(read, info.type, graph_.shape(whole)), {source}, {whole}, builder_.stamp()};
  copy.site.loop = {};
  (levels_.size() == 1 ? graph_.ops : after_).push_back(std::move(copy));
}

}  // namespace quiltsim
