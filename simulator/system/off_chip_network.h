#pragma once

#include <map>

#include "simulator/activity.h"
#include "simulator/off_chip_models.h"
#include "simulator/system/copy_engine.h"

namespace quiltsim {

/// All that lies between and around the chips. They share one host link. Each has its own remote
/// memory, and a link each way to the stages beside it and to its twin in the next replica.
class OffChipNetwork {
 public:
  OffChipNetwork(const Program& program, const Machine& machine, const OffChipModels* models,
                 Activity& activity);

  /// Begins a copy for a chip. `landed` is notified when the flight's end is known.
  FlightPtr start(const OffChipCopy& copy, int64_t chip, sc_core::sc_event& landed);

  /// After the kernel stops: throws what a target threw, if any did.
  void rethrow() const;

 private:
  enum class Way : std::uint8_t { Host, Remote, Next, Previous, Ring };
  /// The flights that one end of a link has started and the other has not.
  struct Waiting {
    Direction direction = Direction::Load;
    std::deque<FlightPtr> flights;
  };

  Way way_of(LinkId link) const;
  void connect(Port port, const Machine::Port& speed, const std::string& name, Way way,
               int64_t first_chip, int64_t chips);
  FlightPtr meet(FlightPtr flight, LinkId link, Direction direction, int64_t chip);

  const Program& program_;
  const Machine& machine_;
  const OffChipModels* models_;
  Activity& activity_;
  std::vector<unsigned char> scratch_;
  Table<RemoteId, Bytes> remote_addresses_;
  std::map<std::pair<int64_t, Way>, CopyEngine> engines_;
  std::vector<std::unique_ptr<sc_core::sc_module>> targets_;
  std::map<std::pair<LinkId, int64_t>, Waiting> waiting_;  ///< By link and receiving chip.
};

}  // namespace quiltsim
