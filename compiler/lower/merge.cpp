#include <algorithm>
#include <utility>

#include "compiler/lower/draft.h"
#include "compiler/lower/merge_order.h"

namespace quiltsim {
namespace {

/// Buffers are resources by their ids, and remote tensors follow them.
MergeItem item_of(const draft::Step& step, const Draft& draft, UpdateSchedule update) {
  MergeItem item{.context =
                     static_cast<int>(step.section) + (step.loop.value + 1) * int{kSections}};
  for_each_buffer(step, [&](BufferId buffer, bool writes) {
    (writes ? item.writes : item.reads).push_back(buffer.value);
  });
  if (std::holds_alternative<draft::Compute>(step.action) && item.reads.empty())
    item.kind = MergeItem::Kind::Initialisation;
  const auto* off_chip = std::get_if<draft::OffChip>(&step.action);
  if (!off_chip) return item;

  const draft::Copy& copy = off_chip->copies[0];
  const auto* load = copy.op->as<op::Load>();
  const auto resource = [&](RemoteId remote) { return std::ssize(draft.buffers) + remote.value; };
  for (const RemoteId remote : copy.remote_reads()) item.reads.push_back(resource(remote));
  if (copy.remote_write().valid()) item.writes.push_back(resource(copy.remote_write()));
  if (!copy.takes_time()) return item;
  item.kind = copy.direction == Direction::Load ? MergeItem::Kind::Load : MergeItem::Kind::Store;
  item.port = copy.port();
  item.saves_memory = update == UpdateSchedule::SaveMemory && copy.op->site.pass == Pass::Update;
  // A link's two chips must meet in the same order, and code belongs to its phase.
  item.movable = item.port != Port::Link && copy.tensor().valid() && !(load && load->opens_phase);
  if (copy.buffer.valid()) item.bytes = draft.buffers[copy.buffer].bytes;
  return item;
}

void merge_off_chip(Draft& draft, Bytes most_bytes, UpdateSchedule update) {
  std::vector<MergeItem> items;
  for (const draft::Step& step : draft.steps) items.push_back(item_of(step, draft, update));
  std::vector<draft::Step> steps = std::exchange(draft.steps, {});
  for (const std::vector<size_t>& group : merge_order(items, most_bytes)) {
    draft::Step& merged = draft.steps.emplace_back(std::move(steps[group[0]]));
    for (size_t k = 1; k < group.size(); ++k) {
      auto& copies = std::get<draft::OffChip>(merged.action).copies;
      const auto& more = std::get<draft::OffChip>(steps[group[k]].action).copies;
      copies.insert(copies.end(), more.begin(), more.end());
    }
  }
}

void merge_on_chip(Draft& draft, Bytes most_bytes) {
  Table<BufferId, int64_t> written(draft.buffers.size(), -1), touched = written;
  const auto note_uses = [&](const draft::Step& step, int64_t position) {
    for_each_buffer(step, [&](BufferId buffer, bool writes) {
      touched[buffer] = std::max(touched[buffer], position);
      if (writes) written[buffer] = position;
    });
  };
  int64_t latest = -1;
  Bytes added = 0;
  for (draft::Step& step : std::exchange(draft.steps, {})) {
    if (const auto* exchange = std::get_if<draft::Exchange>(&step.action)) {
      bool ready = latest >= 0 && draft.steps[latest].section == step.section &&
                   draft.steps[latest].code == step.code && draft.steps[latest].loop == step.loop;
      for (const draft::Move& move : exchange->moves) {
        // A join's buffer may still hold what the steps between use.
        ready = ready && written[move.source] < latest && touched[move.destination] < latest;
        added += draft.buffers[move.destination].bytes;
      }
      if (ready && added <= most_bytes) {
        auto& moves = std::get<draft::Exchange>(draft.steps[latest].action).moves;
        moves.insert(moves.end(), exchange->moves.begin(), exchange->moves.end());
        note_uses(step, latest);
        continue;
      }
      latest = std::ssize(draft.steps);
      added = 0;
    }
    note_uses(step, std::ssize(draft.steps));
    draft.steps.push_back(std::move(step));
  }
}

}  // namespace

void merge_exchanges(Draft& draft, Bytes most_bytes, UpdateSchedule update) {
  merge_off_chip(draft, most_bytes, update);
  merge_on_chip(draft, most_bytes);
}

}  // namespace quiltsim
