#include "compiler/lower/transfer.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

namespace quiltsim {
namespace {

/// The part of one box that one cell of the source holds, along one dimension.
struct Piece {
  int64_t tile = 0;
  Bytes source_offset = 0;
  Bytes destination_offset = 0;
  int64_t shape_key = 0;

  Piece operator+(const Piece& other) const {
    return {tile + other.tile, source_offset + other.source_offset,
            destination_offset + other.destination_offset, shape_key + other.shape_key};
  }
};

/// A dimension's boxes, intersected with the source's cuts. Messages are products of these.
struct Dimension {
  const Demand* demand = nullptr;
  Bytes source_stride = 0;
  Bytes destination_stride = 0;
  std::vector<std::vector<Piece>> pieces;  ///< For each box.
  std::vector<int64_t> counts;             ///< The distinct lengths of pieces.
  int64_t key_weight = 1;                  ///< A shape's key has one digit for each dimension.

  void intersect(int64_t chunk, int64_t tile_stride) {
    for (const auto& [start, first, count] : demand->boxes) {
      std::vector<Piece>& list = pieces.emplace_back();
      for (int64_t done = 0; done < count;) {
        const int64_t position = first + done * demand->step;
        const int64_t length =
            std::min(count - done, ceil_div(chunk - position % chunk, demand->step));
        const auto digit = std::ranges::find(counts, length) - counts.begin();
        if (digit == std::ssize(counts)) counts.push_back(length);
        list.push_back({position / chunk * tile_stride, position % chunk * source_stride,
                        (position - start) / demand->step * destination_stride,
                        digit * key_weight});
        done += length;
      }
    }
  }
};

class TransferBuilder {
 public:
  TransferBuilder(const std::vector<Demand>& demands, const Layout& source)
      : group_bytes_(bytes_of(source.type, source.group)) {
    const Shape from = source.local_strides();
    const Shape to =
        buffer_layout(demands, source.type, {source.lane, source.group}).local_strides();
    int64_t key_weight = 1;
    const auto add = [&](int dim, int64_t chunk) {
      Dimension& dimension = dimensions_.emplace_back();
      dimension = {&demands[dim], bytes_of(source.type, from[dim]), bytes_of(source.type, to[dim])};
      dimension.key_weight = key_weight;
      dimension.intersect(chunk, source.tile_strides[dim]);
      key_weight *= std::max<int64_t>(1, std::ssize(dimension.counts));
    };
    add(source.lane, source.chunks[source.lane] / source.group);
    for (int dim = 0; dim < std::ssize(demands); ++dim) {
      if (dim != source.lane) add(dim, source.chunks[dim]);
    }
  }

  void add_receiver(const Grid& grid, const PerAxis& cell, int64_t tile) {
    Piece common;
    lists_.clear();
    for (const Dimension& dimension : dimensions_) {
      const Demand& demand = *dimension.demand;
      const std::vector<Piece>& list =
          dimension.pieces[&demand.at(grid, cell) - demand.boxes.data()];
      if (list.empty()) return;
      if (list.size() == 1) {
        common = common + list[0];
      } else {
        lists_.push_back(&list);
      }
    }
    emit(0, common, static_cast<int32_t>(tile));
  }

  Transfer transfer;

 private:
  void emit(size_t level, const Piece& sum, int32_t receiver) {
    if (level < lists_.size()) {
      for (const Piece& piece : *lists_[level]) emit(level + 1, sum + piece, receiver);
      return;
    }
    if (sum.shape_key != last_key_) {
      const auto [place, is_new] = shape_ids_.try_emplace(sum.shape_key, transfer.shapes.size());
      if (is_new) transfer.shapes.push_back(shape_of(sum.shape_key));
      last_key_ = sum.shape_key;
      last_shape_ = place->second;
    }
    transfer.messages.push_back({static_cast<int32_t>(sum.tile), receiver,
                                 static_cast<int32_t>(sum.source_offset),
                                 static_cast<int32_t>(sum.destination_offset), last_shape_});
  }

  MessageShape shape_of(int64_t key) const {
    MessageShape shape{.bytes = group_bytes_};
    for (auto dimension = dimensions_.rbegin(); dimension != dimensions_.rend(); ++dimension) {
      const int64_t count =
          dimension->counts[key / dimension->key_weight % std::ssize(dimension->counts)];
      const Bytes from = dimension->source_stride * dimension->demand->step;
      const Bytes to = dimension->destination_stride;
      if (shape.loops.empty() && from == shape.bytes && to == shape.bytes) {
        shape.bytes *= count;
      } else if (count > 1) {
        shape.loops.insert(shape.loops.begin(), {count, from, to});
      }
    }
    return shape;
  }

  Bytes group_bytes_;
  std::vector<Dimension> dimensions_;  ///< In the order of memory.
  std::vector<const std::vector<Piece>*> lists_;
  std::unordered_map<int64_t, int32_t> shape_ids_;
  int64_t last_key_ = -1;
  int32_t last_shape_ = 0;
};

}  // namespace

Transfer build_transfer(const std::vector<Demand>& demands, const Layout& source, const Grid& grid,
                        bool paired, const Machine& machine, bool saves_code) {
  AxisSet distinct;
  for (const Demand& demand : demands) distinct = distinct | demand.axes;
  TransferBuilder builder(demands, source);
  Transfer& transfer = builder.transfer;
  transfer.paired = paired;
  for (int axis = 0; axis < grid.axes; ++axis) {
    if (!(grid.cut_axes() - distinct).has(axis)) continue;
    transfer.replicas.push_back({grid.cells[axis], grid.tile_strides[axis]});
  }
  std::ranges::sort(transfer.replicas, {}, &TileRange::stride);

  std::vector<size_t> starts = {0};
  PerAxis cell{};
  do {
    builder.add_receiver(grid, cell, grid.tile_of(cell));
    if (transfer.messages.size() > starts.back()) starts.push_back(transfer.messages.size());
  } while (next_cell(cell, grid, distinct));
  order_messages(transfer, starts, machine, saves_code);
  return std::move(transfer);
}

}  // namespace quiltsim
