#include "compiler/slabs/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/passes/narrow_types.h"
#include "compiler/passes/passes.h"
#include "compiler/scale/places.h"
#include "compiler/slabs/attention_pattern.h"
#include "compiler/slabs/nest.h"

namespace quiltsim {
namespace {

class AttentionLoops {
 public:
  AttentionLoops(Graph& graph, const Attention& attention)
      : graph_(graph),
        attention_(attention),
        copy_(*attention.ops[attention.copy]),
        nest_(graph, [](TensorId) { return RemoteId(); }, copy_.stamp()) {}

  void add() {
    const bool in_window = is_windowed();
    const TensorId present = mark_keys(in_window);
    queries_ = nest_.open(attention_.queries.extent, attention_.query_block);
    keys_ = open_keys(in_window);
    TensorId scores;
    for (size_t k = 0; k <= attention_.copy; ++k)
      scores = nest_.add(*attention_.ops[k], cuts(k))[0];
    const Rows rows = weigh(present.valid() ? hide_padding(scores, present) : scores);
    for (size_t k = attention_.copy + 1; k + 1 < attention_.ops.size(); ++k)
      nest_.add(*attention_.ops[k], cuts(k));

    const Op& product = *attention_.ops.back();
    const TensorId part = nest_.add(product, cuts(attention_.ops.size() - 1))[0];
    quantise_last(nest_.builder(product));
    const DType type = graph_.type(part);
    // A narrow mode may have no wide sums.
    if (!attention_.narrow[0]) graph_.tensors[part].type = wide_type(type);
    const TensorInfo info{wide_type(type), graph_.shape(part), graph_.tensors[part].name};
    const Access own = broadcast_access(info.shape, info.shape.size()), row = row_access();
    Builder& builder = nest_.builder(product);
    const TensorId before = nest_.carry(keys_, info, {});
    const TensorId sums = builder.compute(
        info.shape, {}, {own, row, own}, {before, rows.decay, part}, [&](const auto& v) {
          return v[0] * v[1].to(v[0].type()) + v[2].to(v[0].type()) * (1 / shrinking());
        });
    builder.assign(before, sums);
    nest_.close();

    // Only a masked row sums to less than 1, and its weights are zero.
    const TensorId shares = builder.map({rows.total}, [&](const auto& v) {
      return 1 / (attention_.softmax.zeroes_masked_rows ? call(Fn::Max, v[0], 1.0) : v[0]);
    });
    nest_.replace(product.outputs[0],
                  builder.compute(info.shape, {}, {own, row}, {sums, shares}, [&](const auto& v) {
                    const Val result = v[0] * v[1].to(v[0].type());
                    // Weights are NaN just where their sum is that, or zero.
                    return (attention_.zeroes_nan
                                ? select(v[1] < v[1].constant(HUGE_VAL), result, result.constant(0))
                                : result)
                        .to(type);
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

  int64_t query_blocks() const {
    return ceil_div(attention_.queries.extent, attention_.query_block);
  }
  int64_t key_blocks() const { return ceil_div(attention_.keys.extent, attention_.key_block); }

  /// Whether to take a query block's keys from the end of its band back, and not from the first
  /// on. That skips what lies before the band, but runs into padding if the band passes the end.
  bool is_windowed() const {
    int64_t saved = 0;
    for (int64_t block = 0; block < query_blocks(); ++block) {
      const int64_t to_end = block + attention_.band.high + 1;
      saved += std::min(to_end, key_blocks()) - std::min(to_end, attention_.band.size());
    }
    return saved > 0;
  }

  LoopId open_keys(bool in_window) {
    const Index last = Index::of(queries_.value) + attention_.band.high;
    if (in_window) {
      return nest_.open_back(attention_.keys.extent, attention_.key_block, last,
                             attention_.band.size());
    }
    return nest_.open(attention_.keys.extent, attention_.key_block,
                      last.offset + 1 < key_blocks() ? std::optional(last + 1) : std::nullopt);
  }

  /// A factor that keeps the sum of a block's weights within 1, if its product is not wide.
  double shrinking() const {
    return attention_.narrow[0]
               ? 1 / static_cast<double>(std::bit_ceil<uint64_t>(attention_.key_block))
               : 1;
  }

  /// Has the latest op, the product, quantise each block of its operands as the whole ones were.
  void quantise_last(Builder& builder) {
    Op product = std::move(graph_.ops.back());
    graph_.ops.pop_back();
    for (const int k : {0, 1}) {
      if (const std::optional<DType> type = attention_.narrow[k])
        product.inputs[k] = quantise_operand(builder, product, k, *type);
    }
    graph_.ops.push_back(std::move(product));
  }

  /// If any block has padding: true for each key, so that a stack of it has false there.
  TensorId mark_keys(bool in_window) {
    const int64_t keys = attention_.keys.extent;
    const bool overhangs = in_window && query_blocks() + attention_.band.high > key_blocks();
    if (keys % attention_.key_block == 0 && !overhangs) return {};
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
    nest_.replace(copy_.outputs[0],
                  shrinking() == 1 ? weights : builder.map({weights}, [&](const auto& v) {
                    return v[0] * shrinking();
                  }));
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

bool tile_attention(Graph& graph, Bytes chip_bytes) {
  // Views bind only to Compute ops, so a copy stands for each softmax meanwhile.
  std::map<TensorId, op::Softmax> softmaxes;
  for (Op& op : graph.ops) {
    if (!has_large_scores(graph, op, chip_bytes)) continue;
    softmaxes[op.outputs[0]] = *op.as<op::Softmax>();
    op = copy_op(graph, op.inputs, op.outputs, op.stamp());
  }
  if (softmaxes.empty()) return false;
  expand_composites(graph);
  bind_views(graph);
  remove_dead_code(graph);

  const Graph given = graph;
  AttentionFinder finder(given, chip_bytes);
  std::map<TensorId, Attention> by_result;
  for (const auto& [weights, softmax] : softmaxes) {
    if (const auto found = finder.find(weights, softmax))
      by_result[found->ops.back()->outputs[0]] = *found;
  }
  graph.ops.clear();
  for (const Op& op : given.ops) {
    if (!op.outputs.empty() && by_result.contains(op.outputs[0])) {
      AttentionLoops(graph, by_result.at(op.outputs[0])).add();
      continue;
    }
    Op& added = graph.ops.emplace_back(op);
    if (op.outputs.empty() || !softmaxes.contains(op.outputs[0])) continue;
    added.outputs = {graph.tensors.add(given.tensors[op.outputs[0]])};
    graph.ops.push_back({softmaxes.at(op.outputs[0]), added.outputs, op.outputs, op.stamp()});
  }
  fuse_decoding(graph);
  remove_dead_code(graph);
  return true;
}

}  // namespace quiltsim
