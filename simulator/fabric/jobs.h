#pragma once

#include "simulator/fabric/engines.h"

namespace quiltsim {

/// One execution of an exchange, or of some off-chip copies. Each tile opens its part when it comes
/// to it, and that part is done when all that the tile sends and receives has arrived.
class TransferJob : protected Actor, protected Client {
 public:
  /// Makes each tile's part wait for its part of an earlier job. Call it before any tile opens.
  void follow(const std::shared_ptr<TransferJob>& self, TransferJob& earlier);
  void open(int64_t tile, Cycles time);
  /// Opens every part at once, as after a sync. The job follows no other.
  virtual void open_all(Cycles time);

  /// Empty until it is known. It may lie in the future.
  std::optional<Cycles> end_of(int64_t tile) const {
    return parts_[tile].events == 0 ? std::optional(parts_[tile].time) : std::nullopt;
  }
  /// The same for the last part.
  std::optional<Cycles> end() const {
    return tiles_left_ == 0 ? std::optional(end_) : std::nullopt;
  }

  /// Told each tile whose end becomes known.
  std::function<void(int64_t)> listener;

 protected:
  explicit TransferJob(Engines& engines);

  virtual void begin(int64_t tile, Cycles time) = 0;
  void expect(int64_t tile, int64_t events) { parts_[tile].events += events; }
  void settle(int64_t tile, Cycles time);

  Engines& engines;

 private:
  struct Part {
    int64_t gates = 1;   ///< Before it begins: the tile itself, and earlier jobs.
    int64_t events = 1;  ///< Before it is done: its beginning, and arrivals.
    Cycles time = 0;     ///< Of the latest of either.
  };
  void act(int32_t tile) override;

  std::vector<Part> parts_;
  std::vector<std::shared_ptr<TransferJob>> followers_;
  int64_t tiles_left_;
  Cycles end_ = 0;
};
using JobPtr = std::shared_ptr<TransferJob>;

/// A receiver's word that it is ready takes `signal_cycles` to reach the senders.
JobPtr exchange_job(Engines& engines, Sends sends, Cycles signal_cycles);

struct CopyParcels {
  Port port = Port::Host;
  Direction direction = Direction::Load;
  std::vector<Parcel> parcels;
};
JobPtr copy_job(Engines& engines, const std::vector<CopyParcels>& copies);

}  // namespace quiltsim
