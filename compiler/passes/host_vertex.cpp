#include "compiler/passes/host_vertex.h"

#include "vertices/lanes.h"
#include "vertices/vertices.h"

namespace quiltsim {
namespace {

/// The code holds every node's value at all of a vertex's points.
constexpr int64_t kPointsAtOnce = 1 << 18;

Operand row_major(DType type, const Shape& shape, Access access) {
  const Shape strides = row_major_strides(shape);
  Index position;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    position = position + access.dims[dim] * strides[dim];
  access.dims = {position, {}};
  return {type, std::move(access)};
}

}  // namespace

Tensor evaluate_as_vertex(const Graph& graph, const Op& op, const std::vector<Tensor>& inputs) {
  const op::Compute& compute = *op.as<op::Compute>();
  const Shape& extents = compute.extents;
  std::vector<std::byte> memory;
  std::vector<Address> addresses;
  for (Tensor input : inputs) {
    input.shape = {input.size()};
    if (is_packed(input.type)) input = packed(input, 0);
    addresses.push_back(std::ssize(memory));
    memory.insert(memory.end(), input.bytes.begin(), input.bytes.end());
  }
  addresses.push_back(std::ssize(memory));
  memory.resize(memory.size() + graph.bytes(op.outputs[0]));

  Tensor result(graph.type(op.outputs[0]), {element_count(extents)});
  const int axis = longest(AxisSet::first(extents.size()), extents);
  const Kernel kernel{.family = "vector",
                      .lane_axis = axis,
                      .staged = std::vector<bool>(inputs.size()),
                      .expr = std::get<Expr>(compute.body)};
  const int64_t each = ceil_div(extents[axis], ceil_div(result.size(), kPointsAtOnce));
  Access part = Access::identity(extents.size());
  for (int64_t& first = part.dims[axis].offset; first < extents[axis]; first += each) {
    Vertex vertex{extents, {}, {row_major(result.type, extents, part)}};
    vertex.extents[axis] = std::min(each, extents[axis] - first);
    for (size_t k = 0; k < inputs.size(); ++k) {
      vertex.reads.push_back(
          row_major(inputs[k].type, inputs[k].shape, substitute(compute.reads[k], part.dims)));
    }
    VertexCode::prepare(kernel, vertex)->run(memory.data(), addresses, {});
  }
  result.bytes.assign(memory.begin() + addresses.back(), memory.end());
  if (is_packed(result.type)) result = unpacked(result, 0, result.type, result.shape);
  result.shape = extents;
  return result;
}

}  // namespace quiltsim
