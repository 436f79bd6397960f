#include "compiler/slabs/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/passes/operand_trace.h"
#include "compiler/passes/passes.h"
#include "compiler/scale/places.h"
#include "compiler/slabs/nest.h"
#include "compiler/slabs/slab_sizes.h"

namespace quiltsim {
namespace {

/// A block's scores, as they are summed, take this share of the chip.
constexpr Bytes kBlockShare = 12;
/// With so many heads that blocks have fewer scores than this, slabs of the heads serve better.
constexpr int64_t kFewestScores = 256;

struct Attention {
  op::Softmax softmax;
  /// Those that make the scores, a copy that stands for the softmax, any casts, and the product.
  std::vector<const Op*> ops;
  size_t copy = 0;
  SharedAxis queries, keys;
  int64_t query_block = 0, key_block = 0;
};

class Matcher {
 public:
  Matcher(const Graph& graph, Bytes chip_bytes)
      : graph_(graph),
        chip_bytes_(chip_bytes),
        makers_(producers(graph)),
        readers_(graph.tensors.size()) {
    for (const Op& op : graph.ops) {
      for (const TensorId input : op.inputs) readers_[input].push_back(&op);
    }
  }

  std::optional<Attention> match(TensorId weights, const op::Softmax& softmax) const {
    if (makers_[weights] < 0) return {};
    const Op* last = &graph_.ops[makers_[weights]];
    const Shape& shape = graph_.shape(weights);
    const int rows = static_cast<int>(shape.size()) - 2;
    std::set<const Op*> makers;
    add_makers(*last, AxisSet::of(rows), AxisSet::of(rows + 1), makers);
    Attention found{softmax, {makers.begin(), makers.end()}, makers.size() - 1};
    do {
      const std::vector<const Op*>& readers = readers_[last->outputs[0]];
      if (readers.size() != 1 || !readers[0]->site.runs_with(last->site)) return {};
      found.ops.push_back(last = readers[0]);
    } while (only_rounds(*last));
    const auto* product = last->as<op::Compute>();
    if (!product || !std::holds_alternative<op::Product>(product->body)) return {};

    for (const SharedAxis& axis : shared_axes(graph_, found.ops)) {
      if (axis.axes[found.copy] == rows && !axis.is_summed()) found.queries = axis;
      if (axis.axes[found.copy] == rows + 1 && axis.reduced.back() &&
          std::ranges::count(axis.reduced, true) == 1 && std::ranges::min(axis.axes) >= 0)
        found.keys = axis;
    }
    const bool whole = found.queries.extent == shape[rows] &&
                       found.keys.extent == shape[rows + 1] &&
                       volume(product->extents, product->reduced) == found.keys.extent;
    return whole && found.keys.extent > 1 && choose_blocks(found, weights) ? std::optional(found)
                                                                           : std::nullopt;
  }

 private:
  /// Adds an op, and those behind it whose results also vary along both the rows and the columns.
  void add_makers(const Op& op, AxisSet rows, AxisSet columns, std::set<const Op*>& found) const {
    if (!found.insert(&op).second || !expr_of(op)) return;
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const Op& maker = graph_.ops[makers_[op.inputs[k]]];
      const Access& read = op.as<op::Compute>()->reads[k];
      AxisSet its_rows, its_columns;
      for (int dim = 0; dim < std::ssize(read.dims); ++dim) {
        if (!(read.axes_of(read.dims[dim]) & rows).empty()) its_rows.add(dim);
        if (!(read.axes_of(read.dims[dim]) & columns).empty()) its_columns.add(dim);
      }
      if (maker.as<op::Compute>() && maker.site.runs_with(op.site) && !its_columns.empty() &&
          (!its_rows.empty() || graph_.bytes(op.inputs[k]) > largest_whole_tensor(chip_bytes_)))
        add_makers(maker, its_rows, its_columns, found);
    }
  }

  /// Blocks are square unless there are few queries.
  bool choose_blocks(Attention& attention, TensorId weights) const {
    const int64_t queries = attention.queries.extent, keys = attention.keys.extent;
    const int64_t matrices = element_count(graph_.shape(weights)) / (queries * keys);
    const int64_t scores =
        chip_bytes_ / kBlockShare / size_of(wide_type(graph_.type(weights))) / matrices;
    if (scores < kFewestScores) return false;
    attention.query_block = even_slab(queries, std::llround(std::sqrt(scores)));
    attention.key_block = attention.query_block < queries
                              ? std::min(keys, attention.query_block)
                              : even_slab(keys, std::max<int64_t>(1, scores / queries));
    return true;
  }

