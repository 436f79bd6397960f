#include "compiler/scale/phases.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/graph/loops.h"

namespace quiltsim {
namespace {

/// An activation leaves the chip if it waits for this many ops, and takes this share of the chip.
constexpr size_t kLongWait = 16;
constexpr Bytes kSpillShare = 8192;

/// Ops that nothing may come between: one that can leave partial sums and the next, or a loop.
struct Cluster {
  size_t first = 0, end = 0;
  bool opens_phase = false;
};

std::vector<Cluster> clusters_of(const Graph& graph) {
  std::vector<Cluster> clusters;
  bool open = false;
  LoopId outermost;
  for (size_t position = 0; position < graph.ops.size(); ++position) {
    const Op& op = graph.ops[position];
    const LoopId loop = op.site.loop.valid() ? nest_of(graph.loops, op.site.loop)[0] : LoopId();
    const bool continues = (std::exchange(outermost, loop) == loop && loop.valid()) ||
                           (open && expr_of(op) && op.site.runs_with(graph.ops[position - 1].site));
    if (!continues) clusters.push_back({position});
    clusters.back().end = position + 1;
    open = op.as<op::Compute>() && can_share_reduction(*op.as<op::Compute>());
  }
  return clusters;
}

/// For items of these sizes, whether each begins a new phase.
std::vector<bool> cut_by_bytes(const std::vector<Bytes>& sizes, int64_t phases, Bytes limit) {
  Bytes left = std::accumulate(sizes.begin(), sizes.end(), Bytes{0});
  auto weighty = std::ssize(sizes) - std::ranges::count(sizes, 0);
  std::vector<bool> cuts;
  Bytes held = 0;
  for (const Bytes size : sizes) {
    // With a given number, a phase ends where it comes nearest to an even share of what is left.
    const bool full =
        phases == kAutoPhases
            ? held + size > limit
            : phases > 1 && (weighty < phases || held + size / 2 > (held + left) / phases);
    cuts.push_back(size > 0 && held > 0 && full);
    if (cuts.back()) held = 0;
    if (cuts.back() && phases != kAutoPhases) --phases;
    held += size;
    left -= size;
    weighty -= size > 0 ? 1 : 0;
  }
  return cuts;
}

/// Marks the clusters that open phases.
class Cutter {
 public:
  Cutter(const Graph& graph, const Table<TensorId, bool>& streamed)
      : graph_(graph), streamed_(streamed) {}

  /// Returns the number of forward phases.
  int64_t cut(std::vector<Cluster>& clusters, int64_t phases, Bytes limit) {
    std::vector<Bytes> sizes;
    for (const Cluster& cluster : clusters)
      sizes.push_back(
          site_of(cluster).pass == Pass::Forward ? take_weights(cluster, forward_weights_) : 0);
    const auto weighty = std::ssize(sizes) - std::ranges::count(sizes, 0);
    require(phases <= std::max<int64_t>(weighty, 1),
            "--phases is {}, but only {} ops on a chip have weights to stream", phases, weighty);
    const std::vector<bool> cuts = cut_by_bytes(sizes, phases, limit);
    int64_t phase = 0;
    Bytes held = 0, largest = 0;
    for (size_t k = 0; k < clusters.size(); ++k) {
      clusters[k].opens_phase = cuts[k];
      phase += cuts[k] ? 1 : 0;
      held = (cuts[k] ? 0 : held) + sizes[k];
      largest = std::max(largest, held);
      note_phase(clusters[k], phase);
    }
    mirror(clusters, phase, largest);
    return phase + 1;
  }

 private:
  const Site& site_of(const Cluster& cluster) const { return graph_.ops[cluster.first].site; }

  /// Adds the cluster's weights to `held`, and returns the bytes of the new ones.
  Bytes take_weights(const Cluster& cluster, std::set<TensorId>& held) const {
    Bytes bytes = 0;
    for (size_t position = cluster.first; position < cluster.end; ++position) {
      for (const TensorId input : graph_.ops[position].inputs) {
        const bool counts = &held == &forward_weights_ || forward_weights_.contains(input);
        if (streamed_[input] && counts && held.insert(input).second) bytes += graph_.bytes(input);
      }
    }
    return bytes;
  }

