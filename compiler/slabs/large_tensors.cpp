#include "compiler/slabs/large_tensors.h"

#include <algorithm>
#include <set>

#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

bool is_filling(const Op& op) { return op.as<op::Deferred>() && op.inputs.size() == 1; }

/// Whether an op can do without its tensors whole in SRAM.
bool can_do_without(const Op& op, const Table<TensorId, bool>& remote_weights) {
  if (op.site.loop.valid()) return false;
  if (op.as<op::Stored>()) return remote_weights[op.outputs[0]];
  if (const auto* input = op.as<op::Input>()) return input->place == Place::Remote;
  if (const auto* output = op.as<op::Output>()) return output->place == Place::Remote;
  return op.as<op::Compute>() || op.as<op::Assign>();
}

/// The stack that an op fills, or takes a slot of, if any.
TensorId stack_of(const Op& op) {
  if (op.as<op::TakeSlab>()) return op.inputs[0];
  return op.as<op::PutSlab>() || is_filling(op) ? op.outputs[0] : TensorId();
}

/// Whether an op copies boxes of a tensor, padded with zeros, into the slots of a stack.
bool only_parts(const Graph& graph, const Op& op) {
  if (!expr_of(op) || expr_of(op)->nodes.size() != 1 || op.inputs.size() != 1) return false;
  const op::Compute& compute = *op.as<op::Compute>();
  const Access& read = compute.reads[0];
  const Shape& whole = graph.shape(op.inputs[0]);
  const auto dims = static_cast<int32_t>(std::ssize(compute.extents) - std::ssize(whole));
  if (dims < 1 || !read.digits.empty() || read.fill != Scalar{}) return false;
  size_t bounds = 0;
  for (int32_t dim = 0; dim < std::ssize(whole); ++dim) {
    const bool is_long = compute.extents[dims + dim] > 1;
    const Index rest = read.dims[dim] + Index::of(dims + dim) * (is_long ? -1 : 0);
    if (!(read.axes_of(rest) - AxisSet::first(dims)).empty()) return false;
    bounds += std::ranges::count(read.guards, Guard{read.dims[dim], whole[dim]});
  }
  return bounds == read.guards.size();
}

/// Where a slot starts in a stack whose first `dims` dimensions number the slabs.
RemoteWindow window_of(Index slot, const Shape& stack, size_t dims) {
  RemoteWindow window{std::vector<Index>(stack.size())};
  for (size_t dim = 0; dim < dims; ++dim) {
    const int64_t stride = volume(stack, AxisSet::first(dims) - AxisSet::first(dim + 1));
    // A dimension of one slot has the stride of the one before it, which has left nothing.
    Index& start = window.starts[dim] = {.offset = slot.offset / stride};
    for (const auto& [counter, coefficient] : slot.terms)
      start = start + Index::of(counter) * (coefficient / stride);
    slot = slot + start * -stride;
  }
  return window;
}

}  // namespace

LargeTensors::LargeTensors(Graph& graph, Bytes largest, const ScaleOptions& scale,
                           RemoteHomes* homes)
    : graph_(graph), homes_(homes), variable_of_(graph.tensors.size()) {
  for (TensorId tensor(0); graph.tensors.contains(tensor); ++tensor.value)
    large_.push_back(graph.bytes(tensor) > largest);
  const Table<TensorId, bool> weights = remote_weights(graph, scale);
  const Table<TensorId, int32_t> makers = producers(graph);
  for (const Op& op : graph.ops) {
    if (op.as<op::Assign>()) variable_of_[op.inputs[1]] = op.inputs[0];
    const bool free = can_do_without(op, weights);
    const TensorId stack = homes ? stack_of(op) : TensorId();
    for (const TensorId output : op.outputs)
      large_[output] = large_[output] && (free || output == stack);
    for (const TensorId input : op.inputs) {
      // Remote memory holds one value of a tensor, so a pipeline's stashes stay in SRAM.
      const Op& maker = graph.ops[makers[input]];
      const bool stashed = graph.execution.lead > 0 && is_forward(maker.site.section) &&
                           !is_forward(op.site.section) && !maker.as<op::Stored>();
      large_[input] =
          large_[input] && !stashed && (free || input == stack || (homes && is_filling(op)));
    }
  }
  // A variable and its values share their storage. A slab may overwrite only what it alone reads.
  for (const bool variables : {true, false}) {
    for (const Op& op : graph.ops) {
      if (!op.as<op::Assign>()) continue;
      const TensorId variable = op.inputs[0], value = op.inputs[1];
      const Op& maker = graph.ops[makers[value]];
      const op::Compute& compute = *maker.as<op::Compute>();
      bool both = large_[variable] && large_[value];
      for (size_t k = 0; k < maker.inputs.size(); ++k) {
        both = both && (maker.inputs[k] != variable ||
                        is_aligned(compute.reads[k], compute.extents, graph.shape(variable)));
      }
      large_[variables ? variable : value] = both;
    }
  }
  if (homes) find_stacks_sources(makers);
}

