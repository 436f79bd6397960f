#include "target/sends.h"

#include <algorithm>

namespace quiltsim {
namespace {

/// A tile's data is shared among its passages only in parcels of at least this.
constexpr Bytes kLeastShare = 512;

class Packer {
 public:
  Packer(const OffChipCopy& copy, const RemoteOrder* order, int64_t replicas, Passages& passages,
         const Machine& machine)
      : copy_(copy),
        layout_(copy.layout),
        order_(order),
        parts_(copy.round ? replicas : 1),
        passages_(passages),
        machine_(machine),
        page_(page_bytes(machine)) {}

  void add(const CellBox& box) {
    Shape padded = box.extents;
    padded[layout_.lane] = round_up(padded[layout_.lane], layout_.group);
    const Bytes bytes = ceil_div(bytes_of(layout_.type, element_count(padded)), parts_);
    run_ = order_ ? order_->run_bytes(copy_, box.extents) : bytes;
    order_ && !order_->by_cell() ? add_pages(box, padded, bytes) : add_shares(box, bytes);
  }

  std::vector<Parcel> parcels;

 private:
  void add(int64_t tile, const Passage& passage, Bytes bytes, Address address) {
    const int64_t runs = ceil_div(bytes, run_);
    const Cargo cargo = {bytes, runs, runs};
    parcels.push_back({tile, passage, cargo, address, in_whole_bursts(bytes, cargo, machine_)});
  }

  void add_shares(const CellBox& box, Bytes bytes) {
    const std::span near = passages_.nearest(port_of(copy_.endpoint), copy_.direction, box.tile);
    const auto shares = std::ssize(near);
    const int64_t count =
        std::min(round_up(ceil_div(bytes, page_), shares), ceil_div(bytes, kLeastShare));
    const Bytes size = round_up(ceil_div(bytes, count), machine_.exchange.bytes_per_cycle);
    for (int64_t k = 0; k * size < bytes; ++k) {
      const Passage& passage = near[(box.tile + k) % shares];
      if (passage.channel >= std::ssize(filled_)) filled_.resize(passage.channel + 1);
      add(box.tile, passage, std::min(size, bytes - k * size), filled_[passage.channel]);
      filled_[passage.channel] += parcels.back().cargo.bytes;
    }
  }

  /// Runs that are far shorter than a page travel together, from the channel of the first.
  void add_pages(const CellBox& box, const Shape& padded, Bytes bytes) {
    const std::span channels = passages_.to_channels(copy_.direction, box.tile);
    for (Bytes done = 0; done < bytes; done += parcels.back().cargo.bytes) {
      const Address address =
          order_->address() + order_->offset_of(copy_, position_at(box, padded, done));
      const Bytes size = run_ >= kLeastShare ? std::min(run_ - done % run_, page_ - address % page_)
                                             : std::max<Bytes>(page_ / run_, 1) * run_;
      const auto [row, channel] = std::div(address / page_, std::ssize(channels));
      add(box.tile, channels[channel], std::min(size, bytes - done), row * page_ + address % page_);
    }
  }

  /// The element that lies `offset` into a box, in the order of a cell.
  Shape position_at(const CellBox& box, const Shape& padded, Bytes offset) const {
    int64_t rest = elements_in(offset, layout_.type);
    Shape position = box.first;
    position[layout_.lane] += rest % layout_.group;
    rest /= layout_.group;
    for (auto dim = std::ssize(padded) - 1; dim >= 0; --dim) {
      if (dim == layout_.lane) continue;
      position[dim] += rest % padded[dim];
      rest /= padded[dim];
    }
    position[layout_.lane] += rest * layout_.group;
    return position;
  }

