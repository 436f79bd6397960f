#pragma once

#include <map>

#include "simulator/simulate.h"

namespace quiltsim {

[[noreturn]] inline void refuse_restart(Ticket ticket) {
  throw InvalidProgram(
      fmt::format("invalid program: ticket {} starts again before its await", ticket.value));
}

/// One chip's background copies that are under way, with an item for each.
template <typename Item>
class Tickets {
 public:
  /// Counts a start. False if it is beyond the ticket's limit.
  bool admits(const Background& copy) {
    return copy.limit <= 0 || starts_[copy.ticket]++ < copy.limit;
  }

  void start(const Background& copy, Item item) {
    if (!flying_.emplace(copy.ticket, std::move(item)).second) refuse_restart(copy.ticket);
  }

  std::vector<Item> redeem(const AwaitStep& step) {
    std::vector<Item> items;
    for (const Ticket ticket : step.tickets) {
      if (auto node = flying_.extract(ticket)) items.push_back(std::move(node.mapped()));
    }
    return items;
  }

  bool any() const { return !flying_.empty(); }

 private:
  std::map<Ticket, int64_t> starts_;
  std::map<Ticket, Item> flying_;
};

}  // namespace quiltsim