/// In remote memory a stack has no layout, so it is the tensor that would fill it. If that only
/// parts another remote tensor, its slabs are windows of the other.
void LargeTensors::find_stacks_sources(const Table<TensorId, int32_t>& makers) {
  const Table<TensorId, bool> variables = variables_of(graph_);
  std::set<TensorId> needless;
  for (const Op& op : graph_.ops) {
    if (!is_filling(op)) continue;
    const TensorId parted = op.inputs[0], stack = op.outputs[0];
    large_[parted] = large_[stack] = large_[parted] && large_[stack];
    filled_from_[stack] = parted;
    const Op& parting = graph_.ops[makers[parted]];
    if (!large_[stack] || !only_parts(graph_, parting) || !large_[parting.inputs[0]] ||
        variables[parting.inputs[0]])
      continue;
    filled_from_[stack] = parting.inputs[0];
    parts_[stack] = parting.as<op::Compute>()->reads[0].dims;
    needless.insert(parted);
  }
  std::erase_if(graph_.ops, [&](const Op& op) {
    return op.outputs.size() == 1 && needless.contains(op.outputs[0]);
  });
}

RemoteId LargeTensors::home_of(TensorId tensor) {
  if (!homes_ || !contains(tensor)) return {};
  if (const auto source = filled_from_.find(tensor); source != filled_from_.end())
    return home_of(source->second);
  return homes_->of(variable_of_[tensor].valid() ? variable_of_[tensor] : tensor);
}

bool LargeTensors::sets_variable(const Op& op) const {
  return std::ranges::any_of(op.outputs, [&](TensorId id) { return variable_of_[id].valid(); });
}

bool LargeTensors::has_hazard(std::span<const Op* const> ops,
                              std::span<const Op* const> later) const {
  for (const Op* writer : ops) {
    for (const TensorId output : writer->outputs) {
      const auto reads = [&](const Op* op) {
        return op != writer && !op->as<op::Assign>() &&
               std::ranges::count(op->inputs, variable_of_[output]) > 0;
      };
      if (variable_of_[output].valid() &&
          (std::ranges::any_of(ops, reads) || std::ranges::any_of(later, reads)))
        return true;
    }
  }
  return false;
}

void LargeTensors::move_slot(const Op& op, RemoteId home) {
  const auto* take = op.as<op::TakeSlab>();
  const TensorId slab = take ? op.outputs[0] : op.inputs[0];
  const TensorInfo stack = graph_.tensors[stack_of(op)];
  const size_t dims = stack.shape.size() - graph_.shape(slab).size();
  const RemoteWindow window =
      window_of(take ? take->slot : op.as<op::PutSlab>()->slot, stack.shape, dims);
  if (const auto parts = parts_.find(stack_of(op)); parts != parts_.end()) {
    RemoteWindow part;
    for (const Index& index : parts->second)
      part.starts.push_back(substitute(index, window.starts));
    graph_.ops.push_back({op::Load{.from = home, .window = part}, {}, {slab}, op.stamp()});
    return;
  }
  // A window has the rank of its tensor.
  TensorInfo slot = stack;
  std::fill_n(slot.shape.begin(), dims, 1);
  const TensorId moved = graph_.tensors.add(slot);
  Op copy = copy_op(graph_, {take ? slab : moved}, {take ? slab : moved}, op.stamp());
  std::vector<Index>& read = copy.as<op::Compute>()->reads[0].dims;
  if (take) {
    read.insert(read.begin(), dims, Index{});
    copy.inputs = {moved};
    graph_.ops.push_back({op::Load{.from = home, .window = window}, {}, {moved}, op.stamp()});
    graph_.ops.push_back(std::move(copy));
  } else {
    read.erase(read.begin(), read.begin() + static_cast<std::ptrdiff_t>(dims));
    copy.inputs = {slab};
    graph_.ops.push_back(std::move(copy));
    graph_.ops.push_back({op::Store{home, window}, {moved}, {}, op.stamp()});
  }
}

void LargeTensors::add_outside_loops(Op op) {
  if (const RemoteId home = home_of(stack_of(op)); home.valid()) {
    if (!is_filling(op)) move_slot(op, home);
    return;
  }
  std::vector<TensorId>& tensors = op.outputs.empty() ? op.inputs : op.outputs;
  const RemoteId home = tensors.empty() || op.as<op::Compute>() ? RemoteId() : home_of(tensors[0]);
  if (home.valid()) {
    if (op.as<op::Stored>() || op.as<op::Assign>()) return;
    (op.as<op::Input>() ? op.as<op::Input>()->remote : op.as<op::Output>()->remote) = home;
    tensors.clear();
  }
  graph_.ops.push_back(std::move(op));
}

}  // namespace quiltsim
