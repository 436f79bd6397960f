// An open shop: each message needs its sender and its set of receivers to itself for a while.

#include <algorithm>
#include <queue>

#include "compiler/lower/transfer.h"

namespace quiltsim {
namespace {

/// How many of a receiver's messages are tried in search of a free sender.
constexpr size_t kMostTries = 24;

/// Two numbers that compare as a pair does, but without the branches, which are unpredictable here.
using Wide = __uint128_t;
Wide pack(int64_t high, int64_t low) { return Wide(high) << 64 | Wide(low); }
int64_t high_of(Wide both) { return static_cast<int64_t>(both >> 64); }

}  // namespace

void order_messages(Transfer& transfer, const std::vector<size_t>& starts, const Machine& machine,
                    bool saves_code) {
  const size_t receivers = starts.size() - 1;
  if (receivers <= 1) return;
  // Only the proportions of these lengths matter.
  std::vector<int64_t> lengths;
  const auto& exchange = machine.exchange;
  for (const MessageShape& shape : transfer.shapes) {
    lengths.push_back(shape.total_bytes() +
                      std::max(shape.source_runs(), shape.destination_runs()) *
                          exchange.run_cycles * exchange.bytes_per_cycle *
                          (transfer.paired ? 2 : 1));
  }
  const int port_shift = transfer.paired ? 1 : 0;
  std::vector<int64_t> sender_free(machine.tiles);
  std::vector<int64_t> sender_load(machine.tiles);
  std::vector<Message>& waiting = transfer.messages;
  for (const Message& message : waiting)
    sender_load[message.sender >> port_shift] += lengths[message.shape];

  // Each receiver starts at a different place in its list, so that they do not queue together.
  std::vector<size_t> next(starts.begin(), starts.end() - 1);
  std::vector<size_t> first_asked(machine.tiles);
  using Entry = Wide;  // The time at which a receiver is free, then its number.
  std::vector<Entry> entries;
  for (size_t receiver = 0; receiver < receivers; ++receiver) {
    const auto first = waiting.begin() + static_cast<std::ptrdiff_t>(starts[receiver]);
    const auto count = static_cast<std::ptrdiff_t>(starts[receiver + 1] - starts[receiver]);
    const auto shift = static_cast<std::ptrdiff_t>(first_asked[first->sender]++ << port_shift);
    std::rotate(first, first + shift % count, first + count);
    entries.push_back(pack(0, static_cast<int64_t>(receiver)));
  }
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> idle({}, std::move(entries));

  std::vector<Message> ordered;
  ordered.reserve(waiting.size());
  while (!idle.empty()) {
    const int64_t now = high_of(idle.top());
    const auto receiver = static_cast<size_t>(idle.top());
    idle.pop();
    // The sender that is free soonest; among free ones, the one with the most left to send.
    const auto merit = [&](const Message& message) {
      const int32_t port = message.sender >> port_shift;
      return pack(std::max(now, sender_free[port]), INT64_MAX - sender_load[port]);
    };
    const size_t first = next[receiver]++;
    size_t best = first;
    auto best_merit = merit(waiting[first]);
    const bool follows_on =
        saves_code && high_of(best_merit) <= now + lengths[waiting[first].shape];
    for (size_t k = first + 1;
         !follows_on && k < std::min(starts[receiver + 1], first + kMostTries); ++k) {
      const Wide other = merit(waiting[k]);
      best = other < best_merit ? k : best;
      best_merit = std::min(best_merit, other);
    }
    if (saves_code) {
      std::rotate(&waiting[first], &waiting[best], waiting.data() + starts[receiver + 1]);
    } else {
      std::swap(waiting[first], waiting[best]);
    }
    const Message& message = ordered.emplace_back(waiting[first]);
    const int64_t end = high_of(best_merit) + lengths[message.shape];
    sender_free[message.sender >> port_shift] = end;
    sender_load[message.sender >> port_shift] -= lengths[message.shape];
    if (next[receiver] < starts[receiver + 1]) idle.push(pack(end, static_cast<int64_t>(receiver)));
  }
  waiting = std::move(ordered);
}

}  // namespace quiltsim
