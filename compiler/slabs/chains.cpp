#include "compiler/slabs/chains.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/slabs/chain_loops.h"
#include "compiler/slabs/large_tensors.h"
#include "compiler/slabs/slab_sizes.h"

namespace quiltsim {
namespace {

/// One op's slabs may take this share of the chip. Its exchange buffers need as much again, and the
/// rest of the model what is left.
constexpr Bytes kSlabShare = 6;
/// Every length up to this is tried for a chain. Longer ones are tried in steps.
constexpr size_t kShortChain = 32;

/// The ops from a chain's first to its last, sorted into three runs.
struct Arrangement {
  std::vector<size_t> before, members, after;
};

class Chainer {
 public:
  Chainer(Graph& graph, Bytes chip_bytes, const ScaleOptions& scale, RemoteHomes* homes, int width)
      : graph_(graph),
        limit_(chip_bytes / kSlabShare * width),
        large_(graph, largest_whole_tensor(chip_bytes), scale, homes),
        readers_(read_counts_of(graph)),
        ops_(std::exchange(graph.ops, {})) {}

  bool run() {
    bool changed = large_.takes_windows();
    for (size_t position = 0; position < ops_.size();) {
      if (const std::optional<Chain> chain = find_chain(position)) {
        position = add_chain(position, *chain);
        changed = true;
      } else {
        large_.add_outside_loops(std::move(ops_[position++]));
      }
    }
    return changed;
  }

 private:
  struct Chain {
    Arrangement order;
    std::vector<SharedAxis> axes;
    SlabSizes slabs;
  };

  bool is_heavy(const Op& op) const {
    const auto is_large = [&](TensorId tensor) { return large_.contains(tensor); };
    return op.as<op::Compute>() &&
           (std::ranges::any_of(op.inputs, is_large) || std::ranges::any_of(op.outputs, is_large));
  }

  /// The heavy ops that large results connect with the one at `first`.
  std::vector<size_t> component(size_t first) const {
    std::vector<size_t> later;
    for (size_t k = first; k < ops_.size() && ops_[k].site.section == ops_[first].site.section;
         ++k) {
      if (is_heavy(ops_[k])) later.push_back(k);
    }
    std::set<TensorId> made;
    for (const size_t k : later) made.insert(ops_[k].outputs.begin(), ops_[k].outputs.end());
    std::set<size_t> found;
    std::set<TensorId> links;
    for (size_t before = 1; before != found.size();) {
      before = found.size();
      for (const size_t k : later) {
        std::vector<TensorId> own = ops_[k].inputs;
        own.insert(own.end(), ops_[k].outputs.begin(), ops_[k].outputs.end());
        std::erase_if(own, [&](TensorId id) { return !large_.contains(id) || !made.contains(id); });
        if (k != first &&
            std::ranges::none_of(own, [&](TensorId id) { return links.contains(id); }))
          continue;
        found.insert(k);
        links.insert(own.begin(), own.end());
      }
    }
    return {found.begin(), found.end()};
  }

  /// Adds to `heavy` the ops that lie between two of them. The others go first if they can.
  std::optional<Arrangement> arrange(std::span<const size_t> heavy) const {
    const size_t first = heavy.front(), end = heavy.back() + 1;
    std::set<TensorId> made, needed;
    std::vector<bool> follows(end - first), leads(end - first);
    const auto any_in = [](const std::set<TensorId>& set, const std::vector<TensorId>& tensors) {
      return std::ranges::any_of(tensors, [&](TensorId tensor) { return set.contains(tensor); });
    };
    for (size_t k = first; k < end; ++k) {
      const Op& op = ops_[k];
      if (op.site.loop.valid() || op.as<op::RingRound>()) return {};
      // What has an effect, or overwrites a variable, must not pass the chain's reads.
      follows[k - first] = std::ranges::binary_search(heavy, k) || any_in(made, op.inputs) ||
                           op.has_effect() || large_.sets_variable(op) || is_heavy(op);
      if (follows[k - first]) made.insert(op.outputs.begin(), op.outputs.end());
    }
    for (size_t k = end; k-- > first;) {
      leads[k - first] = std::ranges::binary_search(heavy, k) || any_in(needed, ops_[k].outputs);
      if (leads[k - first]) needed.insert(ops_[k].inputs.begin(), ops_[k].inputs.end());
    }
    Arrangement order;
    for (size_t k = first; k < end; ++k) {
      (!follows[k - first] ? order.before
       : leads[k - first]  ? order.members
                           : order.after)
          .push_back(k);
    }
    return order;
  }

