// Matrix products and convolutions of every kind.

#include <dnnl.h>
#include <omp.h>

#include <algorithm>
#include <cmath>

#include "vertices/dense.h"
#include "vertices/families.h"
#include "vertices/simd.h"

namespace quiltsim {
namespace {

// The overheads of the vendor's hand-written kernels (graphcore/poplibs at 8dcde1ec), in
// instructions. A plain kernel streams one row of positions; a wide one follows a list of rows.
constexpr int64_t kPlainOnce = 50;
constexpr int64_t kPlainPerPass = 6 + 15;
constexpr int64_t kWideOnce = 190;
constexpr int64_t kWidePerPass = 14 + 30;
constexpr int64_t kPassSetup = 17;
constexpr int64_t kFloatPassSetup = 22;
constexpr int64_t kRowPieceSetup = 16;

constexpr int64_t kMostElements = int64_t{1} << 28;
/// fp16 partial sums are rounded after each pass of this many products.
constexpr int64_t kProductsPerRounding = 16;

/// Streamed positions x held outputs, summed over the reduced axes, for each group.
struct Roles {
  Roles(const ContractKernel& contraction, const Kernel& kernel, const Vertex& vertex) {
    const AxisSet streamed = vertex.reads[contraction.streamed].access.axes();
    const AxisSet held = vertex.reads[1 - contraction.streamed].access.axes();
    positions = streamed - held - kernel.reduced;
    outputs = held - streamed - kernel.reduced;
    groups = all_axes(vertex) - positions - outputs - kernel.reduced;
  }

  AxisSet positions, outputs, groups;
};

DType sum_type(const ContractKernel& contraction) {
  return contraction.types == MatrixTypes::HalfToHalf ? DType::F16 : DType::F32;
}

class GemmCode : public DenseCode {
 public:
  GemmCode(const ContractKernel& contraction, const Kernel& kernel, const Vertex& vertex)
      : streamed_(contraction.streamed), accumulate_(vertex.accumulate) {
    const Roles roles(contraction, kernel, vertex);
    groups_ = volume(vertex.extents, roles.groups);
    m_ = volume(vertex.extents, roles.positions);
    n_ = volume(vertex.extents, roles.outputs);
    k_ = volume(vertex.extents, kernel.reduced);
    require(groups_ * std::max({m_ * n_, m_ * k_, n_ * k_}) <= kMostElements,
            "one tile would hold over 2^28 elements of a product at once");
    const AxisOrder groups = order_of(roles.groups, kernel.lane_axis);
    const AxisOrder positions = order_of(roles.positions, kernel.lane_axis);
    const AxisOrder outputs = order_of(roles.outputs, kernel.lane_axis);
    const AxisOrder depth = order_of(kernel.reduced, contraction.depth_axis);
    for (int k = 0; k < 2; ++k) {
      views.emplace_back(vertex.reads[k], vertex.extents,
                         groups + (k == streamed_ ? positions : outputs) + depth);
    }
    views.emplace_back(vertex.writes[0], vertex.extents, groups + positions + outputs);
    rounds_ = contraction.types == MatrixTypes::HalfToHalf;
  }

  void run(std::byte* sram, std::span<const Address> operands) const override {
    // Tiles already run in parallel.
    thread_local const bool single = (omp_set_num_threads(1), true);
    static_cast<void>(single);
    Workspace workspace;
    const float* a = views[streamed_].load(sram + operands[streamed_], workspace).reals();
    const float* b = views[1 - streamed_].load(sram + operands[1 - streamed_], workspace).reals();
    const Elements sums = accumulate_ ? views[2].load(sram + operands[2], workspace)
                                      : workspace.values(DType::F32, views[2].count());
    const int64_t slice = rounds_ ? kProductsPerRounding : k_;
    for (int64_t done = 0; done < k_; done += slice) {
      for (int64_t group = 0; group < groups_; ++group) {
        const auto status =
            dnnl_sgemm('N', 'T', m_, n_, std::min(slice, k_ - done), 1, a + group * m_ * k_ + done,
                       k_, b + group * n_ * k_ + done, k_, accumulate_ || done > 0 ? 1 : 0,
                       sums.reals() + group * m_ * n_, n_);
        ensure(status == dnnl_success, "a matrix product failed");
      }
      if (rounds_) simd::round_to_halves(sums.reals(), sums.count);
    }
    views[2].store(sums, sram + operands[2], workspace);
  }

