#include "compiler/onnx/operators/open_axes.h"

namespace quiltsim {
namespace {

Shape required_list(Node& node, std::string_view name, size_t k) {
  std::optional<Shape> list = node.list(name, k);
  require(list.has_value(), "'{}' is missing", name);
  return *list;
}

/// If the file that holds the target is absent, the result's declared shape stands in for it.
Extents reshape_target(Node& node) {
  if (!node.has(1)) return {required_list(node, "shape", 1)};
  try {
    return node.extents(1);
  } catch (const AbsentWeights&) {
    if (!node.declared_result) throw;
    Shape shape;
    for (const DeclaredExtent& dim : *node.declared_result) {
      const auto* symbol = std::get_if<std::string>(&dim);
      const auto& bound = node.state.symbols;
      shape.push_back(!symbol                   ? std::get<int64_t>(dim)
                      : bound.contains(*symbol) ? bound.at(*symbol)
                                                : -1);
    }
    if (std::ranges::count(shape, -1) > 1) throw;
    return {shape};
  }
}

/// The open axis of a result must be the one whose extent the target leaves to the input.
void check_open_axis(Node& node, const Extents& target, TensorId result) {
  Lengths& lengths = node.state.lengths;
  const std::optional<Length> before = lengths.of(node.input(0)), after = lengths.of(result);
  if (!before || !after) {
    if (target.length) refuse_open_axis();
    return;
  }
  const Shape& asked = target.shape;
  const bool copies = before->axis < std::ssize(asked) && asked[before->axis] == 0;
  const bool agrees = target.length ? target.length->axis == after->axis && !copies
                      : copies      ? before->axis == after->axis
                                    : asked[after->axis] == -1;
  if (!agrees) refuse_open_axis();
}

ValueList reshape(Node& node) {
  const Shape from = node.shape(0);
  const Extents target = reshape_target(node);
  const Shape& asked = target.shape;
  const bool keeps_zero = node.flag("allowzero");
  Shape shape = asked;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 0 && !keeps_zero && dim < from.size()) shape[dim] = from[dim];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const int64_t rest = element_count(shape);
    require(rest != 0 && element_count(from) % rest == 0, "cannot reshape {} to {}",
            to_string(from), to_string(asked));
    *open = element_count(from) / rest;
  }
  const TensorId result = node.builder.reshape(node.input(0), shape);
  check_open_axis(node, target, result);
  return result;
}

ValueList expand(Node& node) {
  const Extents target = node.extents(1);
  const Shape shape = broadcast_shapes(node.shape(0), target.shape);
  const TensorId result = node.builder.broadcast(node.input(0), shape);
  if (!target.length) return result;
  Length length = *target.length;
  length.axis += static_cast<int>(shape.size() - target.shape.size());
  const std::optional<Length> own = node.state.lengths.of(result);
  if (own == length) return result;
  return node.state.lengths.opened(result, length);
}

ValueList concat(Node& node) {
  const int axis = node.axis(node.opset < 4 ? std::optional<int64_t>(1) : std::nullopt);
  const std::vector<TensorId> parts = node.inputs();
  const auto is_open = [&](TensorId x) { return node.state.lengths.is_open(x, axis); };
  return parts.size() > 1 && std::ranges::any_of(parts, is_open) ? concat_open(node, parts, axis)
                                                                 : node.builder.concat(parts, axis);
}

ValueList flatten_at_axis(Node& node) {
  const Shape from = node.shape(0);
  const int axis = node.integer("axis", 1) == node.rank(0) ? node.rank(0) : node.axis(1);
  return node.builder.reshape(
      node.input(0), {element_count(part(from, 0, axis)), element_count(part(from, axis))});
}

ValueList squeeze_axes(Node& node) {
  Shape axes = node.list("axes", 1).value_or(Shape{});
  if (axes.empty()) {
    for (int axis = 0; axis < node.rank(0); ++axis) {
      if (node.shape(0)[axis] == 1) axes.push_back(axis);
    }
  }
  return squeeze(node.builder, node.input(0), axes_in(axes, node.rank(0)));
}

ValueList unsqueeze_axes(Node& node) {
  const Shape list = required_list(node, "axes", 1);
  const int64_t rank = node.rank(0) + std::ssize(list);
  const AxisSet axes = axes_in(list, rank);
  require(std::popcount(axes.bits) == std::ssize(list), "an axis is listed twice");
  Shape shape = node.shape(0);
  for (int axis = 0; axis < rank; ++axis) {
    if (axes.has(axis)) shape.insert(shape.begin() + axis, 1);
  }
  return node.builder.reshape(node.input(0), shape);
}

