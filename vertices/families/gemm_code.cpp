#include "vertices/families/gemm_code.h"

#include <dnnl.h>
#include <omp.h>

#include <algorithm>

#include "vertices/families/contraction.h"
#include "vertices/simd.h"

namespace quiltsim {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 28;
/// Narrow partial sums are rounded after each pass of this many products.
constexpr int64_t kProductsPerRounding = 16;
/// This many products of bytes, less their zero points, have an exact sum in fp32.
constexpr int64_t kExactProducts = 256;

class GemmCode : public DenseCode {
 public:
  GemmCode(const Kernel& kernel, const Vertex& vertex)
      : streamed_(*kernel.streamed),
        accumulate_(vertex.accumulate),
        types_(*kernel.types),
        rounds_(types_.sums != vertex.writes[0].type) {
    const Roles roles(vertex.reads[streamed_].access, vertex.reads[1 - streamed_].access,
                      all_axes(vertex), kernel.reduced);
    groups_ = volume(vertex.extents, roles.groups);
    m_ = volume(vertex.extents, roles.positions);
    n_ = volume(vertex.extents, roles.outputs);
    k_ = volume(vertex.extents, kernel.reduced);
    require(groups_ * std::max({m_ * n_, m_ * k_, n_ * k_}) <= kMostElements,
            "one tile would hold over 2^28 elements of a product at once");
    const AxisOrder groups = order_of(roles.groups, kernel.lane_axis);
    const AxisOrder positions = order_of(roles.positions, kernel.lane_axis);
    const AxisOrder outputs = order_of(roles.outputs, kernel.lane_axis);
    const AxisOrder depth = order_of(kernel.reduced, kernel.depth_axis);
    std::vector<int> operand_of(vertex.reads.size());
    for (const int k : {0, 1}) {
      codings_[k] = coding_of(kernel.codings, k);
      converts_[k] = converts(kernel, k, vertex.reads[k].type);
      for (const int read : {k, codings_[k].zero_point.value_or(k), codings_[k].scale.value_or(k)})
        operand_of[read] = k;
    }
    for (size_t k = 0; k < vertex.reads.size(); ++k) {
      views.emplace_back(vertex.reads[k], vertex.extents,
                         groups + (operand_of[k] == streamed_ ? positions : outputs) + depth);
    }
    views.emplace_back(vertex.writes[0], vertex.extents, groups + positions + outputs);
  }

  void run(std::byte* sram, std::span<const Address> operands,
           std::span<std::byte> scratch) const override {
    // Tiles already run in parallel.
    thread_local const bool single = (omp_set_num_threads(1), true);
    static_cast<void>(single);
    Workspace workspace(scratch);
    const float* a = decoded(streamed_, sram, operands, workspace);
    const float* b = decoded(1 - streamed_, sram, operands, workspace);
    const DenseView& output = views.back();
    const Elements sums = accumulate_ ? output.load(sram + operands.back(), workspace)
                                      : workspace.values(types_.sums, output.count());
    if (is_float(types_.sums)) {
      const int64_t slice = types_.sums == DType::F32 ? k_ : kProductsPerRounding;
      for (int64_t done = 0; done < k_; done += slice) {
        multiply(a + done, b + done, std::min(slice, k_ - done), accumulate_ || done > 0, sums);
        sums.round();
      }
    } else {
      if (!accumulate_) sums.fill({});
      const Elements part = workspace.values(DType::F32, sums.count);
      for (int64_t done = 0; done < k_; done += kExactProducts) {
        multiply(a + done, b + done, std::min(kExactProducts, k_ - done), false, part);
        for (size_t i = 0; i < sums.count; ++i)
          sums.integers()[i] += static_cast<int64_t>(part.reals()[i]);
      }
    }
    if (rounds_) workspace.pass_through_scratch(sums.data, sums.count * sizeof(float));
    output.store(sums, sram + operands.back(), workspace);
  }

 private:
  const float* decoded(int operand, const std::byte* sram, std::span<const Address> operands,
                       Workspace& workspace) const {
    const auto load = [&](int k, bool through_scratch = false) {
      return views[k].load_floats(sram + operands[k], workspace, through_scratch);
    };
    const Elements values = {types_.operands, views[operand].count(),
                             load(operand, staged[operand] || converts_[operand])};
    const auto [zero_point, scale] = codings_[operand];
    float* const reals = values.reals();
    if (zero_point) simd::apply(Fn::Sub, reals, load(*zero_point), reals, values.count);
    if (scale) simd::apply(Fn::Mul, reals, load(*scale), reals, values.count);
    if (scale && !is_narrow(types_.operands)) values.round();
    return reals;
  }

  void multiply(const float* a, const float* b, int64_t depth, bool adds,
                const Elements& sums) const {
    for (int64_t group = 0; group < groups_; ++group) {
      const auto status =
          dnnl_sgemm('N', 'T', m_, n_, depth, 1, a + group * m_ * k_, k_, b + group * n_ * k_, k_,
                     adds ? 1 : 0, sums.reals() + group * m_ * n_, n_);
      ensure(status == dnnl_success, "a matrix product failed");
    }
  }

  int streamed_;
  bool accumulate_;
  ProductTypes types_;
  bool rounds_;
  std::array<Coding, 2> codings_;
  std::array<bool, 2> converts_{};
  int64_t groups_ = 0, m_ = 0, n_ = 0, k_ = 0;
};

}  // namespace

std::unique_ptr<DenseCode> gemm_code(const Kernel& kernel, const Vertex& vertex) {
  return std::make_unique<GemmCode>(kernel, vertex);
}

}  // namespace quiltsim
