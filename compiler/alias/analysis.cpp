// Building the links. The queries are in queries.cpp.

#include "compiler/alias/analysis.h"

#include "target/error.h"

namespace quiltsim::alias {

AliasId Analysis::storage(Shape shape) { return nodes_.add({std::move(shape)}); }

void Analysis::link(AliasId view, AliasId source, std::optional<std::vector<Axis>> axes) {
  const Shape& from = shape(source);
  ensure(axes ? axes->size() == from.size() && axes->size() == shape(view).size()
              : element_count(from) == element_count(shape(view)),
         "{} is no view of {}", to_string(shape(view)), to_string(from));
  Region domain = whole(shape(view));
  if (domain.empty() || element_count(from) == 0) return;
  for (size_t dim = 0; axes && dim < axes->size(); ++dim) {
    const Axis& axis = (*axes)[dim];
    if (axis.step != 1) continue;  // Only padding and concatenation reach outside their source.
    const std::optional<Range> inside = intersect(domain[0][dim], {-axis.start, from[axis.dim]});
    if (!inside) return;
    domain[0][dim] = *inside;
  }
  nodes_[view].links.push_back({source, std::move(domain[0]), std::move(axes)});
  nodes_[source].views.push_back(view);
}

AliasId Analysis::view(AliasId x, Shape shape, std::optional<std::vector<Axis>> axes) {
  const AliasId result = storage(std::move(shape));
  link(result, x, std::move(axes));
  return result;
}

std::vector<Analysis::Axis> Analysis::shifted_axes(AliasId x, const Shape& shifts) const {
  std::vector<Axis> axes;
  for (int dim = 0; dim < std::ssize(shape(x)); ++dim) {
    axes.push_back({dim, shifts.empty() ? 0 : -shifts[dim]});
  }
  return axes;
}

AliasId Analysis::reshape(AliasId x, Shape shape) { return view(x, std::move(shape), {}); }

AliasId Analysis::transpose(AliasId x, const std::vector<int>& order) {
  Shape result;
  std::vector<Axis> axes;
  for (const int dim : order) {
    result.push_back(shape(x)[dim]);
    axes.push_back({dim});
  }
  return view(x, std::move(result), std::move(axes));
}

AliasId Analysis::slice(AliasId x, const Shape& starts, Shape extents, const Shape& steps) {
  std::vector<Axis> axes;
  for (int dim = 0; dim < std::ssize(starts); ++dim) axes.push_back({dim, starts[dim], steps[dim]});
  return view(x, std::move(extents), std::move(axes));
}

AliasId Analysis::reverse(AliasId x, int axis) {
  std::vector<Axis> axes = shifted_axes(x, {});
  axes[axis] = {axis, shape(x)[axis] - 1, -1};
  return view(x, shape(x), std::move(axes));
}

AliasId Analysis::broadcast(AliasId x, Shape shape) {
  std::vector<Axis> axes = shifted_axes(x, {});
  for (Axis& axis : axes) axis.step = this->shape(x)[axis.dim] == 1 ? 0 : 1;
  return view(x, std::move(shape), std::move(axes));
}

AliasId Analysis::concat(const std::vector<AliasId>& parts, int axis) {
  Shape extents = shape(parts.at(0));
  Shape position(extents.size());
  extents[axis] = 0;
  for (const AliasId part : parts) extents[axis] += shape(part)[axis];
  const AliasId result = storage(std::move(extents));
  for (const AliasId part : parts) {
    link_part(result, part, position);
    position[axis] += shape(part)[axis];
  }
  return result;
}

AliasId Analysis::pad(AliasId x, const Shape& before, const Shape& after) {
  Shape extents = shape(x);
  for (size_t dim = 0; dim < extents.size(); ++dim) extents[dim] += before[dim] + after[dim];
  return view(x, std::move(extents), shifted_axes(x, before));
}

void Analysis::link_in_place(AliasId result, AliasId overwritten) {
  ensure(overwritten < result && nodes_[result].links.empty(),
         "only a storage can be written over an earlier tensor");
  link(result, overwritten, {});
}

void Analysis::link_part(AliasId result, AliasId part, const Shape& position) {
  ensure(part < result, "only an earlier tensor can be a part");
  link(result, part, shifted_axes(part, position));
}

Table<AliasId, AliasId> Analysis::merge(const Analysis& other) {
  Table<AliasId, AliasId> ids;
  for (size_t k = 0; k < other.size(); ++k) ids.emplace_back(size() + k);
  for (size_t k = 0; k < ids.size(); ++k) {
    Node node = other.nodes_[AliasId(k)];
    for (Link& link : node.links) link.source = ids[link.source];
    for (AliasId& view : node.views) view = ids[view];
    nodes_.add(std::move(node));
  }
  return ids;
}

}  // namespace quiltsim::alias
