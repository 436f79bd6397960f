#include "simulator/system/fabric_module.h"

#include "simulator/system/initiator.h"

namespace quiltsim {
namespace {

/// Each initiator has a thread, with a stack.
constexpr int64_t kMostFabricInitiators = 1 << 14;

/// Hands each packet to the user's model of the fabric.
class SocketCarrier : public Carrier {
 public:
  SocketCarrier(FabricModule& module, const Network& network, const OffChipModels& models,
                KernelSession& session)
      : module_(module), networks_(network.networks), attachment_(names_of(network), session) {
    attachment_.attach_fabric("model", network, models);
  }

  void send(Packet& packet, Cycles ready) override {
    PacketRoute route;
    route.sender = packet.from;
    route.network = packet.network;
    route.receivers = packet.to;
    route.flits = packet.flits;
    // A transaction cannot be empty, so a header counts as one byte.
    attachment_[packet.from * networks_ + packet.network].submit(
        {tlm::TLM_WRITE_COMMAND,
         static_cast<std::uint64_t>(packet.to[0]),
         std::max<Bytes>(packet.bytes, 1),
         module_.clock.at(ready),
         {},
         route,
         [this, &packet](const sc_core::sc_time& end) {
           recipient->arrived(packet, module_.clock.first_from(end));
           module_.wake();
         }});
  }

 private:
  static std::vector<std::string> names_of(const Network& network) {
    require(network.nodes() * network.networks <= kMostFabricInitiators,
            "a model of the fabric is limited to {} initiators", kMostFabricInitiators);
    std::vector<std::string> names;
    for (int32_t k = 0; k < network.nodes() * network.networks; ++k)
      names.push_back(fmt::format("node{}_{}", k / network.networks, k % network.networks));
    return names;
  }

  FabricModule& module_;
  int networks_;
  Attachment attachment_;
};

/// Offers each channel to the user's models.
class SocketChannels : public Channels {
 public:
  SocketChannels(FabricModule& module, int64_t chip, size_t count, const Machine& machine,
                 const OffChipModels& models, KernelSession& session)
      : module_(module) {
    const Machine::Port speed = {machine.remote.bytes_per_second / static_cast<double>(count),
                                 machine.remote.latency_seconds};
    for (size_t k = 0; k < count; ++k) {
      const std::string name =
          count == 1 ? fmt::format("remote{}", chip) : fmt::format("remote{}_{}", chip, k);
      channels_.emplace_back(std::vector{"to_" + name}, session)
          .attach(name, Port::Remote, speed, &models);
    }
  }

  void access(const MemoryAccess& access, Direction direction, Cycles now,
              std::function<void(Cycles)> done) override {
    channels_[access.channel][0].submit(
        {direction == Direction::Load ? tlm::TLM_READ_COMMAND : tlm::TLM_WRITE_COMMAND,
         static_cast<std::uint64_t>(access.address),
         access.bytes,
         module_.clock.at(now),
         {},
         {},
         [this, done = std::move(done)](const sc_core::sc_time& end) {
           done(module_.clock.first_from(end));
           module_.wake();
         }});
  }

 private:
  FabricModule& module_;
  std::deque<Attachment> channels_;
};

}  // namespace

FabricModule::FabricModule(const sc_core::sc_module_name& name, int64_t chip,
                           const Network& network, const Machine& machine,
                           const SimulateOptions& options, KernelSession& session)
    : sc_module(name),
      clock(machine.clock_hz),
      session_(session),
      carrier_(options.models && options.models->attach_fabric
                   ? std::make_unique<SocketCarrier>(*this, network, *options.models, session)
               : options.fidelity == Fidelity::Fast ? packet_carrier(network, machine, agenda_)
                                                    : flit_carrier(network, machine, agenda_)),
      channels_(options.models && options.models->attach
                    ? std::unique_ptr<Channels>(std::make_unique<SocketChannels>(
                          *this, chip, network.channels.size(), machine, *options.models, session))
                    : std::make_unique<PlainChannels>(machine, network.channels.size())),
      engines_(network, machine, agenda_, *carrier_, *channels_) {
  SC_METHOD(run);
  sensitive << due_;
  dont_initialize();
}

void FabricModule::wake() {
  if (agenda_.empty() || agenda_.next() >= next_wake_) return;
  next_wake_ = agenda_.next();
  due_.notify(clock.until(next_wake_));
}

void FabricModule::run() {
  session_.guard([&] {
    agenda_.run_until(clock.now());
    next_wake_ = INT64_MAX;
    wake();
  });
}

}  // namespace quiltsim