  const OffChipCopy& copy_;
  const Layout& layout_;
  const RemoteOrder* order_;
  int64_t parts_;
  Passages& passages_;
  const Machine& machine_;
  Bytes page_, run_ = 1;
  std::vector<Bytes> filled_;  ///< By channel.
};

}  // namespace

int64_t packets_of(const Cargo& cargo, const Machine& machine) {
  const Bytes most = machine.exchange.packet_bytes;
  return most > 0 && cargo.bytes > most ? ceil_div(cargo.bytes, most) : 1;
}

int64_t flits_of(const Cargo& cargo, const Machine& machine) {
  return ceil_div(cargo.bytes, machine.exchange.bytes_per_cycle) +
         machine.exchange.run_cycles * std::max(cargo.runs, packets_of(cargo, machine));
}

Cargo cargo_of_cell(const OffChipCopy& copy, const RemoteOrder* order, int64_t replicas) {
  const Bytes bytes = ceil_div(copy.layout.cell_bytes(), copy.round ? replicas : 1);
  const int64_t runs = order ? ceil_div(bytes, order->run_bytes(copy, copy.layout.chunks)) : 1;
  return {bytes, runs, runs};
}

Bytes in_whole_bursts(Bytes bytes, const Cargo& cargo, const Machine& machine) {
  const Bytes run = ceil_div(cargo.bytes, cargo.runs);
  return bytes + bytes / run * (round_up(run, machine.remote.burst_bytes) - run);
}

void Sends::add(const Transfer& transfer, int32_t sender_shift, int32_t receiver_shift,
                const Network& network, const Machine& machine) {
  const auto first_cargo = static_cast<int32_t>(cargoes.size());
  for (const MessageShape& shape : transfer.shapes) {
    const int64_t runs = std::max(shape.source_runs(), shape.destination_runs());
    cargoes.push_back(
        {shape.total_bytes(), runs, std::max(shape.send_instructions(machine.exchange), runs)});
  }
  const std::vector<int32_t> offsets = transfer.replica_offsets();
  std::vector<int32_t> tiles;
  std::vector<std::pair<int32_t, int32_t>> known(machine.tiles);  // Sets, by first receiver.
  list.reserve(list.size() + transfer.messages.size());
  for (size_t k = 0; k < transfer.messages.size(); ++k) {
    const Message& message = transfer.messages[k];
    auto& [first, end] = known[message.receiver];
    if (first == end) {
      tiles = offsets;
      for (int32_t& tile : tiles) tile += message.receiver + receiver_shift;
      first = static_cast<int32_t>(sets.size());
      std::ranges::move(network.multicasts(tiles), std::back_inserter(sets));
      end = static_cast<int32_t>(sets.size());
    }
    const bool second = network.networks > 1 && !transfer.on_second_network.empty() &&
                        transfer.on_second_network[k];
    for (int32_t set = first; set < end; ++set) {
      list.push_back({network.node_of(message.sender + sender_shift), set,
                      first_cargo + message.shape, second ? 1 : 0});
    }
  }
}

Sends sends_of(const Program& program, const ExchangeStep& step, const Network& network,
               const Machine& machine) {
  Sends sends;
  for (const Move& move : step.moves)
    sends.add(program.transfers[move.transfer], move.sender_shift, 0, network, machine);
  return sends;
}

Bytes page_bytes(const Machine& machine) {
  constexpr Bytes kUsualPage = 8192;
  return machine.exchange.packet_bytes > 0 ? machine.exchange.packet_bytes : kUsualPage;
}

std::vector<Parcel> parcels_of(const OffChipCopy& copy, const RemoteOrder* order, int64_t replicas,
                               Passages& passages, const Machine& machine) {
  Packer packer(copy, order, replicas, passages, machine);
  for_each_box(copy, [&](const CellBox& box) { packer.add(box); });
  if (order && order->by_cell()) {
    const Address start =
        (order->address() + order->offset_of(copy, copy.layout.shape)) / passages.channels();
    for (Parcel& parcel : packer.parcels) parcel.address += start;
  }
  return std::move(packer.parcels);
}

}  // namespace quiltsim
