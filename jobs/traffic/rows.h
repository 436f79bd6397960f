#pragma once

#include <filesystem>

#include "simulator/traffic.h"

namespace quiltsim {

enum class TransferKind : std::uint8_t { Read, Write, Multicast };

/// A transfer by positions on the floor, as users give it.
struct PlacedTransfer {
  Cycles cycle = 0;
  TransferKind kind = TransferKind::Read;
  int64_t network = 0;
  Position issuer, peer;
  Position corner;  ///< A multicast's other one.
  Bytes bytes = 0;
};

/// Throws InputError if the machine cannot carry it.
TrafficRow row_of(const PlacedTransfer& transfer, const Network& network);

/// Throws InputError, with the line of a bad row.
std::vector<TrafficRow> read_traffic(const std::filesystem::path& path,
                                     std::optional<char> decimal_mark, const Network& network);

}  // namespace quiltsim
