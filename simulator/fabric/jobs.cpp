#include "simulator/fabric/jobs.h"

#include <utility>

namespace quiltsim {
namespace {

class ExchangeJob : public TransferJob {
 public:
  ExchangeJob(Engines& engines, Sends sends, Cycles signal_cycles)
      : TransferJob(engines),
        sends_(std::move(sends)),
        signal_cycles_(signal_cycles),
        sets_(sends_.sets.size()) {
    for (const Sends::Send& send : sends_.list) {
      const int64_t packets = packets_of(sends_.cargoes[send.cargo], engines.machine);
      expect(tile_at(send.from), packets);
      sets_[send.set].packets += packets;
    }
    for (size_t set = 0; set < sets_.size(); ++set) {
      sets_[set].closed = std::ssize(sends_.sets[set]);
      for (const Node node : sends_.sets[set]) expect(tile_at(node), 1);
    }
  }

  void open_all(Cycles time) override {
    for (int32_t k = 0; k < std::ssize(sends_.list); ++k) issue(k, time);
    for (int64_t tile = 0; tile < engines.machine.tiles; ++tile) settle(tile, time);
  }

 private:
  struct Set {
    int64_t closed = 0, packets = 0;
    Cycles known_open = 0, filled = 0;
    std::vector<int32_t> held_back;
  };
  struct Duties {
    std::vector<int32_t> sends, sets;
  };

  int32_t tile_at(Node node) const { return engines.network.tile_at(node); }

  void list_duties() {
    duties_.resize(engines.machine.tiles);
    for (int32_t k = 0; k < std::ssize(sends_.list); ++k)
      duties_[tile_at(sends_.list[k].from)].sends.push_back(k);
    for (int32_t set = 0; set < std::ssize(sets_); ++set) {
      for (const Node node : sends_.sets[set]) duties_[tile_at(node)].sets.push_back(set);
    }
  }

  void begin(int64_t tile, Cycles time) override {
    if (duties_.empty()) list_duties();
    for (const int32_t number : duties_[tile].sets) {
      Set& set = sets_[number];
      if (--set.closed > 0) continue;
      set.known_open = time + signal_cycles_;
      for (const int32_t send : set.held_back) issue(send, set.known_open);
    }
    for (const int32_t send : duties_[tile].sends) {
      Set& set = sets_[sends_.list[send].set];
      set.closed > 0 ? set.held_back.push_back(send) : issue(send, std::max(time, set.known_open));
    }
  }

  void issue(int32_t number, Cycles time) {
    const auto& [from, set, cargo, network] = sends_.list[number];
    const std::vector<Node>& nodes = sends_.sets[set];
    engines.issue({Transaction::Kind::Send,
                   from,
                   nodes.size() == 1 ? engines.network.only(nodes[0]) : nodes,
                   network,
                   sends_.cargoes[cargo],
                   {},
                   this,
                   number},
                  time);
  }

  void completed(int32_t number, Cycles time) override {
    const Sends::Send& send = sends_.list[number];
    settle(tile_at(send.from), time);
    Set& set = sets_[send.set];
    set.filled = std::max(set.filled, time);
    if (--set.packets > 0) return;
    for (const Node node : sends_.sets[send.set]) settle(tile_at(node), set.filled);
  }

  const Sends sends_;
  const Cycles signal_cycles_;
  std::vector<Set> sets_;
  std::vector<Duties> duties_;  ///< By tile.
};

class CopyJob : public TransferJob {
 public:
  CopyJob(Engines& engines, const std::vector<CopyParcels>& copies)
      : TransferJob(engines), transactions_(engines.machine.tiles) {
    for (const CopyParcels& copy : copies) {
      for (const Parcel& parcel : copy.parcels) add(copy.port, copy.direction, parcel);
    }
  }

 private:
  /// Remote memory only answers, while the host and other chips send of their own accord.
  void add(Port port, Direction direction, const Parcel& parcel) {
    using enum Transaction::Kind;
    const auto [gateway, network, channel] = parcel.passage;
    const bool remote = port == Port::Remote, loads = direction == Direction::Load;
    const Node tile = engines.network.node_of(parcel.tile);
    const auto [issuer, peer] =
        !remote && loads ? std::pair(gateway, tile) : std::pair(tile, gateway);
    transactions_[parcel.tile].push_back(
        {!remote ? Send
         : loads ? Read
                 : Write,
         issuer,
         engines.network.only(peer),
         network,
         parcel.cargo,
         {remote ? channel : -1, parcel.address, parcel.memory_bytes},
         this,
         static_cast<int32_t>(parcel.tile)});
    expect(parcel.tile, packets_of(parcel.cargo, engines.machine));
  }

  void begin(int64_t tile, Cycles time) override {
    for (const Transaction& transaction : std::exchange(transactions_[tile], {}))
      engines.issue(transaction, time);
  }

  void completed(int32_t tile, Cycles time) override { settle(tile, time); }

  std::vector<std::vector<Transaction>> transactions_;  ///< By tile.
};

}  // namespace

TransferJob::TransferJob(Engines& engines)
    : engines(engines), parts_(engines.machine.tiles), tiles_left_(engines.machine.tiles) {}

void TransferJob::follow(const JobPtr& self, TransferJob& earlier) {
  earlier.followers_.push_back(self);
  for (int64_t tile = 0; tile < std::ssize(parts_); ++tile) {
    const std::optional<Cycles> end = earlier.end_of(tile);
    parts_[tile].gates += end ? 0 : 1;
    parts_[tile].time = std::max(parts_[tile].time, end.value_or(0));
  }
}

void TransferJob::open(int64_t tile, Cycles time) {
  Part& part = parts_[tile];
  part.time = std::max(part.time, time);
  if (--part.gates == 0) engines.agenda.add(part.time, *this, static_cast<int32_t>(tile));
}

void TransferJob::open_all(Cycles time) {
  for (int64_t tile = 0; tile < std::ssize(parts_); ++tile) {
    begin(tile, time);
    settle(tile, time);
  }
}

void TransferJob::act(int32_t tile) {
  begin(tile, engines.agenda.now());
  settle(tile, engines.agenda.now());
}

void TransferJob::settle(int64_t tile, Cycles time) {
  Part& part = parts_[tile];
  part.time = std::max(part.time, time);
  if (--part.events > 0) return;
  --tiles_left_;
  end_ = std::max(end_, part.time);
  for (const JobPtr& follower : followers_) follower->open(tile, part.time);
  if (listener) listener(tile);
}

JobPtr exchange_job(Engines& engines, Sends sends, Cycles signal_cycles) {
  return std::make_shared<ExchangeJob>(engines, std::move(sends), signal_cycles);
}

JobPtr copy_job(Engines& engines, const std::vector<CopyParcels>& copies) {
  return std::make_shared<CopyJob>(engines, copies);
}

}  // namespace quiltsim
