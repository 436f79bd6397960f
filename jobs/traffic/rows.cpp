#include "jobs/traffic/rows.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <cmath>

#include "jobs/csv_table.h"
#include "jobs/settings/values.h"
#include "target/error.h"

namespace quiltsim {
namespace {

constexpr int kMostMebibytes = 128;
constexpr int64_t kMostCoordinate = 1 << 20;
constexpr Bytes kMostBytesInARow = Bytes{1} << 30;
/// Bounds the packets, and so the time and the memory.
constexpr Bytes kMostBytesInAll = Bytes{1} << 36;

/// Of the channels that have a port at this place, the one that lists it soonest.
void find_gateway(Position place, const Network& network, TrafficRow& row) {
  size_t soonest = SIZE_MAX;
  for (int32_t channel = 0; channel < std::ssize(network.channels); ++channel) {
    const std::vector<Gateway>& ports = network.channels[channel];
    const size_t k = std::ranges::find(ports, place, &Gateway::position) - ports.begin();
    if (k == ports.size() || k >= soonest) continue;
    soonest = k;
    row.peers = {ports[k].node};
    row.channel = channel;
  }
}

PlacedTransfer transfer_of(const CsvTable::Row& row) {
  const auto whole = [&](const char* column, int64_t most) {
    const double value = row.number(column).value_or(-1);
    require(!row.cell(column).empty(), "{} is empty", column);
    require(value >= 0 && value <= static_cast<double>(most) && value == std::floor(value),
            "{} is '{}', which is not a whole number from 0 to {}", column, row.cell(column), most);
    return static_cast<int64_t>(value);
  };
  const auto position = [&](const char* x, const char* y) {
    return Position{static_cast<int32_t>(whole(x, kMostCoordinate)),
                    static_cast<int32_t>(whole(y, kMostCoordinate))};
  };
  const auto kind = static_cast<TransferKind>(
      parse_choice(boost::to_lower_copy(row.cell("kind")), {"read", "write", "multicast"}));
  const bool multicasts = kind == TransferKind::Multicast;
  require(multicasts || (row.cell("peer_x2") + row.cell("peer_y2")).empty(),
          "only a multicast has peer_x2 and peer_y2");
  return {
      whole("cycle", kMaxElements),      kind,
      whole("network", kMostCoordinate), position("x", "y"),
      position("peer_x", "peer_y"),      multicasts ? position("peer_x2", "peer_y2") : Position{},
      whole("bytes", kMostBytesInARow)};
}

}  // namespace

TrafficRow row_of(const PlacedTransfer& transfer, const Network& network) {
  const auto& [cycle, kind, way, issuer, peer, corner, bytes] = transfer;
  const Floor& floor = network.floor;
  require(way < network.networks, "network is {}, but the machine's last is {}", way,
          network.networks - 1);
  require(bytes > 0, "bytes is 0");
  require(floor.can_hold_tile(issuer), "no tile can lie at {},{}", issuer.x, issuer.y);
  TrafficRow row{cycle, kind == TransferKind::Read, static_cast<int32_t>(way),
                 floor.router_at(issuer)};
  row.bytes = bytes;
  if (kind != TransferKind::Multicast) {
    floor.can_hold_tile(peer) ? row.peers.push_back(floor.router_at(peer))
                              : find_gateway(peer, network, row);
    require(!row.peers.empty(), "{},{} is neither a tile nor a port of remote memory", peer.x,
            peer.y);
    return row;
  }
  for (const Position each : {peer, corner})
    require(floor.can_hold_tile(each), "no tile can lie at the corner {},{}", each.x, each.y);
  for (int32_t y = std::min(peer.y, corner.y); y <= std::max(peer.y, corner.y); ++y) {
    for (int32_t x = std::min(peer.x, corner.x); x <= std::max(peer.x, corner.x); ++x) {
      if (floor.can_hold_tile({x, y})) row.peers.push_back(floor.router_at({x, y}));
    }
  }
  return row;
}

std::vector<TrafficRow> read_traffic(const std::filesystem::path& path,
                                     std::optional<char> decimal_mark, const Network& network) {
  const CsvTable table(
      path,
      {.needed =
           {{"cycle"}, {"kind"}, {"network"}, {"x"}, {"y"}, {"peer_x"}, {"peer_y"}, {"bytes"}},
       .header = "cycle, kind, network, x, y, peer_x, peer_y and bytes",
       .text_columns = {"kind"},
       .number_columns = {"cycle", "network", "x", "y", "peer_x", "peer_y", "peer_x2", "peer_y2",
                          "bytes"},
       .most_mebibytes = kMostMebibytes},
      decimal_mark);
  std::vector<TrafficRow> rows;
  Bytes bytes = 0;
  table.for_each_row([&](const CsvTable::Row& row) {
    bytes += rows.emplace_back(row_of(transfer_of(row), network)).bytes;
    require(bytes <= kMostBytesInAll, "the transfers are above the limit of 64 GiB in all");
  });
  return rows;
}

}  // namespace quiltsim
