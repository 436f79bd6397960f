#pragma once

#include "target/program.h"

namespace quiltsim {

/// The same copy in the other direction.
MessageShape reversed(MessageShape shape);

/// The lowest and highest offsets that a copy reads.
Interval source_span(const MessageShape& shape);

void copy_strided(const MessageShape& shape, const std::byte* source, std::byte* destination);

/// Visits each of the copy's runs, as (source offset, destination offset), from loop `level` in.
template <typename Visit>
void for_each_run(const MessageShape& shape, Bytes source, Bytes destination, const Visit& visit,
                  size_t level = 0) {
  if (level == shape.loops.size()) return visit(source, destination);
  const auto [count, source_stride, destination_stride] = shape.loops[level];
  if (level + 1 == shape.loops.size()) {
    for (int64_t k = 0; k < count; ++k) {
      visit(source + k * source_stride, destination + k * destination_stride);
    }
    return;
  }
  for (int64_t k = 0; k < count; ++k) {
    for_each_run(shape, source + k * source_stride, destination + k * destination_stride, visit,
                 level + 1);
  }
}

/// Part of a cell, as a copy from the row-major tensor into the cell. It covers no padding.
struct CellPiece {
  int64_t tile = 0;
  Bytes tensor_offset = 0;
  Bytes cell_offset = 0;
  MessageShape shape;
};

/// Pieces that cover each of the copy's elements once. A packed type's come from the tensor that is
/// packed along the lanes.
std::vector<CellPiece> pieces_of(OffChipCopy copy);

/// Visits each run of a copy's elements as (tile, address, bytes).
template <typename Visit>
void for_each_run(const OffChipCopy& copy, Visit visit) {
  for (const CellPiece& piece : pieces_of(copy)) {
    for_each_run(piece.shape, 0, copy.address + piece.cell_offset,
                 [&](Bytes, Address run) { visit(piece.tile, run, piece.shape.bytes); });
  }
}

}  // namespace quiltsim
