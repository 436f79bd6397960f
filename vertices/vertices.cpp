#include "vertices/vertices.h"

#include <algorithm>

#include "vertices/families.h"
#include "vertices/slabs.h"

namespace quiltsim {
namespace {

// Far above what a tile's SRAM can serve, and low enough that no index arithmetic overflows.
constexpr int64_t kMostPoints = int64_t{1} << 40;
constexpr int64_t kLargestNumber = int64_t{1} << 41;
constexpr size_t kMostDigits = 32;

void check_index(const Index& index, const Vertex& vertex, const Access& access, size_t digits) {
  double reach = std::abs(static_cast<double>(index.offset));
  for (const auto& [variable, coefficient] : index.terms) {
    const bool is_axis = variable >= 0 && variable < std::ssize(vertex.extents);
    require(is_axis || (variable >= kMaxRank && variable < kMaxRank + digits),
            "a vertex uses a variable that does not exist");
    const int64_t values =
        is_axis ? vertex.extents[variable] : access.digits[variable - kMaxRank].modulus;
    reach += std::abs(static_cast<double>(coefficient)) * static_cast<double>(values);
  }
  require(reach < kLargestNumber, "a vertex's index is too large");
}

void check_operand(const Operand& operand, const Vertex& vertex) {
  const Access& access = operand.access;
  require(operand.type != DType::F64 && operand.type != DType::BF16, "tiles hold no {}",
          name_of(operand.type));
  require(access.dims.size() == 2 && access.digits.size() <= kMostDigits && operand.group > 0 &&
              operand.group_stride >= 0 && operand.group_stride < (1 << 30),
          "a vertex's operand is malformed");
  for (size_t k = 0; k < access.digits.size(); ++k) {
    const Digit& digit = access.digits[k];
    require(digit.divisor > 0 && digit.modulus > 0, "a vertex divides by a number below 1");
    check_index(digit.base, vertex, access, k);
  }
  for (const Index& index : access.dims) check_index(index, vertex, access, access.digits.size());
  for (const Guard& guard : access.guards) {
    check_index(guard.index, vertex, access, access.digits.size());
  }
  const Interval lanes = range_of(access.dims[1], access.ranges(box_of(vertex.extents)));
  require(std::max(-lanes.low, lanes.high) < (int64_t{1} << 32), "a vertex reaches outside SRAM");
}

/// Rearranges a read into a dense array: a load and a store for each vector.
std::vector<Phase> staging(const Kernel& kernel, const Vertex& vertex, const Operand& read,
                           const Machine& machine) {
  const auto* contraction = std::get_if<ContractKernel>(&kernel.body);
  const int64_t lanes = lanes_of(read.type, machine);
  const AxisSet axes = read.access.axes();
  int64_t trips = vectors_over(vertex, axes, kernel.lane_axis, lanes);
  if (contraction && (contraction->method == ContractMethod::Matrix ||
                      contraction->method == ContractMethod::Swept)) {
    trips = vectors_over(vertex, axes, contraction->depth_axis, lanes);
  } else if (contraction && contraction->method == ContractMethod::Unfolded) {
    trips = volume(vertex.extents, axes - kernel.reduced) *
            ceil_div(volume(vertex.extents, kernel.reduced), lanes);
  }
  const bool by_slabs = stages_in_slabs(kernel, axes);
  const int64_t slabs = by_slabs ? slab_count(trips * machine.tile.vector_bytes,
                                              volume(vertex.extents, kernel.reduced), machine)
                                 : 1;
  const Phase first{.supervisor_instructions = kCopySupervisor,
                    .body = {.loads = 1, .stores = 1},
                    .shares = deal(machine, {.setup = kWorkerSetup + kRowSetup,
                                             .trips = ceil_div(trips, slabs)})};
  if (slabs == 1) return {first};
  const Phase later{slabs - 1, kLaterSupervisor, 0, first.body, first.shares};
  if (contraction) return {first, later};
  const int64_t results =
      vectors_over(vertex, all_axes(vertex) - kernel.reduced, kernel.lane_axis, lanes) *
      std::ssize(vertex.writes);
  const Phase restart{slabs - 1, kLaterSupervisor, 0, first.body,
                      deal(machine, {.setup = kLaterSetup, .trips = results})};
  return {first, later, restart};
}

}  // namespace

std::vector<Share> deal(const Machine& machine, Share total) {
  const int64_t workers = machine.tile.workers;
  Share share = total;
  share.rows = std::max<int64_t>(1, ceil_div(total.rows, workers));
  share.trips = ceil_div(total.trips, workers);
  share.workers = total.trips % workers == 0 ? workers : total.trips % workers;
  std::vector<Share> shares = {share};
  if (share.workers < workers) {
    share.workers = workers - share.workers;
    --share.trips;
    shares.push_back(share);
  }
  return shares;
}

int64_t vectors_over(const Vertex& vertex, AxisSet axes, int lane_axis, int64_t lanes) {
  return volume(vertex.extents, axes - AxisSet::of(lane_axis)) *
         (axes.has(lane_axis) ? ceil_div(vertex.extents[lane_axis], lanes) : 1);
}

int64_t lanes_of(DType type, const Machine& machine) {
  return std::max<int64_t>(1, machine.tile.vector_bytes / size_of(type));
}

Work describe_work(const Kernel& kernel, const Vertex& vertex, const Machine& machine) {
  Work work;
  for (size_t k = 0; k < vertex.reads.size(); ++k) {
    if (!kernel.staged[k]) continue;
    ++work.launches;
    std::ranges::copy(staging(kernel, vertex, vertex.reads[k], machine),
                      std::back_inserter(work.phases));
  }
  const std::vector<Phase> phases = std::visit(
      [&](const auto& body) { return phases_of(body, kernel, vertex, machine); }, kernel.body);
  work.phases.insert(work.phases.end(), phases.begin(), phases.end());
  return work;
}

void check(const Kernel& kernel, const Vertex& vertex) {
  const int64_t points = element_count(vertex.extents);
  require(points > 0 && points <= kMostPoints && kernel.lane_axis >= 0 &&
              kernel.lane_axis < std::ssize(vertex.extents) &&
              (kernel.reduced - all_axes(vertex)).empty() &&
              kernel.staged.size() == vertex.reads.size() && !vertex.writes.empty() &&
              vertex.origin >= 0 && vertex.origin < kLargestNumber,
          "a vertex does not match its kernel");
  for (const Operand& read : vertex.reads) check_operand(read, vertex);
  for (const Operand& write : vertex.writes) {
    check_operand(write, vertex);
    require(write.access.guards.empty(), "a vertex guards a write");
  }
  std::visit([&](const auto& body) { check(body, kernel, vertex); }, kernel.body);
}

std::unique_ptr<VertexCode> VertexCode::prepare(const Kernel& kernel, const Vertex& vertex) {
  return std::visit([&](const auto& body) { return code_for(body, kernel, vertex); }, kernel.body);
}

}  // namespace quiltsim
