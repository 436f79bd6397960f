#pragma once

#include <deque>

#include "simulator/fabric/carrier.h"
#include "simulator/fabric/channels.h"
#include "target/sends.h"

namespace quiltsim {

class Client {
 public:
  virtual ~Client() = default;
  /// Once for each of a transaction's packets. `time` may lie in the future.
  virtual void completed(int32_t subject, Cycles time) = 0;
};

struct Transaction {
  enum class Kind : std::uint8_t {
    Send,   ///< Complete when it arrives. Multicasts that follow each other keep their path.
    Write,  ///< Complete when the issuer has the acknowledgement.
    Read,   ///< Complete when the issuer has the data.
  };
  Kind kind = Kind::Send;
  Node issuer = 0;
  std::span<const Node> peers;
  int32_t network = 0;
  Cargo cargo;
  MemoryAccess memory;
  Client* client = nullptr;
  int32_t subject = 0;
};

/// The transfer engines of one chip: one for each node and network. Each issues its transactions in
/// order without waiting for them, cuts them into packets, and answers those of others.
class Engines : private Recipient, private Actor {
 public:
  Engines(const Network& network, const Machine& machine, Agenda& agenda, Carrier& carrier,
          Channels& channels);

  /// Its client hears of `packets_of(cargo)` completions.
  void issue(const Transaction& transaction, Cycles earliest);
  /// With nothing in flight, makes what follows independent of what came before.
  void forget_peers();

  const Network& network;
  const Machine& machine;
  Agenda& agenda;

 private:
  /// One packet of a transaction, and then the answer to it.
  struct Errand : Packet {
    int32_t number = 0;
    bool is_last_leg = false;
    Transaction::Kind kind = Transaction::Kind::Send;
    int32_t subject = 0;
    Client* client = nullptr;
    Cargo cargo;
    MemoryAccess memory;
  };
  struct Engine {
    Cycles free = 0;
    const Node* last_peers = nullptr;
  };

  Errand& new_errand();
  void load(Errand& errand, bool with_data, double share) const;
  void arrived(Packet& packet, Cycles time) override;
  void act(int32_t errand) override;
  void answer(Errand& errand, Cycles time);

  Carrier& carrier_;
  Channels& channels_;
  std::vector<Engine> engines_;
  std::deque<Errand> errands_;
  std::vector<Errand*> unused_;
};

}  // namespace quiltsim
