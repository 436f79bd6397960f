// Gather and scatter. Every index is charged as a hit, so timing never depends on values.

#include <optional>

#include "vertices/dense.h"
#include "vertices/families.h"

namespace quiltsim {
namespace {

/// Loads an index, wraps it, tests it against this tile's range, and makes an address of it.
constexpr int64_t kIndexSetup = 8;
constexpr int64_t kMostElements = int64_t{1} << 28;

/// Visits every point but along the indexed axis, where the index says which point counts.
class LookupCode : public DenseCode {
 public:
  LookupCode(int axis, int64_t size, std::optional<Fn> reduction, const Kernel& kernel,
             const Vertex& vertex)
      : axis_(axis),
        size_(size),
        origin_(vertex.origin),
        extent_(vertex.extents[axis]),
        reduction_(reduction),
        type_(vertex.writes[0].type),
        points_(vertex.extents) {
    points_[axis] = 1;
    const auto add_view = [&](const Operand& operand, AxisSet axes) {
      require(volume(vertex.extents, axes) <= kMostElements, "a lookup is too large for one tile");
      const AxisOrder order = order_of(axes, kernel.lane_axis);
      views.emplace_back(operand, vertex.extents, order);
      strides_.push_back(dense_strides(vertex.extents, order));
    };
    for (const Operand& read : vertex.reads) add_view(read, read.access.axes());
    add_view(vertex.writes[0], all_axes(vertex) - kernel.reduced);
  }

  void run(std::byte* sram, std::span<const Address> operands) const override {
    Workspace workspace;
    const Elements data = views[0].load(sram + operands[0], workspace);
    const Elements indices = views[1].load(sram + operands[1], workspace);
    const Elements result = workspace.values(type_, views[2].count());
    result.fill(identity_of(reduction_.value_or(Fn::ReduceSum), type_));
    const DType sum_type = is_float(type_) ? DType::F32 : type_;
    Shape point(points_.size());
    const auto position = [&](size_t operand) {
      int64_t flat = 0;
      for (size_t axis = 0; axis < point.size(); ++axis)
        flat += point[axis] * strides_[operand][axis];
      return flat;
    };
    do {
      const int64_t index = indices.integers()[position(1)];
      require(index >= -size_ && index < size_, "index {} is out of range: expected {} to {}",
              index, -size_, size_ - 1);
      const int64_t local = (index < 0 ? index + size_ : index) - origin_;
      if (local < 0 || local >= extent_) continue;
      point[axis_] = local;
      Scalar value = data.at(position(0));
      if (reduction_) {
        value = apply(combiner_of(*reduction_), sum_type, sum_type, result.at(position(2)), value);
      }
      result.set(position(2), value);
      point[axis_] = 0;
    } while (advance(point, points_));
    views[2].store(result, sram + operands[2], workspace);
  }

 private:
  int axis_;
  int64_t size_, origin_, extent_;
  std::optional<Fn> reduction_;
  DType type_;
  Shape points_;
  std::vector<Shape> strides_;
};

void check_lookup(int axis, int64_t size, const Vertex& vertex) {
  require(vertex.reads.size() == 2 && vertex.writes.size() == 1 && axis >= 0 &&
              axis < std::ssize(vertex.extents) && size > 0 && !is_float(vertex.reads[1].type) &&
              is_float(vertex.reads[0].type) == is_float(vertex.writes[0].type),
          "a lookup vertex is malformed");
}

Phase lookup_phase(int axis, const LoopBody& body, const Kernel& kernel, const Vertex& vertex,
                   const Machine& machine) {
  const AxisSet points = all_axes(vertex) - AxisSet::of(axis);
  const AxisSet indexed = vertex.reads[1].access.axes();
  const int64_t lanes = indexed.has(kernel.lane_axis) ? 1 : lanes_of(vertex.reads[0].type, machine);
  return {
      .supervisor_instructions = kVectorSupervisor,
      .body = body,
      .shares = deal(machine, {.setup = kWorkerSetup,
                               .rows = volume(vertex.extents, indexed),
                               .row_setup = kIndexSetup,
                               .trips = vectors_over(vertex, points, kernel.lane_axis, lanes)})};
}

}  // namespace

void check(const GatherKernel& gather, const Kernel&, const Vertex& vertex) {
  check_lookup(gather.axis, gather.size, vertex);
}

void check(const ScatterKernel& scatter, const Kernel&, const Vertex& vertex) {
  check_lookup(scatter.axis, scatter.size, vertex);
  require(is_reduction(scatter.reduction), "a scatter needs a reduction");
}

std::unique_ptr<VertexCode> code_for(const GatherKernel& gather, const Kernel& kernel,
                                     const Vertex& vertex) {
  return std::make_unique<LookupCode>(gather.axis, gather.size, std::nullopt, kernel, vertex);
}

std::unique_ptr<VertexCode> code_for(const ScatterKernel& scatter, const Kernel& kernel,
                                     const Vertex& vertex) {
  return std::make_unique<LookupCode>(scatter.axis, scatter.size, scatter.reduction, kernel,
                                      vertex);
}

std::vector<Phase> phases_of(const GatherKernel& gather, const Kernel& kernel, const Vertex& vertex,
                             const Machine& machine) {
  return {lookup_phase(gather.axis, {.loads = 1, .stores = 1}, kernel, vertex, machine)};
}

std::vector<Phase> phases_of(const ScatterKernel& scatter, const Kernel& kernel,
                             const Vertex& vertex, const Machine& machine) {
  const int64_t outputs = vectors_over(vertex, all_axes(vertex) - kernel.reduced, kernel.lane_axis,
                                       lanes_of(vertex.writes[0].type, machine));
  const Phase clear{.body = {.stores = 1},
                    .shares = deal(machine, {.setup = kWorkerSetup, .trips = outputs})};
  return {clear, lookup_phase(scatter.axis, {.loads = 2, .stores = 1, .vector = 1}, kernel, vertex,
                              machine)};
}

}  // namespace quiltsim
