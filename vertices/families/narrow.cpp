// Depthwise work on the narrow-group unit, which slides a window along a row for a few groups.

#include <algorithm>

#include "vertices/families/contraction.h"
#include "vertices/families/expression_code.h"
#include "vertices/families/product_expression.h"

namespace quiltsim {
namespace {

constexpr int64_t kLongestStride = 2;

/// How many taps the window moves from one position of the row to the next.
int64_t stride_of(const Access& streamed, AxisSet row_axes, int tap_axis) {
  for (const Index& index : streamed.dims) {
    const int64_t tap = std::abs(index.coefficient(tap_axis));
    for (const auto& [axis, coefficient] : index.terms) {
      if (tap > 0 && axis < kMaxRank && row_axes.has(axis)) {
        return ceil_div(std::abs(coefficient), tap);
      }
    }
  }
  return 1;
}

class NarrowWork : public ContractionWork {
 public:
  explicit NarrowWork(const Call& call)
      : ContractionWork(call),
        unit_(machine.tile.narrow),
        stride_(stride_of(*call.reads[*call.kernel.streamed].access, row_axes, depth_axis)) {}

 private:
  LoopNest pass() const {
    return {.entry = Entry::WidePass,
            .weight_bytes = unit_.groups * unit_.window * size_of(types.operands),
            .body = {.narrow = types},
            .setup = kPassSetup};
  }

  /// The unit has no stride: it computes every position, and the unwanted ones are dropped.
  void add_nests(const Box& box, Work& work) const override {
    LoopNest passes = pass();
    passes.repeats = box.vectors(roles.groups | roles.outputs, lane_axis, unit_.groups) *
                     box.vectors(reduced, depth_axis, unit_.window);
    passes.trips = box.points(roles.positions) * stride_;
    passes.row_length = box.points(row_axes) * stride_;
    passes.row_setup = kRowPieceSetup;
    work.nests.push_back(start(Entry::WideCall, box, true));
    add_passes(passes, box, work);
  }

  void add_floor(WorkFloor& floor) const override {
    floor.grains[depth_axis] = unit_.window;
    floor.grains[lane_axis] = unit_.groups;
    add_pass_floor(pass(), 1, floor);
  }

  const Machine::Tile::Narrow& unit_;
  int64_t stride_;
};

void add_form(const Offer& offer, int streamed, std::vector<Form>& forms) {
  const Roles roles = roles_of(offer.problem, streamed);
  if (roles.groups.empty()) return;
  const std::vector<Index>& dims = offer.problem.compute.reads[streamed].dims;
  for (auto index = dims.rbegin(); index != dims.rend(); ++index) {
    if (index->terms.size() != 2 || index->terms[1].variable >= kMaxRank) continue;
    auto [row, tap] = std::pair(index->terms[0], index->terms[1]);
    if (roles.sums.has(row.variable)) std::swap(row, tap);
    if (!roles.sums.has(tap.variable) || !roles.positions.has(row.variable) ||
        std::abs(tap.coefficient) != 1 || row.coefficient < 1 || row.coefficient > kLongestStride) {
      continue;
    }
    const int lane = longest(roles.groups, offer.problem.compute.extents);
    const Kernel kernel{.family = "narrow",
                        .lane_axis = lane,
                        .types = ProductTypes{DType::F16, offer.problem.product_types().sums},
                        .streamed = streamed,
                        .depth_axis = tap.variable};
    add_loops(forms.emplace_back(contraction_form(kernel, offer, lane)), offer,
              {AxisSet::of(row.variable)});
    return;
  }
}

void add_forms(const Offer& offer, std::vector<Form>& forms) {
  if (!offer.problem.is_product() || offer.machine.tile.narrow.groups == 0) return;
  const auto [operands, sums] = offer.problem.product_types();
  // Scaled codes may lie outside fp16's range, unless even their sums are in it.
  const bool any_range =
      is_narrow(operands) && sums != DType::F16 && has_scales(offer.problem.product().codings);
  if (!holds(DType::F16, operands) || !is_float(sums) || any_range) return;
  for (const int streamed : {0, 1}) add_form(offer, streamed, forms);
}

void check(const Kernel& kernel, const Vertex& vertex, const Machine& /*machine*/) {
  check_contraction(kernel, vertex);
  require(kernel.types->operands == DType::F16 && !vertex.accumulate,
          "the narrow unit takes fp16, and starts its sums from zero");
  for (const size_t read : {0, 1}) require_vectors(kernel, vertex, read, kernel.lane_axis);
}

/// One product for each group is too small for a GEMM call, so this works across the groups.
std::unique_ptr<DenseCode> code(const Kernel& kernel, const Vertex& vertex) {
  std::vector<DType> reads;
  for (const Operand& read : vertex.reads) reads.push_back(read.type);
  return expression_code(
      sum_of_products(reads, kernel.codings, {DType::F16, DType::F32}, vertex.writes[0].type),
      kernel, vertex);
}

}  // namespace

extern constexpr Family kNarrow = {.name = "narrow",
                                   .add_forms = add_forms,
                                   .check = check,
                                   .work = make<NarrowWork>,
                                   .code = code,
                                   .loads_as_it_stores = true};

}  // namespace quiltsim
