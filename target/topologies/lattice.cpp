#include "target/topologies/lattice.h"

#include <algorithm>

namespace quiltsim {
namespace {

/// All the rows, or all the columns.
class Lines {
 public:
  /// Adds their links to `network`: each line's forward ones, then its backward ones, in the order
  /// of travel. The last of each wraps round, and is idle unless a routing takes it.
  Lines(Network& network, int32_t count, int32_t length, int32_t line_step, int32_t step,
        std::span<const Routing> routings)
      : first_link_(static_cast<int32_t>(network.link_ends.size())),
        length_(length),
        line_step_(line_step),
        step_(step) {
    for (int32_t line = 0; line < count; ++line) {
      const auto join = [&](int32_t from, int32_t to) {
        network.link_starts.push_back(router(line, from));
        network.link_ends.push_back(router(line, (to + length) % length));
      };
      for (int32_t k = 0; k < length; ++k) join(k, k + 1);
      for (int32_t k = length; k-- > 0;) join(k, k - 1);
    }
    for (const Routing& routing : routings) {
      for (int32_t distance = 1 - length; distance < length; ++distance)
        hops_.push_back(static_cast<int32_t>(routing.hops(distance, length)));
    }
  }

  /// Indexed by the place that a packet goes to.
  const int32_t* hops_from(int32_t from, int network) const {
    return &hops_[network * (2 * length_ - 1) + length_ - 1 - from];
  }
  int32_t most_hops() const { return std::max(-std::ranges::min(hops_), std::ranges::max(hops_)); }

  void add_stretches(int32_t line, int32_t from, int32_t hops, MulticastTree& tree) const {
    if (hops == 0) return;
    const int32_t first = first_link_ + (2 * line + (hops < 0 ? 1 : 0)) * length_;
    const int32_t place = hops < 0 ? length_ - 1 - from : from;
    const int32_t before_wrap = std::min(std::abs(hops), length_ - place);
    tree.stretches.push_back({router(line, from), first + place, before_wrap});
    if (before_wrap < std::abs(hops)) {
      tree.stretches.push_back(
          {router(line, hops < 0 ? length_ - 1 : 0), first, std::abs(hops) - before_wrap});
    }
  }

 private:
  int32_t router(int32_t line, int32_t place) const { return line * line_step_ + place * step_; }

  int32_t first_link_, length_, line_step_, step_;
  std::vector<int32_t> hops_;  ///< By network, then by distance.
};

/// How far a tree reaches each way along a line.
struct Reach {
  int32_t back = 0, forth = 0;
  bool used = false;

  void include(int32_t hops) { *this = {std::min(back, hops), std::max(forth, hops), true}; }
};

class Lattice : public Network {
 public:
  Lattice(const Machine& machine, std::vector<Routing> routings)
      : Network(machine, Floor(machine)),
        routings_(std::move(routings)),
        rows_(*this, floor.height, floor.width, floor.width, 1, routings_),
        columns_(*this, floor.width, floor.height, 1, floor.width, routings_) {
    const Cycles nearest = machine.exchange.min_latency_cycles;
    const Cycles spread = machine.exchange.max_latency_cycles - nearest;
    const int64_t longest = rows_.most_hops() + columns_.most_hops();
    if (longest > 1) hop_cycles = static_cast<double>(spread) / static_cast<double>(longest - 1);
    for (int64_t hops = 0; hops <= longest; ++hops)
      latencies_.push_back(nearest + (hops <= 1 ? 0 : spread * (hops - 1) / (longest - 1)));
  }

  void route(Node sender, std::span<const Node> receivers, int network,
             MulticastTree& tree) const override {
    const bool rows_first = routings_[network].rows_first;
    const Lines& first = rows_first ? rows_ : columns_;
    const Lines& second = rows_first ? columns_ : rows_;
    const auto place_of = [&](Node node) {
      const auto [x, y] = position_of(node);
      return rows_first ? std::pair(x, y) : std::pair(y, x);
    };
    const auto [along, across] = place_of(sender);
    const int32_t* const first_hops = first.hops_from(along, network);
    const int32_t* const second_hops = second.hops_from(across, network);
    tree.stretches.clear();
    if (receivers.size() == 1) {
      const auto [line, place] = place_of(receivers[0]);
      first.add_stretches(across, along, first_hops[line], tree);
      second.add_stretches(line, across, second_hops[place], tree);
      tree.hops = std::abs(first_hops[line]) + std::abs(second_hops[place]);
      tree.latency = latencies_[tree.hops];
      return;
    }
    thread_local std::vector<Reach> scratch;  // Millions of packets are routed.
    scratch.assign(rows_first ? floor.width : floor.height, {});
    const std::span<Reach> branches = scratch;
    for (const Node receiver : receivers) {
      const auto [line, place] = place_of(receiver);
      branches[line].include(second_hops[place]);
    }
    Reach trunk;
    tree.hops = 0;
    for (int32_t line = 0; line < std::ssize(branches); ++line) {
      if (!branches[line].used) continue;
      trunk.include(first_hops[line]);
      tree.hops = std::max(tree.hops, std::abs(first_hops[line]) +
                                          std::max(-branches[line].back, branches[line].forth));
    }
    for (const int32_t hops : {trunk.back, trunk.forth})
      first.add_stretches(across, along, hops, tree);
    for (int32_t line = 0; line < std::ssize(branches); ++line) {
      for (const int32_t hops : {branches[line].back, branches[line].forth})
        second.add_stretches(line, across, hops, tree);
    }
    tree.latency = latencies_[tree.hops];
  }

 private:
  const std::vector<Routing> routings_;
  const Lines rows_, columns_;
  std::vector<Cycles> latencies_;  ///< By number of hops.
};

}  // namespace

std::unique_ptr<Network> make_lattice(const Machine& machine,
                                      std::initializer_list<Routing> routings) {
  return std::make_unique<Lattice>(machine, routings);
}

}  // namespace quiltsim