  void note_phase(const Cluster& cluster, int64_t phase) {
    for (size_t position = cluster.first; position < cluster.end; ++position) {
      const Op& op = graph_.ops[position];
      if (op.site.pass != Pass::Forward || !op.as<op::Compute>()) continue;
      phase_of_.emplace(op.site.node, phase);
    }
  }

  /// A backward phase also ends early if recomputation would make it hold more than any forward
  /// one.
  void mirror(std::vector<Cluster>& clusters, int64_t phase, Bytes largest) const {
    std::set<TensorId> weights;
    Bytes held = 0;
    for (size_t k = 0; k < clusters.size(); ++k) {
      Cluster& cluster = clusters[k];
      const Site& site = site_of(cluster);
      // A node that was fused away lies beside the next one that was not.
      const auto forward = phase_of_.lower_bound(site.node);
      if (site.pass == Pass::Backward && forward != phase_of_.end() && forward->second < phase) {
        phase = forward->second;
        cluster.opens_phase = true;
      }
      const Bytes more = site.pass == Pass::Update ? 0 : take_weights(cluster, weights);
      held += more;
      if (k == 0 || site.section != site_of(clusters[k - 1]).section ||
          (site.pass != Pass::Forward && more > 0 && held > largest))
        cluster.opens_phase = true;
      if (!cluster.opens_phase) continue;
      weights.clear();
      held = take_weights(cluster, weights);
    }
  }

  const Graph& graph_;
  const Table<TensorId, bool>& streamed_;
  std::set<TensorId> forward_weights_;
  std::map<NodeId, int64_t> phase_of_;
};

Stamp outside_loops(Stamp stamp) {
  stamp.site.loop = {};
  return stamp;
}

/// Rewrites the ops to read loaded copies.
class Streamer {
 public:
  Streamer(Graph& graph, Table<TensorId, bool> streamed, Bytes chip_bytes, Streamed what,
           RemoteHomes& homes)
      : graph_(graph),
        homes_(homes),
        streamed_(std::move(streamed)),
        makers_(producers(graph)),
        least_spill_(chip_bytes / kSpillShare),
        what_(what),
        spilled_(graph.tensors.size()),
        last_use_(graph.tensors.size()),
        slots_(3 * graph.ops.size()) {}

  void run(const std::vector<Cluster>& clusters) {
    for (const Cluster& cluster : clusters) {
      if (cluster.opens_phase) open_phase(cluster);
      for (size_t position = cluster.first; position < cluster.end; ++position)
        rewrite(position, cluster);
    }
    std::vector<Op> ops;
    for (std::vector<Op>& slot : slots_) std::ranges::move(slot, std::back_inserter(ops));
    graph_.ops = std::move(ops);
  }

 private:
  std::vector<Op>& before(size_t position) { return slots_[3 * position]; }
  std::vector<Op>& at(size_t position) { return slots_[3 * position + 1]; }
  std::vector<Op>& after(size_t position) { return slots_[3 * position + 2]; }

  void open_phase(const Cluster& cluster) {
    phase_start_ = cluster.first;
    std::erase_if(copies_, [&](const auto& entry) { return streamed_[entry.first]; });
    const auto [origin, site] = outside_loops(graph_.ops[cluster.first]);
    const bool computes = site.section == Section::Forward || site.section == Section::Backward ||
                          site.section == Section::Update;
    if (what_ == Streamed::Code && computes)
      before(cluster.first).push_back({op::LoadCode{}, {}, {}, {origin, site}});
  }

  void rewrite(size_t position, const Cluster& cluster) {
    Op op = graph_.ops[position];
    if (op.as<op::Stored>() && streamed_[op.outputs[0]]) return;
    if (op.as<op::Assign>() && streamed_[op.inputs[0]]) {
      const RemoteId remote = homes_.of(op.inputs[0]);
      if (is_looped(op.site.section)) assigned_[op.inputs[1]] = remote;
      op = {op::Store{remote}, {op.inputs[1]}, {}, op.stamp()};
    }
    for (TensorId& input : op.inputs) input = copy_for(input, op.stamp(), position, cluster);
    for (const TensorId output : op.outputs) last_use_[output] = position;
    at(position).push_back(std::move(op));
  }

