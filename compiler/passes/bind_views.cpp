#include <algorithm>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/passes/passes.h"

namespace quiltsim {
namespace {

constexpr size_t kMostDigits = 8;

/// Splits `flat` into indices of the dimensions `first` to `end` of `shape`.
void unflatten(Index flat, const Shape& shape, size_t first, size_t end, const Shape& extents,
               Access& access) {
  for (; end > first + 1; --end) {
    // The terms that step within the last dimension separate from the rest unless they carry.
    const int64_t size = shape[end - 1];
    if (size == 1) continue;
    Index inner{.offset = flat.offset};
    Index outer;
    for (const auto& [variable, coefficient] : flat.terms) {
      if (coefficient % size == 0) {
        outer.terms.push_back({variable, coefficient / size});
      } else {
        inner.terms.push_back({variable, coefficient});
      }
    }
    const Interval range = range_of(inner, access.ranges(box_of(extents)));
    outer.offset = floor_div(range.low, size);
    if (floor_div(range.high, size) != outer.offset) break;
    access.dims[end - 1] = inner + -outer.offset * size;
    flat = outer;
  }
  if (std::count_if(&shape[first], shape.data() + end, [](int64_t size) { return size > 1; }) ==
      1) {
    access.dims[first] = flat;
    return;
  }
  for (int64_t divisor = 1; end > first; divisor *= shape[--end]) {
    access.dims[end - 1] = Index::of(static_cast<int32_t>(kMaxRank + access.digits.size()));
    access.digits.push_back({flat, divisor, shape[end - 1]});
  }
}

/// Turns an access to a tensor of shape `view` into one to the same elements in shape `source`.
Access through_reshape(Access access, const Shape& view, const Shape& source,
                       const Shape& extents) {
  const std::vector<Index> indices = std::exchange(access.dims, std::vector<Index>(source.size()));
  size_t next_view = 0;
  for (size_t first = 0; first < source.size();) {
    if (source[first] == 1) {
      ++first;
      continue;
    }
    // The shortest runs of dimensions on both sides that hold equally many elements.
    size_t end = first + 1;
    int64_t source_size = source[first];
    Index flat;
    for (int64_t view_size = 1; view_size != source_size;) {
      if (view_size > source_size) {
        source_size *= source[end++];
      } else if (const int64_t size = view[next_view++]; size > 1) {
        flat = flat * size + indices[next_view - 1];
        view_size *= size;
      }
    }
    unflatten(flat, source, first, end, extents, access);
    first = end;
  }
  return access;
}

class Binder {
 public:
  explicit Binder(Graph& graph)
      : graph_(graph), views_(graph.tensors.size()), copies_(graph.tensors.size()) {}

  void add(Op& op) {
    if (op.is_view()) {
      const TensorId input = op.inputs[0];
      View view{input, &op, 1};
      if (const View& before = views_[input]; before.op) {
        const bool both_reshape = op.as<op::Reshape>() && before.op->as<op::Reshape>();
        view = both_reshape ? View{before.source, &op, before.depth}
                            : View{input, &op, before.depth + 1};
      }
      views_[op.outputs[0]] = view;
      return;
    }
    if (auto* compute = op.as<op::Compute>()) {
      for (size_t k = 0; k < op.inputs.size(); ++k) {
        bind(op.inputs[k], compute->reads[k], compute->extents, op.stamp());
      }
    } else if (op.has_effect()) {
      TensorId& value = op.inputs.back();
      const View& view = views_[value];
      // The host takes elements in row-major order, which a reshape keeps.
      const bool free = view.depth == 1 && view.op->as<op::Reshape>() &&
                        (op.as<op::Output>() || graph_.shape(view.source) == graph_.shape(value));
      if (view.op) value = free ? view.source : copy_of(value, op.stamp());
    }
    graph_.ops.push_back(std::move(op));
  }

 private:
  struct View {
    TensorId source;
    const Op* op = nullptr;
    int depth = 0;
  };

  void bind(TensorId& tensor, Access& access, const Shape& extents, const Stamp& user) {
    simplify(access, extents);
    while (views_.contains(tensor) && views_[tensor].op) {
      const View& view = views_[tensor];
      std::optional<Access> bound = through_view(graph_, *view.op, view.source, access, extents);
      if (!bound) {
        tensor = copy_of(tensor, user);
        return;
      }
      tensor = view.source;
      access = std::move(*bound);
    }
  }

  TensorId copy_of(TensorId view, const Stamp& user) {
    if (!copies_[view].valid()) {
      const TensorId copy = graph_.tensors.add(graph_.tensors[view]);
      Op op = copy_op(graph_, {view}, {copy}, {views_[view].op->origin, user.site});
      add(op);
      copies_[view] = copy;
    }
    return copies_[view];
  }

  Graph& graph_;
  Table<TensorId, View> views_;
  Table<TensorId, TensorId> copies_;
};

/// A layout needs a dimension, so scalars become vectors of one element.
void raise_scalars(Graph& graph) {
  for (Op& op : graph.ops) {
    auto* compute = op.as<op::Compute>();
    if (!compute) continue;
    if (compute->extents.empty()) compute->extents = {1};
    for (Access& read : compute->reads) {
      if (read.dims.empty()) read.dims.emplace_back();
    }
  }
  for (TensorInfo& tensor : graph.tensors) {
    if (tensor.shape.empty()) tensor.shape = {1};
  }
}

}  // namespace

std::optional<Access> through_view(const Graph& graph, const Op& view, TensorId source,
                                   const Access& access, const Shape& extents) {
  Access bound = view.as<op::Reshape>() ? through_reshape(access, graph.shape(view.outputs[0]),
                                                          graph.shape(source), extents)
                                        : compose(access, view_access(graph, view));
  simplify(bound, extents);
  // Padding would wrap a digit around, and so make a tile fetch the whole dimension.
  const bool more_digits = bound.digits.size() > access.digits.size();
  if (more_digits &&
      (!access.guards.empty() || (bound.digits.size() > kMostDigits && !access.digits.empty()))) {
    return {};
  }
  return bound;
}

void bind_views(Graph& graph) {
  std::vector<Op> ops = std::exchange(graph.ops, {});
  for (Op& op : ops) {
    auto* output = op.as<op::Output>();
    if (output && !output->shape) output->shape = graph.shape(op.inputs[0]);
    auto* input = op.as<op::Input>();
    if (input && !input->shape) input->shape = graph.shape(op.outputs[0]);
  }
  Binder binder(graph);
  for (Op& op : ops) binder.add(op);
  raise_scalars(graph);
}

}  // namespace quiltsim
