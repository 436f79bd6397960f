// Gather reads (table, indices), and gives zero for an index outside this tile's part of the table.
// Scatter reads (updates, indices), and combines each update into the position that it names.
// Every index is charged as a hit, so timing never depends on values.

#include <optional>

#include "vertices/family.h"

namespace quiltsim {
namespace {

/// Loads an index, wraps it, tests it against this tile's range, and makes an address of it.
constexpr int64_t kIndexSetup = 8;
constexpr int64_t kMostElements = int64_t{1} << 28;

bool scatters(const Kernel& kernel) { return kernel.family == "scatter"; }

/// Visits every point but along the indexed axis, where the index says which point counts.
class LookupCode : public DenseCode {
 public:
  LookupCode(const Kernel& kernel, const Vertex& vertex)
      : axis_(kernel.depth_axis),
        size_(kernel.table_size),
        origin_(vertex.origin),
        extent_(vertex.extents[axis_]),
        reduction_(scatters(kernel) ? std::optional(kernel.reduction) : std::nullopt),
        type_(vertex.writes[0].type),
        points_(vertex.extents) {
    points_[axis_] = 1;
    const auto add_view = [&](const Operand& operand, AxisSet axes) {
      require(volume(vertex.extents, axes) <= kMostElements, "a lookup is too large for one tile");
      const AxisOrder order = order_of(axes, kernel.lane_axis);
      views.emplace_back(operand, vertex.extents, order);
      strides_.push_back(dense_strides(vertex.extents, order));
    };
    for (const Operand& read : vertex.reads) add_view(read, read.access.axes());
    add_view(vertex.writes[0], all_axes(vertex) - kernel.reduced);
  }

  void run(std::byte* sram, std::span<const Address> operands,
           std::span<std::byte> scratch) const override {
    Workspace workspace(scratch);
    const Elements data = read(0, sram, operands, workspace);
    const Elements indices = read(1, sram, operands, workspace);
    const Elements result = workspace.values(type_, views[2].count());
    result.fill(identity_of(reduction_.value_or(Fn::ReduceSum), type_));
    const DType sum_type = traits(type_).summed_in;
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
      if (is_narrow(data.type)) value = cast(value, data.type, type_);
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

/// Narrow elements are converted as they are picked.
DType moved_type(const Call& call) {
  return is_narrow(call.reads[0].type) ? call.writes[0] : call.reads[0].type;
}

class LookupWork : public WorkModel {
 public:
  explicit LookupWork(const Call& call)
      : WorkModel(call),
        scatters_(scatters(call.kernel)),
        points_(all - AxisSet::of(call.kernel.depth_axis)),
        indexed_(call.reads[1].access->axes()),
        lanes_(indexed_.has(lane_axis) ? 1 : vector_lanes(moved_type(call), machine)),
        result_lanes_(vector_lanes(call.writes[0], machine)),
        body_{.loads = scatters_ ? 2 : 1, .stores = 1, .vector = scatters_ ? 1 : 0} {
    const DType from = call.reads[0].type, to = moved_type(call);
    if (from != to) body_.vector += cast_instructions(from, to, machine);
  }

 private:
  void add_nests(const Box& box, Work& work) const override {
    if (scatters_) {
      work.nests.push_back({.body = {.stores = 1},
                            .setup = kCallSetup,
                            .trips = box.vectors(all - reduced, lane_axis, result_lanes_)});
    }
    work.nests.push_back({.entry = Entry::VectorCall,
                          .body = body_,
                          .setup = kCallSetup,
                          .rows = box.points(indexed_),
                          .row_setup = kIndexSetup,
                          .trips = box.vectors(points_, lane_axis, lanes_)});
  }

  void add_floor(WorkFloor& floor) const override {
    floor.grains[lane_axis] = lanes_;
    floor.terms.push_back(each_trip({.body = body_}, 1, points_));
  }

  bool scatters_;
  AxisSet points_, indexed_;
  int64_t lanes_, result_lanes_;
  LoopBody body_;
};

void add_forms(const Offer& offer, Kernel kernel, AxisSet usable, std::vector<Form>& forms) {
  kernel.table_size = offer.problem.compute.extents[kernel.depth_axis];
  const AxisSet axes = lane_choices(offer, usable);
  for (kernel.lane_axis = 0; kernel.lane_axis < offer.problem.rank; ++kernel.lane_axis) {
    if (!axes.has(kernel.lane_axis)) continue;
    Form& form = forms.emplace_back(form_of(kernel, offer, kernel.lane_axis));
    // Indices are read one at a time, and so is the data if each lane has an index of its own.
    form.kernel.staged = {form.kernel.staged[0] && !form.read_axes[1].has(kernel.lane_axis), false};
    add_loops(form, offer);
  }
}

void add_gathers(const Offer& offer, std::vector<Form>& forms) {
  const auto* gather = std::get_if<op::Gather>(&offer.problem.compute.body);
  if (!gather) return;
  add_forms(offer, {.family = "gather", .depth_axis = gather->axis},
            offer.problem.long_axes() - AxisSet::of(gather->axis), forms);
}

void add_scatters(const Offer& offer, std::vector<Form>& forms) {
  const auto* scatter = std::get_if<op::Scatter>(&offer.problem.compute.body);
  if (!scatter) return;
  const AxisSet results = offer.problem.long_axes() - offer.problem.compute.reduced;
  const AxisSet others = results - AxisSet::of(scatter->axis);
  add_forms(offer,
            {.family = "scatter", .depth_axis = scatter->axis, .reduction = scatter->reduction},
            others.empty() ? results : others, forms);
}

void check(const Kernel& kernel, const Vertex& vertex, const Machine& /*machine*/) {
  require(vertex.reads.size() == 2 && vertex.writes.size() == 1 && kernel.table_size > 0 &&
              !is_float(vertex.reads[1].type) && is_reduction(kernel.reduction) &&
              (is_narrow(vertex.reads[0].type) ||
               is_float(vertex.reads[0].type) == is_float(vertex.writes[0].type)),
          "a lookup vertex is malformed");
  if (!vertex.reads[1].access.axes().has(kernel.lane_axis)) {
    require_vectors(kernel, vertex, 0, kernel.lane_axis);
  }
}

}  // namespace

extern constexpr Family kGather = {"gather", add_gathers, check, make<LookupWork>,
                                   make<LookupCode>};
extern constexpr Family kScatter = {"scatter", add_scatters, check, make<LookupWork>,
                                    make<LookupCode>};

}  // namespace quiltsim