  TensorId copy_for(TensorId tensor, const Stamp& reader, size_t position, const Cluster& cluster) {
    const size_t waited = position - std::exchange(last_use_[tensor], position);
    const auto copy = copies_.find(tensor);
    if (streamed_[tensor]) {
      if (copy != copies_.end()) return copy->second;
      // The optimiser's state comes only when it is needed.
      const bool opens = reader.site.pass != Pass::Update;
      return load(tensor, {homes_.of(tensor), opens}, reader, opens ? phase_start_ : cluster.first);
    }
    if (const auto sum = assigned_.find(tensor);
        sum != assigned_.end() && reader.site.section == Section::Update) {
      return copy != copies_.end() ? copy->second
                                   : load(tensor, {sum->second}, reader, cluster.first);
    }
    if (waited > kLongWait && can_spill(tensor, reader))
      return load(tensor, {spill(tensor)}, reader, cluster.first);
    return copy != copies_.end() ? copy->second : tensor;
  }

  /// Remote memory holds one value of a tensor, so a pipeline's stashes stay in SRAM.
  bool can_spill(TensorId tensor, const Stamp& reader) const {
    const Op& maker = graph_.ops[makers_[tensor]];
    return what_ != Streamed::Weights && !maker.as<op::Stored>() && !maker.as<op::Deferred>() &&
           !maker.site.loop.valid() && maker.site.section != Section::Update &&
           graph_.bytes(tensor) >= std::max<Bytes>(least_spill_, kWordBytes + 1) &&
           (graph_.execution.lead == 0 || maker.site.section == reader.site.section);
  }

  RemoteId spill(TensorId tensor) {
    if (!spilled_[tensor]) {
      spilled_[tensor] = true;
      const size_t position = makers_[tensor];
      after(position).push_back(
          {op::Store{homes_.of(tensor)}, {tensor}, {}, graph_.ops[position].stamp()});
    }
    return homes_.of(tensor);
  }

  TensorId load(TensorId tensor, op::Load load, const Stamp& reader, size_t position) {
    const TensorId copy = graph_.tensors.add(graph_.tensors[tensor]);
    before(position).push_back({std::move(load), {}, {copy}, outside_loops(reader)});
    return copies_[tensor] = copy;
  }

  Graph& graph_;
  RemoteHomes& homes_;
  const Table<TensorId, bool> streamed_;
  const Table<TensorId, int32_t> makers_;
  const Bytes least_spill_;
  const Streamed what_;
  Table<TensorId, bool> spilled_;
  Table<TensorId, size_t> last_use_;
  std::map<TensorId, TensorId> copies_;
  std::map<TensorId, RemoteId> assigned_;  ///< Values that the loop leaves in remote memory.
  std::vector<std::vector<Op>> slots_;
  size_t phase_start_ = 0;
};

}  // namespace

void stream_in_phases(Graph& graph, const ScaleOptions& scale, Bytes chip_bytes, Streamed what,
                      RemoteHomes& homes) {
  // Stored ops take no time, so they belong to whichever section is first.
  const auto rest =
      std::ranges::stable_partition(graph.ops, [](const Op& op) { return op.as<op::Stored>(); });
  for (auto op = graph.ops.begin(); op != rest.begin(); ++op) {
    op->site.pass = Pass::Forward;
    op->site.section = Section::Start;
    op->site.loop = {};
  }
  Table<TensorId, bool> streamed = remote_weights(graph, scale);
  std::vector<Cluster> clusters = clusters_of(graph);
  graph.execution.phases =
      Cutter(graph, streamed)
          .cut(clusters, scale.phases.value_or(kAutoPhases), phase_bytes(chip_bytes));
  Streamer(graph, std::move(streamed), chip_bytes, what, homes).run(clusters);
}

}  // namespace quiltsim