 private:
  int streamed_;
  bool accumulate_;
  bool rounds_ = false;
  int64_t groups_ = 0, m_ = 0, n_ = 0, k_ = 0;
};

/// One product for each group is too small for a GEMM call, so this works across the groups.
std::unique_ptr<VertexCode> narrow_code(const Kernel& kernel, const Vertex& vertex) {
  Expr expr;
  std::array<int32_t, 3> factors = {-1, -1, -1};
  for (int32_t k = 0; k < 2; ++k) {
    const int32_t load = expr.add({Fn::Load, vertex.reads[k].type, {k, -1, -1}});
    factors[k] = expr.add({Fn::Cast, DType::F32, {load, -1, -1}});
  }
  const int32_t product = expr.add({Fn::Mul, DType::F32, factors});
  expr.results = {{expr.add({Fn::ReduceSum, vertex.writes[0].type, {product, -1, -1}}), true}};
  return code_for(MapKernel{expr}, kernel, vertex);
}

/// Each worker takes an equal stretch of positions, and enters every row that it touches.
std::vector<Share> deal_rows(const Machine& machine, int64_t positions, int64_t row, Share costs) {
  const int64_t each = ceil_div(positions, machine.tile.workers);
  std::vector<Share> shares;
  for (int64_t first = 0; first < positions; first += each) {
    costs.workers = 1;
    costs.trips = std::min(each, positions - first);
    costs.rows = (first + costs.trips - 1) / row - first / row + 1;
    shares.push_back(costs);
  }
  return shares;
}

/// Each block of outputs is summed in fp32 in scratch memory, and then rounded into its place.
Phase rounding(const Kernel& kernel, const Vertex& vertex, const Roles& roles,
               const Machine& machine) {
  const Operand& write = vertex.writes[0];
  const int64_t blocks =
      vectors_over(vertex, roles.groups | roles.outputs, kernel.lane_axis, write.group);
  const int64_t vectors = vectors_over(vertex, all_axes(vertex) - kernel.reduced, kernel.lane_axis,
                                       lanes_of(write.type, machine));
  return {.repeats = blocks,
          .supervisor_instructions = kLaterSupervisor,
          .body = {.loads = 2, .stores = 1, .vector = 2},
          .shares = deal(machine, {.setup = kLaterSetup, .trips = ceil_div(vectors, blocks)})};
}

/// The positions in memory from the first that `axes` reach to the last.
int64_t span_of(const Operand& operand, const Shape& extents, AxisSet axes) {
  int64_t span = 1;
  for (const auto& [axis, stride] : operand.access.dims[0].terms) {
    if (axis < kMaxRank && axes.has(axis))
      span += (extents[axis] - 1) * std::abs(stride) / operand.group;
  }
  return span;
}

/// The share of passes whose weights exist. A transposed convolution's phases have unequal numbers
/// of taps, and the list of passes leaves out the missing ones.
double present_share(const Access& held, const Shape& extents, AxisSet lanes) {
  const std::vector<Interval> ranges = held.ranges(box_of(extents));
  double share = 1;
  for (const Guard& guard : held.guards) {
    const AxisSet axes = held.axes_of(guard.index);
    const Interval taps = range_of(guard.index, ranges);
    if (!(axes & lanes).empty() || taps.size() != volume(extents, axes)) continue;
    const Interval present{std::max<int64_t>(taps.low, 0), std::min(taps.high, guard.size - 1)};
    share *= static_cast<double>(std::max<int64_t>(0, present.size())) /
             static_cast<double>(taps.size());
  }
  return share;
}

}  // namespace

void check(const ContractKernel& contraction, const Kernel& kernel, const Vertex& vertex) {
  const DType operands = contraction.types == MatrixTypes::FloatToFloat ? DType::F32 : DType::F16;
  const DType sums = sum_type(contraction);
  require(vertex.reads.size() == 2 && vertex.writes.size() == 1 &&
              (contraction.streamed == 0 || contraction.streamed == 1) &&
              contraction.depth_axis >= 0 && contraction.depth_axis < kMaxRank &&
              kernel.reduced.has(contraction.depth_axis) && vertex.reads[0].type == operands &&
              vertex.reads[1].type == operands &&
              (vertex.writes[0].type == sums ||
               (vertex.writes[0].type == operands && !vertex.accumulate)) &&
              !(vertex.accumulate && contraction.method == ContractMethod::Narrow),
          "a contraction vertex is malformed");
}

std::unique_ptr<VertexCode> code_for(const ContractKernel& contraction, const Kernel& kernel,
                                     const Vertex& vertex) {
  if (contraction.method == ContractMethod::Narrow) return narrow_code(kernel, vertex);
  return std::make_unique<GemmCode>(contraction, kernel, vertex);
}

std::vector<Phase> phases_of(const ContractKernel& contraction, const Kernel& kernel,
                             const Vertex& vertex, const Machine& machine) {
  const Roles roles(contraction, kernel, vertex);
  const Shape& extents = vertex.extents;
  const MatrixMode& mode = machine.matrix_mode(contraction.types);
  const Operand& held = vertex.reads[1 - contraction.streamed];
  const bool held_staged = kernel.staged[1 - contraction.streamed];
  const int64_t sum_lanes = lanes_of(sum_type(contraction), machine);
  const AxisSet unstreamed = roles.groups | roles.outputs;
  const Operand& streamed = vertex.reads[contraction.streamed];
  const bool swept = contraction.method == ContractMethod::Swept;
  const int64_t positions =
      swept ? span_of(streamed, extents, roles.positions) : volume(extents, roles.positions);
  const int64_t row = swept ? positions : volume(extents, contraction.row_axes & roles.positions);

  Phase passes;
  bool wide = row < positions;
  if (contraction.method == ContractMethod::Narrow) {
    const auto& unit = machine.tile.narrow;
    passes.repeats = vectors_over(vertex, unstreamed, kernel.lane_axis, unit.groups) *
                     vectors_over(vertex, kernel.reduced, contraction.depth_axis, unit.window);
    passes.weight_bytes = unit.groups * unit.window * size_of(held.type);
    passes.body.narrow = contraction.types;
    wide = true;
  } else {
    const bool unfolded = contraction.method == ContractMethod::Unfolded;
    // Staged weights are one dense matrix, so a pass can take its outputs from several axes.
    const int64_t columns =
        held_staged
            ? ceil_div(vectors_over(vertex, roles.outputs, kernel.lane_axis, sum_lanes) * sum_lanes,
                       mode.outputs)
            : vectors_over(vertex, roles.outputs, kernel.lane_axis, mode.outputs);
    const int64_t depth =
        unfolded ? ceil_div(volume(extents, kernel.reduced), mode.inputs)
                 : vectors_over(vertex, kernel.reduced, contraction.depth_axis, mode.inputs);
    passes.repeats = volume(extents, roles.groups) * columns * depth;
    if (!unfolded && (!held_staged || extents[kernel.lane_axis] % mode.outputs == 0)) {
      const AxisSet lanes = AxisSet::of(kernel.lane_axis) | AxisSet::of(contraction.depth_axis);
      passes.repeats = static_cast<int64_t>(std::ceil(static_cast<double>(passes.repeats) *
                                                      present_share(held.access, extents, lanes)));
    }
    passes.weight_bytes = mode.inputs * mode.outputs * size_of(held.type);
    passes.body.matrix = contraction.types;
  }
  const bool floats = contraction.types == MatrixTypes::FloatToFloat;
  passes.supervisor_instructions = wide || swept ? kWidePerPass : kPlainPerPass;
  passes.shares = deal_rows(machine, positions, row,
                            {.setup = floats && !wide ? kFloatPassSetup : kPassSetup,
                             .row_setup = wide ? kRowPieceSetup : 0});

  Phase start{.supervisor_instructions = wide || swept ? kWideOnce : kPlainOnce};
  const int64_t sums =
      vectors_over(vertex, all_axes(vertex) - kernel.reduced, kernel.lane_axis, sum_lanes);
  const bool rounds = vertex.writes[0].type != sum_type(contraction);
  if (swept) {
    // The padding is really read, so it is zeroed first; afterwards a copy closes up the sums.
    const int64_t border = span_of(streamed, extents, all_axes(vertex) - roles.groups) -
                           volume(extents, roles.positions);
    const int64_t zeros =
        streamed.access.guards.empty()
            ? 0
            : std::max<int64_t>(0, border) * volume(extents, roles.groups) *
                  ceil_div(extents[contraction.depth_axis], lanes_of(streamed.type, machine));
    start.body.stores = 1;
    start.shares = deal(machine, {.trips = zeros});
    if (rounds) return {start, passes, rounding(kernel, vertex, roles, machine)};
    const Phase compaction{.body = {.loads = 1},
                           .shares = deal(machine, {.setup = kPassSetup, .trips = sums})};
    return {start, passes, compaction};
  }
  // Passes that skip padding do not reach every sum, so the sums start from zero.
  const bool skips = wide || !streamed.access.guards.empty();
  if (skips && !vertex.accumulate) {
    start.body.stores = 1;
    start.shares = deal(machine, {.trips = sums});
  }
  if (rounds) return {start, passes, rounding(kernel, vertex, roles, machine)};
  return {start, passes};
}

}  // namespace quiltsim
