#pragma once

#include <algorithm>
#include <queue>

#include "target/types.h"

namespace quiltsim {

class Actor {
 public:
  virtual ~Actor() = default;
  virtual void act(int32_t subject) = 0;
};

/// The events of one fabric, in order of time and then of arrival. There are several for each
/// packet, so they share one SystemC event: see FabricModule.
class Agenda {
 public:
  void add(Cycles time, Actor& actor, int32_t subject) {
    events_.push({std::max(time, now_), added_++, &actor, subject});
  }

  Cycles now() const { return now_; }
  bool empty() const { return events_.empty(); }
  Cycles next() const { return events_.top().time; }

  void run_until(Cycles time) {
    while (!empty() && next() <= time) {
      const Event event = events_.top();
      events_.pop();
      now_ = event.time;
      event.actor->act(event.subject);
    }
  }

 private:
  struct Event {
    Cycles time = 0;
    int64_t number = 0;
    Actor* actor = nullptr;
    int32_t subject = 0;

    bool operator<(const Event& other) const {
      return time != other.time ? time > other.time : number > other.number;
    }
  };

  std::priority_queue<Event> events_;
  Cycles now_ = 0;
  int64_t added_ = 0;
};

}  // namespace quiltsim