  const Graph& graph_;
  const Bytes chip_bytes_;
  const Table<TensorId, int32_t> makers_;
  Table<TensorId, std::vector<const Op*>> readers_;
};

class AttentionLoops {
 public:
  AttentionLoops(Graph& graph, const Attention& attention)
      : graph_(graph),
        attention_(attention),
        copy_(*attention.ops[attention.copy]),
        nest_(graph, [](TensorId) { return RemoteId(); }, copy_.stamp()) {}

  void add() {
    const TensorId present = mark_keys();
    queries_ = nest_.open(attention_.queries.extent, attention_.query_block);
    keys_ = nest_.open(attention_.keys.extent, attention_.key_block, visible_blocks());
    TensorId scores;
    for (size_t k = 0; k <= attention_.copy; ++k)
      scores = nest_.add(*attention_.ops[k], cuts(k))[0];
    const Rows rows = weigh(present.valid() ? hide_padding(scores, present) : scores);
    for (size_t k = attention_.copy + 1; k + 1 < attention_.ops.size(); ++k)
      nest_.add(*attention_.ops[k], cuts(k));

    const Op& product = *attention_.ops.back();
    const TensorId part = nest_.add(product, cuts(attention_.ops.size() - 1))[0];
    const DType type = graph_.type(part);
    graph_.tensors[part].type = wide_type(type);
    const TensorInfo info = graph_.tensors[part];
    const Access own = broadcast_access(info.shape, info.shape.size()), row = row_access();
    Builder& builder = nest_.builder(product);
    const TensorId before = nest_.carry(keys_, info, {});
    const TensorId sums =
        builder.compute(info.shape, {}, {own, row, own}, {before, rows.decay, part},
                        [](const auto& v) { return v[0] * v[1].to(v[0].type()) + v[2]; });
    builder.assign(before, sums);
    nest_.close();

    // Only a masked row sums to less than 1, and its weights are zero.
    const TensorId shares = builder.map({rows.total}, [&](const auto& v) {
      return 1 / (attention_.softmax.zeroes_masked_rows ? call(Fn::Max, v[0], 1.0) : v[0]);
    });
    nest_.replace(product.outputs[0],
                  builder.compute(info.shape, {}, {own, row}, {sums, shares}, [&](const auto& v) {
                    return (v[0] * v[1].to(v[0].type())).to(type);
                  }));
    nest_.collect(product.outputs[0]);
    nest_.close();
  }

 private:
  struct Rows {
    TensorId decay;  ///< What a new largest score multiplies the earlier sums by.
    TensorId total;
  };

  Nest::Cuts cuts(size_t k) const {
    Nest::Cuts cuts(attention_.ops[k]->as<op::Compute>()->extents.size());
    if (attention_.queries.extent > 1) cuts[attention_.queries.axes[k]] = queries_;
    cuts[attention_.keys.axes[k]] = keys_;
    return cuts;
  }

  /// The key blocks up to the one that holds the last query's diagonal.
  std::optional<Index> visible_blocks() const {
    const int64_t queries = attention_.query_block, keys = attention_.key_block;
    const std::optional<int64_t> diagonal = attention_.softmax.diagonal;
    if (!diagonal) return {};
    return Index::of(queries_.value) * ceil_div(queries, keys) +
           ceil_div(queries + *diagonal, keys);
  }

  /// If the last block has padding: true for each key, so that a stack of it has false there.
  TensorId mark_keys() {
    const int64_t keys = attention_.keys.extent;
    if (keys % attention_.key_block == 0) return {};
    return nest_.builder(copy_).constant(Tensor::of_integers(DType::Bool, {keys}, Shape(keys, 1)));
  }

  TensorId hide_padding(TensorId scores, TensorId present) {
    Access read = Access::identity(1);
    const TensorId block = nest_.slab_of(present, read, {attention_.key_block}, {keys_});
    return nest_.builder(copy_).map({scores, block}, [](const auto& v) {
      return select(v[1], v[0], v[0].constant(-std::numeric_limits<double>::infinity()));
    });
  }

