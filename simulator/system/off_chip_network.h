#pragma once

#include <map>

#include "simulator/system/flight.h"
#include "simulator/system/initiator.h"
#include "simulator/system/run.h"

namespace quiltsim {

/// All that lies between and around the chips. They share one host link. Each has a link each way
/// to the stages beside it and to its twin in the next replica, and on a switch its remote memory.
class OffChipNetwork {
 public:
  explicit OffChipNetwork(const Run& run);

  /// Begins a copy for a chip, with its leg across that chip. `landed` is notified when the
  /// flight's end is known.
  FlightPtr start(const OffChipCopy& copy, int64_t chip, Flight::Leg on_chip,
                  sc_core::sc_event& landed);

  /// What a chip's copy waits for, such as "to send 'x' to chip 2".
  std::string describe_meeting(const OffChipCopy& copy, int64_t chip) const;

 private:
  enum class Way : std::uint8_t { Host, Remote, Next, Previous, Ring };
  /// The flights that one end of a link has started and the other has not.
  struct Waiting {
    Direction direction = Direction::Load;
    std::deque<FlightPtr> flights;
  };

  Way way_of(LinkId link) const;
  int64_t sender_of(LinkId link, int64_t receiver) const;
  void connect(Port port, const Machine::Port& speed, const std::string& name, Way way,
               int64_t first_chip, int64_t chips);
  Flight::Leg port_leg(int64_t chip, Way way, Initiator::Request request);
  /// Returns the flight of the end that came first, and whether both ends are now there.
  std::pair<FlightPtr, bool> meet(LinkId link, Direction direction, int64_t chip);

  const Run& run_;
  const Program& program_;
  std::deque<Attachment> attachments_;
  std::map<std::pair<int64_t, Way>, Initiator*> initiators_;
  std::map<std::pair<LinkId, int64_t>, Waiting> waiting_;  ///< By link and receiving chip.
};

}  // namespace quiltsim
