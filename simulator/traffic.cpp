#include "simulator/traffic.h"

#include <map>

#include "simulator/system/fabric_module.h"

namespace quiltsim {
namespace {

/// Hands each row to the engines when its time comes, so that few packets wait at once.
class Issuers : public sc_core::sc_module, private Actor, private Client {
 public:
  SC_HAS_PROCESS(Issuers);
  Issuers(const sc_core::sc_module_name& name, std::span<const TrafficRow> rows,
          FabricModule& fabric, const std::function<void()>& finished)
      : sc_module(name), ends(rows.size()), rows_(rows), fabric_(fabric), finished_(finished) {
    SC_METHOD(begin);
  }

  std::vector<Cycles> ends;
  int64_t packets_left = 0;

 private:
  void begin() {
    std::map<std::pair<Node, int32_t>, Cycles> latest;
    for (int32_t k = 0; k < std::ssize(rows_); ++k) {
      Cycles& time = latest[{rows_[k].issuer, rows_[k].network}];
      fabric_.engines().agenda.add(time = std::max(time, rows_[k].cycle), *this, k);
      packets_left += packets_of({rows_[k].bytes}, fabric_.engines().machine);
    }
    fabric_.wake();
  }

  void act(int32_t number) override {
    const TrafficRow& row = rows_[number];
    Engines& engines = fabric_.engines();
    // Engines know equal receivers by their address.
    const std::vector<Node>& peers = *sets_.insert(row.peers).first;
    const MessageShape shape{.bytes = row.bytes};
    const Address address =
        row.channel < 0 ? 0 : (addresses_[row.channel] += row.bytes) - row.bytes;
    engines.issue({row.reads ? Transaction::Kind::Read : Transaction::Kind::Write,
                   row.issuer,
                   peers,
                   row.network,
                   {row.bytes, 1, shape.send_instructions(engines.machine.exchange)},
                   {row.channel, address, row.bytes},
                   this,
                   number},
                  engines.agenda.now());
  }

  void completed(int32_t number, Cycles time) override {
    ends[number] = std::max(ends[number], time);
    if (--packets_left == 0) finished_();
  }

  std::span<const TrafficRow> rows_;
  FabricModule& fabric_;
  const std::function<void()> finished_;
  std::set<std::vector<Node>> sets_;
  std::map<int32_t, Address> addresses_;  ///< Rows name none, so each channel's follow each other.
};

}  // namespace

std::vector<Cycles> time_traffic(std::span<const TrafficRow> rows, const Network& network,
                                 const Machine& machine, const SimulateOptions& options) {
  if (rows.empty()) return {};
  KernelSession session(options.models != nullptr);
  FabricModule fabric("fabric", 0, network, machine, options, session);
  Issuers issuers("issuers", rows, fabric, [&] { session.pause(); });
  session.run();
  session.rethrow();
  require(issuers.packets_left == 0, "{} packets never arrived", issuers.packets_left);
  return std::move(issuers.ends);
}

}  // namespace quiltsim
