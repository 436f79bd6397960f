#pragma once

#include "target/cell_boxes.h"

namespace quiltsim {

/// How a tensor lies in remote memory, which follows from the copies that touch it.
///
/// If they all have one layout, and their windows do not overlap, it lies cell by cell, each in a
/// channel near its tile. Otherwise it lies as one cell with the lanes of its first copy, in pages
/// that go round the channels; a copy with other lanes then moves in short runs.
class RemoteOrder {
 public:
  RemoteOrder(Shape shape, Address address) : address_(address) { whole_.shape = std::move(shape); }

  /// Call it for each copy before anything else.
  void note(const OffChipCopy& copy);

  bool by_cell() const { return by_cell_; }
  Address address() const { return address_; }
  /// The bytes that are contiguous in both memories, when a box of these extents moves.
  Bytes run_bytes(const OffChipCopy& copy, const Shape& extents) const;
  /// From the tensor's start to an element of the copy's layout. A window must be resolved.
  Bytes offset_of(const OffChipCopy& copy, Shape position) const;

 private:
  Address address_;
  std::optional<Layout> first_;
  Layout whole_;
  bool by_cell_ = true;
};

/// For each remote tensor. A stage's tensors follow each other from address 0.
Table<RemoteId, RemoteOrder> remote_orders(const Program& program);

/// Null unless the copy's far end is one of these tensors.
inline const RemoteOrder* order_of(const OffChipCopy& copy,
                                   const Table<RemoteId, RemoteOrder>& orders) {
  const auto* remote = std::get_if<RemoteId>(&copy.endpoint);
  return remote && remote->valid() ? &orders[*remote] : nullptr;
}

}  // namespace quiltsim
