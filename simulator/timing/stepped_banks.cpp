#include "simulator/timing/stepped_banks.h"

#include <algorithm>

#include "vertices/vertices.h"

namespace quiltsim {

OperandBanks::OperandBanks(const Kernel& kernel, const Vertex& vertex,
                           std::span<const Address> operands, Bytes bank_bytes)
    : vertex_(vertex),
      operands_(operands),
      bank_bytes_(bank_bytes),
      copies_(!kernel.streamed),
      trip_axes_(AxisSet::first(vertex.extents.size())) {
  streamed_ = reads_beside_stores(kernel);
  if (!kernel.streamed) return;
  trip_axes_ = vertex.reads[*kernel.streamed].access.axes() -
               vertex.reads[1 - *kernel.streamed].access.axes() - kernel.reduced;
}

bool OperandBanks::applies_to(const LoopBody& body) const {
  // A staging copy before a copy kernel loads and stores in bundles of their own.
  return !streamed_.empty() && (copies_ ? body.stores == 0 : body.matrix || body.narrow);
}

bool OperandBanks::collide(double pass, double trip) const {
  Point point(kMaxRank);
  move(point, AxisSet::first(vertex_.extents.size()) - trip_axes_, pass);
  move(point, trip_axes_, trip);
  const std::optional<int64_t> written = bank_of(vertex_.reads.size(), point);
  return std::ranges::any_of(streamed_, [&](size_t k) { return bank_of(k, point) == written; });
}

void OperandBanks::move(Point& point, AxisSet axes, double share) const {
  auto flat = static_cast<int64_t>(share * static_cast<double>(volume(vertex_.extents, axes)));
  for (int axis = static_cast<int>(vertex_.extents.size()) - 1; axis >= 0; --axis) {
    if (!axes.has(axis)) continue;
    point[axis] = flat % vertex_.extents[axis];
    flat /= vertex_.extents[axis];
  }
}

std::optional<int64_t> OperandBanks::bank_of(size_t operand, Point point) const {
  const auto& [type, access, group, group_stride] =
      operand < vertex_.reads.size() ? vertex_.reads[operand] : vertex_.writes[0];
  point.resize(kMaxRank + access.digits.size());
  access.complete(point);
  for (const auto& [index, size] : access.guards) {
    if (const int64_t at = index.at(point); at < 0 || at >= size) return {};
  }
  const int64_t lane = access.dims[1].at(point);
  const int64_t element = access.dims[0].at(point) + lane / group * group_stride + lane % group;
  return (operands_[operand] + element * bits_of(type) / 8) / bank_bytes_;
}

}  // namespace quiltsim
