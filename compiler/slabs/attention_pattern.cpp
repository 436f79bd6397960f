#include "compiler/slabs/attention_pattern.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph/builder.h"
#include "compiler/graph/editing.h"
#include "compiler/passes/operand_trace.h"
#include "compiler/scale/places.h"
#include "compiler/slabs/slab_sizes.h"

namespace quiltsim {
namespace {

/// A block's scores, as they are summed, take this share of the chip.
constexpr Bytes kBlockShare = 12;
/// With so many heads that blocks have fewer scores than this, slabs of the heads serve better.
constexpr int64_t kFewestScores = 256;
/// A score this far below another of its row has a weight of exactly zero, even in fp64.
constexpr double kVanishing = 800;

/// The last node of an element-wise op with one result, if it is this function of the op's reads.
const ExprNode* plain_call(const Op& op, Fn fn) {
  const Expr* expr = expr_of(op);
  if (!expr || expr->results.size() != 1 || !op.as<op::Compute>()->reduced.empty()) return nullptr;
  const ExprNode& node = expr->nodes[expr->results[0].node];
  const auto loads = std::ranges::count(expr->nodes, Fn::Load, &ExprNode::fn);
  return node.fn == fn && loads + 1 == std::ssize(expr->nodes) ? &node : nullptr;
}

}  // namespace

AttentionFinder::AttentionFinder(const Graph& graph, Bytes chip_bytes)
    : graph_(graph),
      chip_bytes_(chip_bytes),
      makers_(producers(graph)),
      readers_(graph.tensors.size()),
      bounds_(graph) {
  for (const Op& op : graph.ops) {
    for (const TensorId input : op.inputs) readers_[input].push_back(&op);
  }
}

std::optional<Attention> AttentionFinder::find(TensorId weights, const op::Softmax& softmax) {
  if (makers_[weights] < 0) return {};
  const Shape& shape = graph_.shape(weights);
  const int rows = static_cast<int>(shape.size()) - 2;
  std::set<const Op*> makers;
  add_makers(graph_.ops[makers_[weights]], AxisSet::of(rows), AxisSet::of(rows + 1), makers);
  Attention found{softmax, {makers.begin(), makers.end()}, makers.size() - 1};
  do {
    if (!add_reader(found)) return {};
  } while (only_rounds(*found.ops.back()));
  const auto* product = found.ops.back()->as<op::Compute>();
  if (!product || !std::holds_alternative<op::Product>(product->body)) return {};

  for (const SharedAxis& axis : shared_axes(graph_, found.ops)) {
    if (axis.axes[found.copy] == rows && !axis.is_summed()) found.queries = axis;
    if (axis.axes[found.copy] == rows + 1 && axis.reduced.back() &&
        std::ranges::count(axis.reduced, true) == 1 && std::ranges::min(axis.axes) >= 0)
      found.keys = axis;
  }
  const bool whole = found.queries.extent == shape[rows] && found.keys.extent == shape[rows + 1] &&
                     volume(product->extents, product->reduced) == found.keys.extent;
  if (!whole || found.keys.extent == 1 || !choose_blocks(found, weights)) return {};
  found.band = visible_band(found, weights);
  return found;
}

void AttentionFinder::add_makers(const Op& op, AxisSet rows, AxisSet columns,
                                 std::set<const Op*>& found) const {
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

bool AttentionFinder::add_reader(Attention& attention) {
  const Op& last = *attention.ops.back();
  const TensorId weights = last.outputs[0];
  const Op* reader =
      readers_[weights].size() == 1 ? readers_[weights][0] : without_nan_test(weights);
  attention.zeroes_nan = attention.zeroes_nan || (reader && readers_[weights].size() > 1);
  if (!reader) reader = without_quantising(weights, attention);
  if (!reader || !reader->site.runs_with(last.site)) return false;
  attention.ops.push_back(reader);
  return true;
}

const Op* AttentionFinder::without_nan_test(TensorId x) {
  if (readers_[x].size() != 2) return nullptr;
  const Op &test = *readers_[x][0], &choice = *readers_[x][1];
  const ExprNode* select = plain_call(choice, Fn::Select);
  if (!plain_call(test, Fn::IsNan) || !select || readers_[test.outputs[0]].size() != 1 ||
      graph_.shape(choice.outputs[0]) != graph_.shape(x))
    return nullptr;
  const auto read = [&](int argument) {
    return expr_of(choice)->nodes[select->args[argument]].args[0];
  };
  const Op copy = copy_op(graph_, {x}, choice.outputs, choice.stamp());
  const Access& own = copy.as<op::Compute>()->reads[0];
  const std::vector<Access>& reads = choice.as<op::Compute>()->reads;
  if (choice.inputs[read(0)] != test.outputs[0] || choice.inputs[read(2)] != x ||
      reads[read(0)] != own || reads[read(2)] != own || test.as<op::Compute>()->reads[0] != own ||
      !reads[read(1)].guards.empty())
    return nullptr;
  const TensorId fill = choice.inputs[read(1)];
  const Bounds zero = bounds_.of(fill, box_of(graph_.shape(fill)));
  return zero.certain && zero.low == 0 && zero.high == 0 ? &stand_ins_.emplace_back(copy) : nullptr;
}

const Op* AttentionFinder::without_quantising(TensorId x, Attention& attention) {
  // One reader finds the scales, and the other makes the codes.
  if (readers_[x].size() != 2 || readers_[x][1]->outputs.size() != 1) return nullptr;
  const std::vector<const Op*>& users = readers_[readers_[x][1]->outputs[0]];
  if (users.size() != 1 || !contraction_of(graph_, *users[0])) return nullptr;
  Op op = *users[0];
  op::Compute& compute = *op.as<op::Compute>();
  const op::Compute given = compute;
  auto& product = std::get<op::Product>(compute.body);
  op.inputs.resize(2);
  compute.reads.resize(2);
  for (size_t k = 0; k < product.codings.size(); ++k) {
    const Op& coder = graph_.ops[makers_[op.inputs[k]]];
    // What the model itself quantises belongs to a node of its own.
    if (!product.codings[k].scale || product.codings[k].zero_point || !expr_of(coder) ||
        coder.site.node != op.site.node || coder.inputs.size() != 2)
      return nullptr;
    attention.narrow[k] = graph_.type(op.inputs[k]);
    op.inputs[k] = coder.inputs[0];
    compute.reads[k] = compose(given.reads[k], coder.as<op::Compute>()->reads[0]);
    simplify(compute.reads[k], compute.extents);
  }
  product = {};
  return std::ranges::count(op.inputs, x) == 1 ? &stand_ins_.emplace_back(std::move(op)) : nullptr;
}

/// Blocks are square unless there are few queries.
bool AttentionFinder::choose_blocks(Attention& attention, TensorId weights) const {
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

/// A finite mask hides a block only from rows that surely see their own key. A row that it hides
/// whole has equal weights for all keys.
Interval AttentionFinder::visible_band(const Attention& attention, TensorId scores) {
  const int64_t queries = attention.queries.extent, keys = attention.keys.extent;
  const int64_t rows = attention.query_block, columns = attention.key_block;
  std::vector<Interval> box = box_of(graph_.shape(scores));
  const auto within = [&](Interval its_rows, Interval its_columns) {
    box[box.size() - 2] = its_rows;
    box.back() = its_columns;
    return bounds_.of(scores, box);
  };
  Interval band{ceil_div(keys, columns), -ceil_div(queries, rows)};
  for (int64_t block = 0; block * rows < queries; ++block) {
    const Interval its_rows{block * rows, std::min(queries, (block + 1) * rows) - 1};
    std::optional<double> least_own;
    const auto is_hidden = [&](int64_t other) {
      const double most =
          within(its_rows, {other * columns, std::min(keys, (other + 1) * columns) - 1}).high;
      if (most == -HUGE_VAL) return true;
      if (most >= 0 || queries > keys) return false;
      if (!least_own) {
        least_own = HUGE_VAL;
        for (int64_t row = its_rows.low; row <= its_rows.high; ++row) {
          const int64_t own = row + keys - queries;
          least_own = std::min(*least_own, within({row, row}, {own, own}).low);
        }
      }
      return most < *least_own - kVanishing;
    };
    Interval seen{0, ceil_div(keys, columns) - 1};
    if (const std::optional<int64_t> diagonal = attention.softmax.diagonal)
      seen.high = std::min(seen.high, std::max<int64_t>(0, its_rows.high + *diagonal) / columns);
    while (seen.low < seen.high && is_hidden(seen.high)) --seen.high;
    while (seen.low < seen.high && is_hidden(seen.low)) ++seen.low;
    band = {std::min(band.low, seen.low - block), std::max(band.high, seen.high - block)};
  }
  return band;
}

}  // namespace quiltsim