  /// Puts a block's weights, which are not yet divided by their sum, in the softmax's place.
  Rows weigh(TensorId scores) {
    Builder& builder = nest_.builder(copy_);
    const DType type = builder.type(scores), wide = wide_type(type);
    const AxisSet row = AxisSet::of(builder.rank(scores) - 1);
    const Shape shape = row_shape(builder.shape(scores), row);
    // A finite start keeps a block that is all masked from giving NaN.
    const TensorId old_peak =
        nest_.carry(keys_, {type, shape}, scalar_of(type, -largest_finite(type)));
    const TensorId old_total = nest_.carry(keys_, {wide, shape}, {});
    const TensorId peak =
        builder.map(Fn::Max, {builder.reduce(Fn::ReduceMax, scores, row), old_peak});
    const TensorId weights =
        builder.map({scores, peak}, [](const auto& v) { return call(Fn::Exp, v[0] - v[1]); });
    const TensorId sum =
        builder.reduce({weights}, row, [](const auto& v) { return call(Fn::ReduceSum, v[0]); });
    const TensorId decay = builder.map({old_peak, peak}, [&](const auto& v) {
      return call(Fn::Exp, v[0].to(wide) - v[1].to(wide));
    });
    const TensorId total = builder.map({old_total, decay, sum},
                                       [&](const auto& v) { return v[0] * v[1] + v[2].to(wide); });
    builder.assign(old_peak, peak);
    builder.assign(old_total, total);
    nest_.replace(copy_.outputs[0], weights);
    return {decay, total};
  }

  /// Reads a value for each row of the softmax, from the space of the product's result.
  Access row_access() const {
    const std::vector<const Op*>& ops = attention_.ops;
    const auto read_of = [&](size_t k) {
      const auto input = std::ranges::find(ops[k]->inputs, ops[k - 1]->outputs[0]);
      return ops[k]->as<op::Compute>()->reads[input - ops[k]->inputs.begin()];
    };
    Access access = read_of(ops.size() - 1);
    for (size_t k = ops.size() - 2; k > attention_.copy; --k) access = compose(access, read_of(k));
    access.dims.back() = {};
    return access;
  }

  Graph& graph_;
  const Attention& attention_;
  const Op& copy_;
  Nest nest_;
  LoopId queries_, keys_;
};

}  // namespace

bool has_large_scores(const Graph& graph, const Op& op, Bytes chip_bytes) {
  const auto* softmax = op.as<op::Softmax>();
  if (!softmax || softmax->log) return false;
  const auto rank = static_cast<int>(graph.shape(op.inputs[0]).size());
  return rank >= 2 && softmax->axes == AxisSet::of(rank - 1) &&
         graph.bytes(op.inputs[0]) > largest_whole_tensor(chip_bytes);
}

void tile_attention(Graph& graph, Bytes chip_bytes) {
  // Views bind only to Compute ops, so a copy stands for each softmax meanwhile.
  std::map<TensorId, op::Softmax> softmaxes;
  for (Op& op : graph.ops) {
    if (!has_large_scores(graph, op, chip_bytes)) continue;
    softmaxes[op.outputs[0]] = *op.as<op::Softmax>();
    op = copy_op(graph, op.inputs, op.outputs, op.stamp());
  }
  if (softmaxes.empty()) return;
  expand_composites(graph);
  bind_views(graph);
  remove_dead_code(graph);

  const Graph given = graph;
  const Matcher matcher(given, chip_bytes);
  std::map<const Op*, Attention> by_product;
  for (const auto& [weights, softmax] : softmaxes) {
    if (const auto found = matcher.match(weights, softmax)) by_product[found->ops.back()] = *found;
  }
  graph.ops.clear();
  for (const Op& op : given.ops) {
    if (const auto found = by_product.find(&op); found != by_product.end()) {
      AttentionLoops(graph, found->second).add();
      continue;
    }
    Op& added = graph.ops.emplace_back(op);
    if (op.outputs.empty() || !softmaxes.contains(op.outputs[0])) continue;
    added.outputs = {graph.tensors.add(given.tensors[op.outputs[0]])};
    graph.ops.push_back({softmaxes.at(op.outputs[0]), added.outputs, op.outputs, op.stamp()});
  }
  remove_dead_code(graph);
}

}  // namespace quiltsim
