#include <algorithm>
#include <utility>

#include "compiler/lower/draft.h"

namespace quiltsim {
namespace {

void append(draft::Step& into, const draft::Step& from) {
  auto& copies = std::get<draft::OffChip>(into.action).copies;
  const auto& more = std::get<draft::OffChip>(from.action).copies;
  copies.insert(copies.end(), more.begin(), more.end());
}

/// Loads can all go first. A store can go last unless a later step overwrites what it sends.
void merge_host_steps(Draft& draft) {
  Table<BufferId, size_t> last_write(draft.buffers.size());
  for (size_t k = 0; k < draft.steps.size(); ++k) {
    for_each_buffer(draft.steps[k], [&](BufferId buffer, bool writes) {
      if (writes) last_write[buffer] = k;
    });
  }
  std::optional<draft::Step> loads, stores;
  size_t position = 0;
  for (draft::Step& step : std::exchange(draft.steps, {})) {
    const auto* off_chip = std::get_if<draft::OffChip>(&step.action);
    const auto [op, buffer] = off_chip ? off_chip->copies[0] : draft::Copy{};
    if (const bool overwritten = buffer.valid() && last_write[buffer] > position;
        op && (!op->outputs.empty() || !overwritten)) {
      auto& merged = op->outputs.empty() ? stores : loads;
      merged ? append(*merged, step) : void(merged = step);
    } else {
      draft.steps.push_back(std::move(step));
    }
    ++position;
  }
  if (loads) draft.steps.insert(draft.steps.begin(), *loads);
  if (stores) draft.steps.push_back(*stores);
}

void merge_on_chip(Draft& draft, Bytes most_bytes) {
  Table<BufferId, int64_t> written(draft.buffers.size(), -1);
  int64_t latest = -1;
  Bytes added = 0;
  for (draft::Step& step : std::exchange(draft.steps, {})) {
    if (const auto* exchange = std::get_if<draft::Exchange>(&step.action)) {
      bool ready = latest >= 0;
      for (const draft::Move& move : exchange->moves) {
        ready = ready && written[move.source] < latest;
        added += draft.buffers[move.destination].bytes;
      }
      if (ready && added <= most_bytes) {
        auto& moves = std::get<draft::Exchange>(draft.steps[latest].action).moves;
        moves.insert(moves.end(), exchange->moves.begin(), exchange->moves.end());
        continue;
      }
      latest = std::ssize(draft.steps);
      added = 0;
    }
    for_each_buffer(step, [&](BufferId buffer, bool writes) {
      if (writes) written[buffer] = std::ssize(draft.steps);
    });
    draft.steps.push_back(std::move(step));
  }
}

}  // namespace

void merge_exchanges(Draft& draft, Bytes most_bytes) {
  merge_host_steps(draft);
  merge_on_chip(draft, most_bytes);
}

}  // namespace quiltsim
