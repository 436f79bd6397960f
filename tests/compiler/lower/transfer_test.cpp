#include "compiler/lower/transfer.h"

#include <gtest/gtest.h>

#include <random>

#include "target/machine_file.h"

namespace quiltsim {
namespace {

constexpr int kRank = 3;
constexpr Bytes kElement = 2;

/// A tile, and an element's offset on it.
using Place = std::pair<int64_t, int64_t>;

Place place_in(const Layout& layout, const Shape& element) {
  const Shape strides = layout.local_strides();
  Place place;
  for (int dim = 0; dim < kRank; ++dim) {
    const int64_t local = element[dim] % layout.chunks[dim];
    place.first += element[dim] / layout.chunks[dim] * layout.tile_strides[dim];
    place.second += dim == layout.lane ? local / layout.group * strides[dim] + local % layout.group
                                       : local * strides[dim];
  }
  return place;
}

/// For each element that arrives, where it came from.
std::map<Place, Place> deliveries(const Transfer& transfer) {
  std::map<Place, Place> origins;
  for (const Message& message : transfer.messages) {
    const MessageShape& shape = transfer.shapes[message.shape];
    Shape counts, turn(shape.loops.size());
    for (const auto& loop : shape.loops) counts.push_back(loop.count);
    do {
      Bytes from = message.source_offset, to = message.destination_offset;
      for (size_t k = 0; k < turn.size(); ++k) {
        from += turn[k] * shape.loops[k].source_stride;
        to += turn[k] * shape.loops[k].destination_stride;
      }
      EXPECT_EQ((from | to | shape.bytes) % kWordBytes, 0);
      for (const int32_t replica : transfer.replica_offsets()) {
        for (Bytes byte = 0; byte < shape.bytes; byte += kElement) {
          const Place arrival{message.receiver + replica, (to + byte) / kElement};
          EXPECT_TRUE(
              origins.emplace(arrival, Place{message.sender, (from + byte) / kElement}).second);
        }
      }
    } while (advance(turn, counts));
  }
  return origins;
}

TEST(Transfer, DeliversExactlyTheDemandedElementsInWholeWords) {
  const Machine machine = load_machine("mk2", {});
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
    Layout source{
        .type = DType::F16, .lane = static_cast<int>(up_to(kRank) - 1), .group = 2 * up_to(2)};
    Access access;
    Shape extents;
    for (int dim = 0, tiles = 1; dim < kRank; tiles *= static_cast<int>(source.cells(dim++))) {
      const int64_t step = up_to(2), skipped = up_to(3) - 1;
      extents.push_back(up_to(5));
      source.shape.push_back(extents[dim] * step + skipped);
      source.chunks.push_back(dim == source.lane ? source.group * up_to(2) : 1 + up_to(4));
      source.tile_strides.push_back(source.cells(dim) > 1 ? tiles : 0);
      access.dims.push_back(up_to(3) == 1 ? Index::of(dim) * -step + (source.shape[dim] - 1)
                                          : Index::of(dim) * step + skipped);
    }
    extents.push_back(up_to(3));  // The read ignores this axis, so its cells share a multicast.
    Grid grid(extents);
    for (int axis = 0; axis < grid.axes; ++axis) grid.cut(axis, up_to(4));
    grid.number_tiles(static_cast<int>(up_to(grid.axes) - 1));
    const Lanes lanes{source.lane, source.group};
    const std::vector<Demand> demands = demands_of(access, source.shape, lanes, grid, {}, false);
    const Layout buffer = buffer_layout(demands, source.type, lanes);
    const auto origins = deliveries(build_transfer(demands, source, grid, false, machine));

    std::set<Place> groups;
    Shape point(extents.size());
    do {
      PerAxis cell{};
      for (int axis = 0; axis < grid.axes; ++axis) cell[axis] = point[axis] / grid.chunks[axis];
      Shape element, local;
      for (int dim = 0; dim < kRank; ++dim) {
        const int64_t group = dim == source.lane ? source.group : 1;
        element.push_back(access.dims[dim].at(point));
        local.push_back((element[dim] / group - demands[dim].at(grid, cell).start) /
                            demands[dim].step * group +
                        element[dim] % group);
      }
      const Place arrival{grid.tile_of(cell), place_in(buffer, local).second};
      ASSERT_EQ(origins.at(arrival), place_in(source, element));
      groups.emplace(arrival.first, arrival.second / source.group);
    } while (advance(point, extents));
    EXPECT_EQ(origins.size(), groups.size() * source.group);
  }
}

}  // namespace
}  // namespace quiltsim