  std::vector<const Op*> ops_at(const std::vector<size_t>& positions) const {
    std::vector<const Op*> ops;
    for (const size_t k : positions) ops.push_back(&ops_[k]);
    return ops;
  }

  /// The results that some op beyond `members` reads.
  std::set<TensorId> escaping(std::span<const Op* const> members) const {
    std::map<TensorId, int32_t> reads;
    for (const Op* op : members) {
      for (const TensorId input : op->inputs) ++reads[input];
    }
    std::set<TensorId> found;
    for (const Op* op : members) {
      for (const TensorId output : op->outputs) {
        if (reads[output] < readers_[output]) found.insert(output);
      }
    }
    return found;
  }

  /// With no remote memory, slabs gain only if some large tensor need not exist.
  bool spares_memory(std::span<const Op* const> members) const {
    const std::set<TensorId> whole = escaping(members);
    return large_.is_remote() || std::ranges::any_of(members, [&](const Op* op) {
             return std::ranges::any_of(op->outputs, [&](TensorId output) {
               return large_.contains(output) && !whole.contains(output);
             });
           });
  }

  std::optional<Chain> chain_of(Arrangement order) const {
    const std::vector<const Op*> members = ops_at(order.members);
    if (!std::ranges::all_of(members, [](const Op* op) { return op->as<op::Compute>(); }) ||
        !spares_memory(members) || large_.has_hazard(members, ops_at(order.after)))
      return {};
    std::vector<SharedAxis> axes = shared_axes(graph_, members);
    SlabSizes slabs = choose_slab_sizes(graph_, members, axes, limit_);
    return Chain{std::move(order), std::move(axes), std::move(slabs)};
  }

  /// The op that rounds a chain's last sums keeps them from being collected wide.
  Chain with_epilogue(Chain chain) const {
    const size_t next = chain.order.members.back() + 1;
    if (next == ops_.size() || !expr_of(ops_[next]) || is_heavy(ops_[next]) ||
        !ops_[next].site.runs_with(ops_[next - 1].site) ||
        !ops_[next].as<op::Compute>()->reduced.empty() ||
        ops_[next].inputs != ops_[next - 1].outputs)
      return chain;
    Arrangement order = chain.order;
    order.members.push_back(next);
    std::optional<Chain> longer = chain_of(std::move(order));
    return longer && longer->slabs.sizes == chain.slabs.sizes && !large_.sets_variable(ops_[next])
               ? std::move(*longer)
               : chain;
  }

  /// The longest whose slabs are small enough. An op with remote operands needs a chain anyway.
  std::optional<Chain> find_chain(size_t first) const {
    if (!is_heavy(ops_[first])) return {};
    const std::vector<size_t> heavy = component(first);
    for (size_t count = heavy.size(); count > 0; count -= count > kShortChain ? count / 4 : 1) {
      const std::optional<Arrangement> order = arrange(std::span(heavy).first(count));
      std::optional<Chain> chain = order ? chain_of(*order) : std::nullopt;
      if (chain && (chain->slabs.step_bytes <= limit_ || (count == 1 && large_.is_remote())))
        return with_epilogue(std::move(*chain));
    }
    return {};
  }

  /// Returns the position of the next op to add.
  size_t add_chain(size_t first, const Chain& chain) {
    const auto& [before, members, after] = chain.order;
    for (const size_t k : before) large_.add_outside_loops(std::move(ops_[k]));
    const std::vector<const Op*> ops = ops_at(members);
    add_chain_loops(graph_, ops, chain.axes, chain.slabs.sizes, escaping(ops),
                    [&](TensorId tensor) { return large_.home_of(tensor); });
    std::vector<Op> rest;
    for (const size_t k : after) rest.push_back(std::move(ops_[k]));
    const size_t next = first + before.size() + members.size();
    std::ranges::move(rest, ops_.begin() + static_cast<std::ptrdiff_t>(next));
    return next;
  }

  Graph& graph_;
  const Bytes limit_;
  LargeTensors large_;
  Table<TensorId, int32_t> readers_;
  std::vector<Op> ops_;
};

}  // namespace

bool run_in_slabs(Graph& graph, Bytes chip_bytes, const ScaleOptions& scale, RemoteHomes* homes,
                  int width) {
  return Chainer(graph, chip_bytes, scale, homes, width).run();
}

}  // namespace quiltsim
