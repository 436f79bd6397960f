#include "compiler/graph/axis_trace.h"

#include <algorithm>
#include <set>

namespace quiltsim {
namespace {

/// Where a tensor holds the axis. A reshape may have merged it with others, hence the stride:
/// in [2, 3] reshaped to [6], the first axis is dimension 0 with stride 3.
struct Place {
  int dim = 0;
  int64_t stride = 1;

  auto operator<=>(const Place&) const = default;
};

int64_t elements_after(const Shape& shape, int dim) {
  return element_count(Shape(shape.begin() + dim + 1, shape.end()));
}

class Tracer {
 public:
  Tracer(const Graph& graph, int64_t extent)
      : graph_(graph), extent_(extent), places_(graph.tensors.size()) {}

  AxisTrace run(TensorId tensor, int axis) && {
    places_[tensor].insert({axis});
    for (const Op& op : graph_.ops) {
      for (size_t k = 0; k < op.inputs.size(); ++k) {
        for (const Place place : places_[op.inputs[k]]) follow(op, k, place);
      }
      if (trace_.mixed) break;
    }
    return std::move(trace_);
  }

 private:
  void follow(const Op& op, size_t k, Place place) {
    if (const auto* output = op.as<op::Output>()) {
      trace_.outputs.emplace(output->name, place.dim);
    } else if (const auto* compute = op.as<op::Compute>()) {
      through_compute(op, *compute, k, place);
    } else if (op.as<op::Reshape>()) {
      through_reshape(op, place);
    } else if (const auto* transpose = op.as<op::Transpose>()) {
      const std::vector<int>& order = transpose->order;
      place.dim = static_cast<int>(std::ranges::find(order, place.dim) - order.begin());
      places_[op.outputs[0]].insert(place);
    } else if (!op.outputs.empty()) {
      trace_.mixed = trace_.mixed || mixes(op, place.dim);
      places_[op.outputs[0]].insert(place);
    }
  }

  bool mixes(const Op& op, int dim) const {
    if (const auto* softmax = op.as<op::Softmax>()) return softmax->axes.has(dim);
    return op.as<op::Slice>() &&
           graph_.shape(op.inputs[0])[dim] != graph_.shape(op.outputs[0])[dim];
  }

  void through_reshape(const Op& op, Place place) {
    const Shape& to = graph_.shape(op.outputs[0]);
    const int64_t stride = place.stride * elements_after(graph_.shape(op.inputs[0]), place.dim);
    for (int dim = 0; dim < std::ssize(to); ++dim) {
      const int64_t inner = elements_after(to, dim);
      if (stride % inner == 0 && inner * to[dim] % (stride * extent_) == 0) {
        places_[op.outputs[0]].insert({dim, stride / inner});
        return;
      }
    }
    trace_.mixed = true;
  }

  /// A sum or a lookup along the axis only ends it: losses and batch norms reduce a batch too.
  void through_compute(const Op& op, const op::Compute& compute, size_t k, Place place) {
    const Index& index = compute.reads[k].dims[place.dim];
    const int32_t axis = index.terms.empty() ? kMaxRank : index.terms[0].variable;
    if (axis >= kMaxRank || index != Index::of(axis) ||
        compute.extents[axis] != graph_.shape(op.inputs[k])[place.dim] ||
        (compute.reduced.has(axis) && std::holds_alternative<op::Product>(compute.body))) {
      trace_.mixed = true;
      return;
    }
    for (const TensorId output : op.outputs) {
      if (graph_.shape(output)[axis] > 1) places_[output].insert({axis, place.stride});
    }
  }

  const Graph& graph_;
  int64_t extent_;
  Table<TensorId, std::set<Place>> places_;
  AxisTrace trace_;
};

}  // namespace

AxisTrace trace_axis(const Graph& graph, TensorId tensor, int64_t axis) {
  const int64_t extent = graph.shape(tensor)[axis];
  if (extent <= 1 || element_count(graph.shape(tensor)) == 0) return {};
  return Tracer(graph, extent).run(tensor, static_cast<int>(axis));
}

}  // namespace quiltsim