ValueList transpose(Node& node) {
  Shape backwards = all_axes(node.rank(0));
  std::ranges::reverse(backwards);
  std::vector<int> order;
  for (const int64_t axis : node.integers("perm", backwards)) {
    order.push_back(axis_in(axis, node.rank(0)));
  }
  return node.builder.transpose(node.input(0), order);
}

ValueList slice(Node& node) {
  const Shape firsts = required_list(node, "starts", 1);
  const auto [ends, open] = node.has(2) ? node.extents(2) : Extents{required_list(node, "ends", 2)};
  const Shape axes = node.list("axes", 3).value_or(all_axes(firsts.size()));
  const Shape strides = node.has(4) ? node.integers(4) : Shape(firsts.size(), 1);
  require(ends.size() == firsts.size() && axes.size() == firsts.size() &&
              strides.size() == firsts.size(),
          "starts, ends, axes and steps differ in length");
  require(std::popcount(axes_in(axes, node.rank(0)).bits) == std::ssize(axes),
          "an axis is listed twice");
  Shape extents = node.shape(0);
  Shape starts(extents.size(), 0);
  Shape steps(extents.size(), 1);
  int64_t open_end = kMaxElements;
  for (size_t k = 0; k < axes.size(); ++k) {
    const int axis = axis_in(axes[k], node.rank(0));
    const int64_t size = extents[axis];
    const int64_t step = steps[axis] = strides[k];
    require(step != 0, "a step is 0");
    if (open && open->axis == static_cast<int>(k)) {
      // The end may only be the axis's own length.
      const std::optional<Length> own = node.state.lengths.of(node.input(0));
      if (!own || *own != Length{axis, open->count, open->unit}) refuse_open_axis();
    }
    if (size == 0) continue;
    if (node.state.lengths.is_open(node.input(0), axis)) {
      if (firsts[k] != 0 || ends[k] < 0 || step != 1) refuse_open_axis();
      open_end = ends[k];
      continue;
    }
    const int64_t highest = step > 0 ? size : size - 1;
    const auto place = [&](int64_t position, int64_t lowest) {
      return std::clamp(position < 0 ? position + size : position, lowest, highest);
    };
    starts[axis] = place(firsts[k], 0);
    const int64_t span = place(ends[k], step > 0 ? 0 : -1) - starts[axis];
    extents[axis] = std::max<int64_t>(0, ceil_div(step > 0 ? span : -span, std::abs(step)));
  }
  return open_prefix(node, node.builder.slice(node.input(0), starts, extents, steps), open_end);
}

ValueList split_outputs(Node& node) {
  const int axis = node.axis(0);
  const int64_t extent = node.shape(0)[axis];
  const auto count = static_cast<int64_t>(node.output_count());
  require(count > 0 && node.integer("num_outputs", count) == count,
          "num_outputs is not the number of outputs");
  Shape sizes = node.list("split", 1).value_or(Shape{});
  if (sizes.empty()) {
    require(node.opset >= 18 || extent % count == 0, "{} does not divide into {} equal parts",
            extent, count);
    const int64_t each = ceil_div(extent, count);
    for (int64_t k = 0; k < count; ++k)
      sizes.push_back(std::clamp<int64_t>(extent - k * each, 0, each));
  }
  require(std::ssize(sizes) == count, "{} sizes are given for {} outputs", sizes.size(), count);
  const std::vector<TensorId> parts = split(node.builder, node.input(0), axis, sizes);
  return ValueList(parts.begin(), parts.end());
}

ValueList tile(Node& node) {
  const Shape repeats = node.integers(1);
  require(std::ssize(repeats) == node.rank(0), "{} repeats are given for rank {}", repeats.size(),
          node.rank(0));
  TensorId x = node.input(0);
  for (int axis = 0; axis < node.rank(0); ++axis) {
    x = repeat(node.builder, x, axis, repeats[axis], false);
  }
  return x;
}

