#include "compiler/lower/merge_order.h"

#include <algorithm>
#include <set>
#include <utility>

namespace quiltsim {
namespace {

using Kind = MergeItem::Kind;

/// What a number of items touch.
struct Footprint {
  std::set<int64_t> reads, writes;
  std::set<size_t> items;

  void add(const MergeItem& item, size_t position) {
    reads.insert(item.reads.begin(), item.reads.end());
    writes.insert(item.writes.begin(), item.writes.end());
    items.insert(position);
  }

  bool shares_data(const MergeItem& item) const {
    return std::ranges::any_of(item.reads, [&](int64_t k) { return writes.contains(k); }) ||
           std::ranges::any_of(item.writes,
                               [&](int64_t k) { return writes.contains(k) || reads.contains(k); });
  }

  bool must_precede(const MergeItem& item) const {
    return shares_data(item) ||
           std::ranges::any_of(item.after, [&](size_t k) { return items.contains(k); });
  }
};

/// Keeps the latest run of transfers open, with the other work that has come since.
class Merger {
 public:
  Merger(const std::vector<MergeItem>& items, Bytes most_bytes)
      : items_(items), most_bytes_(most_bytes) {}

  std::vector<std::vector<size_t>> run() && {
    for (size_t position = 0; position < items_.size(); ++position) {
      const MergeItem& item = items_[position];
      if (position > 0 && item.context != items_[position - 1].context) close();
      if (item.kind == Kind::Load || item.kind == Kind::Store) {
        add_transfer(position);
      } else if (run_.members.empty() || goes_ahead(position)) {
        order_.push_back({position});
      } else {
        since_.push_back(position);
        since_touch_.add(item, position);
        run_.can_sink = run_.can_sink && !run_.touch.must_precede(item);
      }
    }
    close();
    return std::move(order_);
  }

 private:
  struct Run {
    std::vector<size_t> members;
    Footprint touch;
    Bytes bytes = 0;
    Bytes risen_bytes = 0;
    bool can_sink = true;
    bool saves_memory = false;
    std::set<Kind> remote_kinds;
  };

  static bool can_move(const MergeItem& item, Kind kind) {
    return item.kind == kind && item.movable && !item.saves_memory;
  }

  bool goes_ahead(size_t position) const {
    const MergeItem& item = items_[position];
    if (item.kind != Kind::Initialisation || !since_.empty() || position + 1 == items_.size())
      return false;
    const MergeItem& next = items_[position + 1];
    return next.kind == Kind::Load && next.writes == item.writes && !run_.touch.must_precede(item);
  }

  bool can_share_step(const MergeItem& item) const {
    if (run_.members.empty() || run_.touch.shares_data(item)) return false;
    const bool reverses =
        item.port == Port::Remote &&
        run_.remote_kinds.contains(item.kind == Kind::Load ? Kind::Store : Kind::Load);
    return (item.port == Port::Link) == (items_[run_.members[0]].port == Port::Link) &&
           !(reverses && (item.saves_memory || run_.saves_memory));
  }

  void add_transfer(size_t position) {
    const MergeItem& item = items_[position];
    if (!can_share_step(item)) {
      close();
    } else if (!since_.empty()) {
      if (run_.can_sink && run_.bytes <= most_bytes_) {
        flush_other_work();
      } else if (can_move(item, Kind::Load) && run_.risen_bytes + item.bytes <= most_bytes_ &&
                 !since_touch_.must_precede(item)) {
        run_.risen_bytes += item.bytes;
      } else {
        close();
      }
    }
    run_.members.push_back(position);
    run_.touch.add(item, position);
    run_.bytes += item.bytes;
    run_.can_sink = run_.can_sink && can_move(item, Kind::Store);
    run_.saves_memory = run_.saves_memory || item.saves_memory;
    if (item.port == Port::Remote) run_.remote_kinds.insert(item.kind);
  }

  void flush_other_work() {
    for (const size_t position : std::exchange(since_, {})) order_.push_back({position});
    since_touch_ = {};
  }

  void close() {
    if (!run_.members.empty()) order_.push_back(std::exchange(run_, {}).members);
    flush_other_work();
  }

  const std::vector<MergeItem>& items_;
  const Bytes most_bytes_;
  std::vector<std::vector<size_t>> order_;
  Run run_;
  std::vector<size_t> since_;
  Footprint since_touch_;
};

}  // namespace

std::vector<std::vector<size_t>> merge_order(const std::vector<MergeItem>& items,
                                             Bytes most_bytes) {
  return Merger(items, most_bytes).run();
}

}  // namespace quiltsim
