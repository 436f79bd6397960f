#pragma once

#include "target/gateways.h"
#include "target/remote_order.h"

// What a step asks of a fabric that sends packets: who sends how much to whom. It holds no times.

namespace quiltsim {

struct Cargo {
  Bytes bytes = 0;
  int64_t runs = 1;          ///< Contiguous at both ends. Each has a header of its own.
  int64_t instructions = 1;  ///< That its issuer needs.
};

/// The packets that a cargo is cut into, and the flits that they make in all.
int64_t packets_of(const Cargo& cargo, const Machine& machine);
int64_t flits_of(const Cargo& cargo, const Machine& machine);

/// One full cell of a copy. `order` is null unless the far end is remote memory.
Cargo cargo_of_cell(const OffChipCopy& copy, const RemoteOrder* order, int64_t replicas);
/// What remote memory spends on `bytes` whose runs are as long as those of `cargo`.
Bytes in_whole_bursts(Bytes bytes, const Cargo& cargo, const Machine& machine);

/// The messages of an exchange, in order, with a send for each multicast that one needs.
struct Sends {
  struct Send {
    Node from = 0;
    int32_t set = 0, cargo = 0, network = 0;
  };

  void add(const Transfer& transfer, int32_t sender_shift, int32_t receiver_shift,
           const Network& network, const Machine& machine);

  std::vector<Send> list;
  std::vector<std::vector<Node>> sets;
  std::vector<Cargo> cargoes;
};

Sends sends_of(const Program& program, const ExchangeStep& step, const Network& network,
               const Machine& machine);

/// Part of an off-chip copy that goes between one tile and one gateway.
struct Parcel {
  int64_t tile = 0;
  Passage passage;
  Cargo cargo;
  Address address = 0;     ///< Within its channel of remote memory.
  Bytes memory_bytes = 0;  ///< In whole bursts.
};

/// The pages in which a tensor goes round the channels of remote memory.
Bytes page_bytes(const Machine& machine);

/// Each tile's are in the order of its memory.
std::vector<Parcel> parcels_of(const OffChipCopy& copy, const RemoteOrder* order, int64_t replicas,
                               Passages& passages, const Machine& machine);

}  // namespace quiltsim
