#include "simulator/values/strided.h"

#include <algorithm>
#include <cstring>

#include "target/cell_boxes.h"

namespace quiltsim {
namespace {

/// A run of known size compiles to a few moves, where a call would cost several times as much.
template <size_t kBytes>
void copy_runs(const MessageShape& shape, const std::byte* source, std::byte* destination) {
  for_each_run(shape, 0, 0, [source, destination](Bytes from, Bytes to) {
    std::array<std::byte, kBytes> run;
    std::memcpy(run.data(), source + from, kBytes);
    std::memcpy(destination + to, run.data(), kBytes);
  });
}

/// Drops loops of one trip, and joins those that continue their inner neighbour at both ends.
MessageShape simplified(const MessageShape& shape) {
  MessageShape result = {.bytes = shape.bytes};
  for (auto loop = shape.loops.rbegin(); loop != shape.loops.rend(); ++loop) {
    if (loop->count == 1) continue;
    const MessageShape::Loop inner =
        result.loops.empty() ? MessageShape::Loop{result.bytes, 1, 1} : result.loops.back();
    if (loop->source_stride == inner.count * inner.source_stride &&
        loop->destination_stride == inner.count * inner.destination_stride) {
      (result.loops.empty() ? result.bytes : result.loops.back().count) *= loop->count;
    } else {
      result.loops.push_back(*loop);
    }
  }
  std::ranges::reverse(result.loops);
  return result;
}

/// Adds the whole groups of a box, and then its partly used last group.
void add_pieces(const Layout& layout, const CellBox& box, std::vector<CellPiece>& pieces) {
  const Bytes width = size_of(layout.type);
  const Shape outer = row_major_strides(layout.shape);
  const Shape local = layout.local_strides();
  const Bytes lane_stride = outer[layout.lane] * width;
  CellPiece piece = {.tile = box.tile, .cell_offset = box.cell_offset, .shape = {.bytes = width}};
  std::vector<MessageShape::Loop>& loops = piece.shape.loops;
  loops.push_back({1, layout.group * lane_stride, local[layout.lane] * width});
  const int64_t lanes = box.extents[layout.lane];
  for (int dim = 0; dim < std::ssize(outer); ++dim) {
    const int64_t inside = box.first[dim] % layout.chunks[dim];
    piece.tensor_offset += box.first[dim] * outer[dim] * width;
    piece.cell_offset += (dim == layout.lane ? inside / layout.group : inside) * local[dim] * width;
    if (dim != layout.lane)
      loops.push_back({box.extents[dim], outer[dim] * width, local[dim] * width});
  }
  loops.push_back({1, lane_stride, width});

  const auto add = [&](int64_t first_group, int64_t groups, int64_t group_lanes) {
    if (groups == 0 || group_lanes == 0) return;
    loops.front().count = groups;
    loops.back().count = group_lanes;
    pieces.push_back({piece.tile, piece.tensor_offset + first_group * loops.front().source_stride,
                      piece.cell_offset + first_group * loops.front().destination_stride,
                      simplified(piece.shape)});
  };
  add(0, lanes / layout.group, layout.group);
  add(lanes / layout.group, 1, lanes % layout.group);
}

}  // namespace

MessageShape reversed(MessageShape shape) {
  for (auto& loop : shape.loops) std::swap(loop.source_stride, loop.destination_stride);
  return shape;
}

Interval source_span(const MessageShape& shape) {
  Interval span = {0, shape.bytes - 1};
  for (const MessageShape::Loop& loop : shape.loops) {
    (loop.source_stride < 0 ? span.low : span.high) += (loop.count - 1) * loop.source_stride;
  }
  return span;
}

void copy_strided(const MessageShape& shape, const std::byte* source, std::byte* destination) {
  switch (shape.bytes) {
    case 2:
      return copy_runs<2>(shape, source, destination);
    case 4:
      return copy_runs<4>(shape, source, destination);
    case 8:
      return copy_runs<8>(shape, source, destination);
    case 16:
      return copy_runs<16>(shape, source, destination);
    case 32:
      return copy_runs<32>(shape, source, destination);
    case 64:
      return copy_runs<64>(shape, source, destination);
    default:
      for_each_run(shape, 0, 0, [source, destination, bytes = shape.bytes](Bytes from, Bytes to) {
        std::memmove(destination + to, source + from, bytes);
      });
  }
}

std::vector<CellPiece> pieces_of(OffChipCopy copy) {
  if (is_packed(copy.layout.type)) copy.layout = copy.layout.as_bytes();
  std::vector<CellPiece> pieces;
  for_each_box(copy, [&](const CellBox& box) { add_pieces(copy.layout, box, pieces); });
  return pieces;
}

}  // namespace quiltsim
