#include "vertices/families/gemm_code.h"

#include <dnnl.h>
#include <omp.h>

#include <algorithm>

#include "vertices/families/contraction.h"

namespace quiltsim {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 28;
/// Narrow partial sums are rounded after each pass of this many products.
constexpr int64_t kProductsPerRounding = 16;

class GemmCode : public DenseCode {
 public:
  GemmCode(const Kernel& kernel, const Vertex& vertex)
      : streamed_(*kernel.streamed),
        accumulate_(vertex.accumulate),
        sum_type_(kernel.types->sums),
        rounds_(sum_type_ != vertex.writes[0].type) {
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
    for (int k = 0; k < 2; ++k) {
      views.emplace_back(vertex.reads[k], vertex.extents,
                         groups + (k == streamed_ ? positions : outputs) + depth);
    }
    views.emplace_back(vertex.writes[0], vertex.extents, groups + positions + outputs);
  }

  void run(std::byte* sram, std::span<const Address> operands,
           std::span<std::byte> scratch) const override {
    // Tiles already run in parallel.
    thread_local const bool single = (omp_set_num_threads(1), true);
    static_cast<void>(single);
    Workspace workspace(scratch);
    const float* a = read(streamed_, sram, operands, workspace).reals();
    const float* b = read(1 - streamed_, sram, operands, workspace).reals();
    const Elements sums = accumulate_ ? views[2].load(sram + operands[2], workspace)
                                      : workspace.values(sum_type_, views[2].count());
    const int64_t slice = sum_type_ == DType::F32 ? k_ : kProductsPerRounding;
    for (int64_t done = 0; done < k_; done += slice) {
      for (int64_t group = 0; group < groups_; ++group) {
        const auto status =
            dnnl_sgemm('N', 'T', m_, n_, std::min(slice, k_ - done), 1, a + group * m_ * k_ + done,
                       k_, b + group * n_ * k_ + done, k_, accumulate_ || done > 0 ? 1 : 0,
                       sums.reals() + group * m_ * n_, n_);
        ensure(status == dnnl_success, "a matrix product failed");
      }
      sums.round();
    }
    if (rounds_) workspace.pass_through_scratch(sums.data, sums.count * sizeof(float));
    views[2].store(sums, sram + operands[2], workspace);
  }

 private:
  int streamed_;
  bool accumulate_;
  DType sum_type_;
  bool rounds_;
  int64_t groups_ = 0, m_ = 0, n_ = 0, k_ = 0;
};

}  // namespace

std::unique_ptr<DenseCode> gemm_code(const Kernel& kernel, const Vertex& vertex) {
  return std::make_unique<GemmCode>(kernel, vertex);
}

}  // namespace quiltsim
