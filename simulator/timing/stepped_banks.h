#pragma once

#include <span>

#include "target/program.h"
#include "vertices/work.h"

namespace quiltsim {

/// Where a vertex's operands lie, for the instructions that read one and write another in the same
/// clock: those of the matrix and narrow units, and of copies. Others make one access a bundle.
/// The load and store of one partial sum are taken to go to the two halves of an interleaved bank,
/// and staged operands, which have no address, to lie apart.
class OperandBanks {
 public:
  /// `operands` holds the reads' addresses, then the writes'. All must outlive this.
  OperandBanks(const Kernel& kernel, const Vertex& vertex, std::span<const Address> operands,
               Bytes bank_bytes);

  bool applies_to(const LoopBody& body) const;
  /// Whether both accesses fall in one bank, at these shares of the passes and of a pass's trips.
  bool collide(double pass, double trip) const;

 private:
  using Point = std::vector<int64_t>;
  void move(Point& point, AxisSet axes, double share) const;
  /// Nothing at padding.
  std::optional<int64_t> bank_of(size_t operand, Point point) const;

  const Vertex& vertex_;
  std::span<const Address> operands_;
  Bytes bank_bytes_;
  bool copies_ = false;
  std::vector<size_t> streamed_;  ///< The reads that go with the write.
  AxisSet trip_axes_;
};

}  // namespace quiltsim
