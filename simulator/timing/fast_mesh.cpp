#include <algorithm>
#include <array>

#include "simulator/timing/floorplan.h"
#include "simulator/timing/models.h"

namespace quiltsim {
namespace {

struct Place {
  int32_t tile = 0;
  int32_t x = 0;
  int32_t y = 0;
};

/// The receivers of a message, and the rows that its tree must reach in each of their columns.
struct Destinations {
  struct Column {
    int32_t x = 0;
    int32_t top = 0;
    int32_t bottom = 0;
  };
  std::vector<Place> places;
  std::vector<Column> columns;  ///< From left to right.
};

/// Messages go along their sender's row, then along each receiver's column. Every link and port
/// serves them in program order, and a message that must wait for one is buffered in the router.
class Mesh {
 public:
  explicit Mesh(const Machine& machine)
      : exchange_(machine.exchange),
        floorplan_(machine),
        width_(floorplan_.width()),
        head_(width_ * floorplan_.height()),
        send_free_(machine.tiles),
        receive_free_(machine.tiles),
        finish_(machine.tiles) {
    link_free_.fill(std::vector<Cycles>(head_.size()));
    for (int64_t hops = 0; hops <= width_ + floorplan_.height() - 2; ++hops) {
      latency_.push_back(floorplan_.mesh_latency(hops));
    }
  }

  void send(const Transfer& transfer, int32_t sender_shift) {
    const auto holds = port_cycles(transfer, exchange_.bytes_per_cycle, exchange_.run_cycles);
    const std::vector<int32_t> offsets = transfer.replica_offsets();
    std::vector<Destinations> sets(finish_.size());
    for (const Message& message : transfer.messages) {
      Destinations& set = sets[message.receiver];
      if (set.places.empty()) set = destinations(message.receiver, offsets);
      route(place_of(message.sender + sender_shift), set, holds[message.shape]);
    }
  }

  TileCycles finish() && { return std::move(finish_); }

 private:
  enum Heading : std::uint8_t { kEast, kWest, kSouth, kNorth };

  Place place_of(int32_t tile) const {
    return {tile, static_cast<int32_t>(tile % width_), static_cast<int32_t>(tile / width_)};
  }

  Destinations destinations(int32_t first, const std::vector<int32_t>& offsets) const {
    Destinations set;
    for (const int32_t offset : offsets) set.places.push_back(place_of(first + offset));
    std::ranges::sort(set.places, {}, [](const Place& at) { return std::pair(at.x, at.y); });
    for (const auto& [tile, x, y] : set.places) {
      if (set.columns.empty() || set.columns.back().x != x) set.columns.push_back({x, y, y});
      set.columns.back().bottom = y;
    }
    return set;
  }

  /// Takes the message's head over `hops` links, if that is positive.
  void advance(int64_t router, Heading heading, int64_t hops, Cycles hold) {
    const int64_t step = std::array<int64_t, 4>{1, -1, width_, -width_}[heading];
    Cycles* const free = link_free_[heading].data();
    for (Cycles time = head_[router]; hops > 0; --hops) {
      time = std::max(time, free[router]);
      free[router] = time + hold;
      router += step;
      head_[router] = time;
    }
  }

  void route(Place from, const Destinations& set, Cycles hold) {
    head_[from.tile] = send_free_[from.tile];
    send_free_[from.tile] += hold;
    finish_[from.tile] = std::max(finish_[from.tile], send_free_[from.tile]);
    advance(from.tile, kEast, set.columns.back().x - from.x, hold);
    advance(from.tile, kWest, from.x - set.columns.front().x, hold);
    for (const auto& [x, top, bottom] : set.columns) {
      advance(from.y * width_ + x, kSouth, bottom - from.y, hold);
      advance(from.y * width_ + x, kNorth, from.y - top, hold);
    }
    for (const auto& [tile, x, y] : set.places) {
      receive_free_[tile] = std::max(receive_free_[tile], head_[tile]) + hold;
      const Cycles latency = latency_[std::abs(x - from.x) + std::abs(y - from.y)];
      finish_[tile] = std::max(finish_[tile], receive_free_[tile] + latency);
    }
  }

  const Machine::Exchange& exchange_;
  const Floorplan floorplan_;
  const int64_t width_;
  std::vector<Cycles> latency_;  ///< By number of hops.
  std::vector<Cycles> head_;     ///< When the current message starts to enter each router.
  std::array<std::vector<Cycles>, 4>
      link_free_;  ///< By heading, then by the router that it leaves.
  std::vector<Cycles> send_free_;
  std::vector<Cycles> receive_free_;
  TileCycles finish_;
};

}  // namespace

TileCycles time_mesh(const Program& program, const ExchangeStep& step, const Machine& machine) {
  Mesh fabric(machine);
  for (const Move& move : step.moves) {
    fabric.send(program.transfers[move.transfer], move.sender_shift);
  }
  return std::move(fabric).finish();
}

}  // namespace quiltsim
