#include "compiler/alias/nesting.h"

#include <algorithm>

#include "compiler/alias/graph_aliases.h"

namespace quiltsim {
namespace {

using alias::Region;

Region region_of(const std::vector<Interval>& box) {
  alias::Box ranges;
  for (const Interval& range : box) {
    if (range.size() <= 0) return {};
    ranges.push_back({range.low, range.size()});
  }
  return {ranges};
}

/// A box around the elements that an op reads of input k.
Region read_region(const Graph& graph, const Op& op, size_t k) {
  const auto* compute = op.as<op::Compute>();
  if (!compute) return alias::whole(graph.shape(op.inputs[k]));
  const Access& read = compute->reads[k];
  const std::vector<Interval> ranges = read.ranges(box_of(compute->extents));
  std::vector<Interval> box;
  for (const Index& index : read.dims)
    box.push_back(guarded_range(read, index, range_of(index, ranges)));
  return region_of(box);
}

bool is_concatenation(const Op& op) {
  return op.as<op::Compute>() && std::holds_alternative<op::Assemble>(op.as<op::Compute>()->body);
}

class Nester {
 public:
  explicit Nester(const Graph& graph)
      : graph_(graph),
        aliases_(graph),
        makers_(producers(graph)),
        readers_(graph.tensors.size()),
        at_port_(graph.tensors.size()),
        nested_(graph.tensors.size()) {
    for (size_t position = 0; position < graph.ops.size(); ++position) {
      const Op& op = graph.ops[position];
      for (size_t k = 0; k < op.inputs.size(); ++k)
        readers_[op.inputs[k]].emplace_back(position, k);
      for (const auto* tensors : {&op.inputs, &op.outputs}) {
        for (const TensorId tensor : *tensors)
          at_port_[tensor] = at_port_[tensor] || !op.as<op::Compute>();
      }
    }
  }

  AxisSet nest(size_t position) {
    const Op& op = graph_.ops[position];
    const op::Compute& compute = *op.as<op::Compute>();
    const auto is_shift = [&](const Access& read) {
      return shifted_part(read, compute.extents).has_value();
    };
    if (!std::ranges::all_of(compute.reads, is_shift)) return {};
    AxisSet reads;
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      if (!may_move(op, k)) continue;
      const AxisSet kept = reads_like(op, k);
      const Region overwritten = written_by_others(op, k, kept);
      if (overwritten.empty()) {
        reads = reads | kept;
      } else if (reads.empty() && !is_read_later(op.inputs[k], overwritten, position, kept)) {
        // The other parts would be written too early if they lay there too.
        reads = kept;
      } else {
        continue;
      }
      aliases_.link_part(op, k);
      nested_[op.inputs[k]] = true;
      at_port_[op.outputs[0]] = at_port_[op.outputs[0]] || at_port_[op.inputs[k]];
      if (!overwritten.empty()) break;
    }
    return reads;
  }

 private:
  /// A tensor has one home, inside the result. One that goes off the chip needs a whole buffer.
  bool may_move(const Op& op, size_t k) const {
    const TensorId part = op.inputs[k];
    const Op& maker = graph_.ops[makers_[part]];
    const Shape& whole = graph_.shape(op.outputs[0]);
    const auto is_assignment = [&](const auto& read) {
      return graph_.ops[read.first].template as<op::Assign>();
    };
    if (nested_[part] || maker.as<op::Stored>() || !maker.site.runs_with(op.site) ||
        std::ranges::any_of(readers_[part], is_assignment) ||
        (at_port_[part] && graph_.shape(part) != whole)) {
      return false;
    }
    for (size_t dim = 0; dim < whole.size(); ++dim) {
      const int64_t first = -op.as<op::Compute>()->reads[k].dims[dim].offset;
      if (first < 0 || first + graph_.shape(part)[dim] > whole[dim]) return false;
    }
    return true;
  }

  /// The reads that put the same tensor in the same place as read k does.
  static AxisSet reads_like(const Op& op, size_t k) {
    const std::vector<Access>& reads = op.as<op::Compute>()->reads;
    AxisSet like;
    for (int n = 0; n < std::ssize(reads); ++n) {
      if (op.inputs[n] == op.inputs[k] && reads[n].dims == reads[k].dims) like.add(n);
    }
    return like;
  }

  /// The elements of input k on which the other reads would land.
  Region written_by_others(const Op& op, size_t k, AxisSet kept) const {
    const op::Compute& compute = *op.as<op::Compute>();
    Region region;
    for (int n = 0; n < std::ssize(compute.reads); ++n) {
      if (kept.has(n)) continue;
      std::vector<Interval> box = *shifted_part(compute.reads[n], compute.extents);
      for (size_t dim = 0; dim < box.size(); ++dim) {
        const int64_t shift = compute.reads[k].dims[dim].offset;
        box[dim] = {std::max<int64_t>(0, box[dim].low + shift),
                    std::min(graph_.shape(op.inputs[k])[dim] - 1, box[dim].high + shift)};
      }
      std::ranges::copy(region_of(box), std::back_inserter(region));
    }
    return region;
  }

  bool is_read_later(TensorId tensor, const Region& region, size_t position, AxisSet kept) const {
    for (const TensorId other : aliases_.aliases(tensor)) {
      const Region lost = aliases_.aliased_region(tensor, region, other);
      for (const auto& [reader, k] : readers_[other]) {
        if (reader < position || (reader == position && kept.has(static_cast<int>(k)))) continue;
        if (alias::meet(lost, read_region(graph_, graph_.ops[reader], k))) return true;
      }
    }
    return false;
  }

  const Graph& graph_;
  GraphAliases aliases_;  ///< As if everything that may nest so far does.
  const Table<TensorId, int32_t> makers_;
  Table<TensorId, std::vector<std::pair<size_t, size_t>>> readers_;  ///< Each op, and its read.
  Table<TensorId, bool> at_port_, nested_;
};

}  // namespace

std::vector<AxisSet> nestable_reads(const Graph& graph) {
  std::vector<AxisSet> reads(graph.ops.size());
  if (std::ranges::none_of(graph.ops, is_concatenation)) return reads;
  Nester nester(graph);
  for (size_t position = 0; position < graph.ops.size(); ++position) {
    if (is_concatenation(graph.ops[position])) reads[position] = nester.nest(position);
  }
  return reads;
}

}  // namespace quiltsim