/// Pads one axis with its own elements.
TensorId extend(Builder& builder, TensorId x, int axis, int64_t before, int64_t after,
                std::string_view mode) {
  const int64_t size = builder.shape(x)[axis];
  const int64_t reach = std::max(before, after);
  if (reach == 0) return x;
  require(size > 0, "an empty axis has nothing to pad with");
  if (mode == "edge") {
    const auto edge = [&](int64_t position, int64_t count) {
      return repeat(builder, builder.slice(x, axis, position, 1), axis, count, true);
    };
    return builder.concat({edge(0, before), x, edge(size - 1, after)}, axis);
  }
  const bool wraps = mode == "wrap";
  require(reach <= (wraps ? size : size - 1), "cannot {} {} elements of an axis of {}", mode, reach,
          size);
  const int64_t step = wraps ? 1 : -1;
  return builder.concat({builder.slice(x, axis, wraps ? size - before : before, before, step), x,
                         builder.slice(x, axis, wraps ? 0 : size - 2, after, step)},
                        axis);
}

ValueList pad(Node& node) {
  Builder& builder = node.builder;
  const int rank = node.rank(0);
  const Shape pads = required_list(node, "pads", 1);
  const Shape axes = node.has(3) ? node.integers(3) : all_axes(rank);
  require(pads.size() == 2 * axes.size(), "{} pads are given for {} axes", pads.size(),
          axes.size());
  Shape before(rank, 0);
  Shape after(rank, 0);
  for (size_t k = 0; k < axes.size(); ++k) {
    before[axis_in(axes[k], rank)] = pads[k];
    after[axis_in(axes[k], rank)] = pads[k + axes.size()];
  }
  const double fill =
      node.has(2) && element_count(node.shape(2)) != 0 ? node.real(2) : node.real("value", 0);
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  TensorId x = node.input(0);
  if (mode == "constant") return builder.pad(x, before, after, scalar_of(node.type(0), fill));
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t start = std::max<int64_t>(0, -before[axis]);
    const int64_t end = node.shape(0)[axis] + std::min<int64_t>(0, after[axis]);
    x = extend(builder, builder.slice(x, axis, start, end - start), axis, before[axis] + start,
               std::max<int64_t>(0, after[axis]), mode);
  }
  return x;
}

ValueList centre_crop_pad(Node& node) {
  const Shape sizes = node.integers(1);
  const Shape axes = node.integers("axes", all_axes(node.rank(0)));
  require(sizes.size() == axes.size(), "{} sizes are given for {} axes", sizes.size(), axes.size());
  Shape before(node.rank(0), 0);
  Shape after = before;
  for (size_t k = 0; k < axes.size(); ++k) {
    const int axis = axis_in(axes[k], node.rank(0));
    const int64_t growth = sizes[k] - node.shape(0)[axis];
    before[axis] = growth / 2;
    after[axis] = growth - growth / 2;
  }
  return node.builder.pad(node.input(0), before, after);
}

int64_t block_size(Node& node) {
  const int64_t block = node.integer("blocksize");
  require(block > 0 && block < 1 << 10, "the block size is {}", block);
  return block;
}

ValueList depth_to_space(Node& node) {
  Builder& builder = node.builder;
  TensorId x = node.input_of_rank(0, 4, 4);
  const Shape s = node.shape(0);
  const int64_t block = block_size(node);
  const int64_t depth = s[1] / (block * block);
  if (node.choice("mode", {"DCR", "CRD"}) == "DCR") {
    x = builder.transpose(builder.reshape(x, {s[0], block, block, depth, s[2], s[3]}),
                          {0, 3, 4, 1, 5, 2});
  } else {
    x = builder.transpose(builder.reshape(x, {s[0], depth, block, block, s[2], s[3]}),
                          {0, 1, 4, 2, 5, 3});
  }
  return builder.reshape(x, {s[0], depth, s[2] * block, s[3] * block});
}

ValueList space_to_depth(Node& node) {
  Builder& builder = node.builder;
  TensorId x = node.input_of_rank(0, 4, 4);
  const Shape s = node.shape(0);
  const int64_t block = block_size(node);
  x = builder.reshape(x, {s[0], s[1], s[2] / block, block, s[3] / block, block});
  return builder.reshape(builder.transpose(x, {0, 3, 5, 1, 2, 4}),
                         {s[0], s[1] * block * block, s[2] / block, s[3] / block});
}

}  // namespace

Operators shape_operators() {
  return {
      {"CenterCropPad", centre_crop_pad},
      {"Concat", concat},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"Flatten", flatten_at_axis},
      {"Identity", [](Node& node) { return ValueList{node.any(0)}; }},
      {"Pad", pad,
       "The fill value is needed at compile time. `reflect` and `wrap` reach once across the axis"},
      {"Reshape", reshape},
      {"Slice", slice},
      {"SpaceToDepth", space_to_depth},
      {"Split", split_outputs},
      {"Squeeze", squeeze_axes},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze_axes},
  };
}

}  // namespace quiltsim
