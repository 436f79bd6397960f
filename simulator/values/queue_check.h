#pragma once

#include <map>

#include "simulator/values/program_code.h"
#include "simulator/values/sram.h"

namespace quiltsim {

/// Throws InvalidProgram where a chip's steps race with a queued one, because a wait is missing.
///
/// SRAM is private and every tile takes the steps in one order, so a wait settles all that a queued
/// step does there. Remote memory is shared, so there a sync must follow the wait.
class QueueCheck {
 public:
  QueueCheck(const Program& program, const ProgramCode& code, int64_t tiles, Bytes bytes);

  /// Takes the steps in order, with their addresses resolved. `place` names this one for errors.
  void perform(const Step& step, const std::string& place);

 private:
  /// A queued step that used a remote tensor, and that not every tile is known to have finished.
  struct RemoteUse {
    RemoteId remote;
    bool writes = false;
    Ticket ticket;  ///< None once it has been awaited.
  };

  template <typename Visit>
  void for_each_use(const Step& step, const Visit& visit) const;
  void count(const Step& step, int change);
  void count_earlier(const Step& step, int change);
  void check_remotes(const OffChipStep& step, const std::optional<Queued>& queued,
                     const std::string& place);

  const Program& program_;
  const ProgramCode& code_;
  Sram landing_, leaving_;  ///< For each byte, how many queued steps write it, and read it.
  std::map<Ticket, Step> queued_;
  std::vector<RemoteUse> remote_uses_;
};

}  // namespace quiltsim
