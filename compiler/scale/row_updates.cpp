#include "compiler/scale/row_updates.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

/// Finding equal indices compares all pairs. Tiles make at least this many comparisons in the time
/// that an element takes to come from remote memory.
constexpr int64_t kPairsPerElement = 256;

/// A sum of rows into a table of zeros. The axes that run over the indices come first, then those
/// of a row, then the table's own.
struct RowGradient {
  const Op* op = nullptr;
  int index_axes = 0;
  int64_t count = 0;  ///< Of indices.
  Shape table;
  Access read;  ///< Of its result, from the table's space.
};

std::optional<RowGradient> row_gradient(const Op& op) {
  const auto* compute = op.as<op::Compute>();
  const auto* scatter = compute ? std::get_if<op::Scatter>(&compute->body) : nullptr;
  if (!scatter || scatter->reduction != Fn::ReduceSum || op.site.loop.valid() ||
      scatter->axis + 1 != std::ssize(compute->extents) || scatter->axis + 2 > kMaxRank)
    return {};
  RowGradient found{&op};
  while (found.index_axes < scatter->axis && compute->reduced.has(found.index_axes))
    ++found.index_axes;
  const AxisSet leading = AxisSet::first(found.index_axes);
  found.count = volume(compute->extents, leading);
  found.table = {compute->extents.back()};
  found.read.dims.resize(found.index_axes);
  for (int axis = found.index_axes; axis < scatter->axis; ++axis) {
    found.read.dims.push_back(Index::of(static_cast<int32_t>(found.table.size())));
    found.table.push_back(compute->extents[axis]);
  }
  found.read.dims.push_back(Index::of(0));
  simplify(found.read, found.table);
  const bool is_few = found.count < found.table[0] &&
                      found.count / kPairsPerElement <= element_count(found.table) / found.count;
  return is_few && compute->reduced == leading && (compute->reads[1].axes() - leading).empty()
             ? std::optional(found)
             : std::nullopt;
}

/// What a node is where the gradient is zero.
enum class Idle : std::uint8_t { Zero, Variable, Other };

/// An optimiser's rates and scales are finite, so their products with zero are zero.
std::vector<Idle> idle_values(const Expr& expr, const std::vector<Idle>& reads) {
  std::vector<Idle> nodes;
  for (const ExprNode& node : expr.nodes) {
    const auto argument = [&](int k) { return nodes[node.args[k]]; };
    Idle value = Idle::Other;
    if (node.fn == Fn::Load) {
      value = reads[node.args[0]];
    } else if (node.fn == Fn::Cast || (node.fn == Fn::Sub && argument(1) == Idle::Zero)) {
      value = argument(0);
    } else if (node.fn == Fn::Select && argument(1) == argument(2)) {
      value = argument(1);
    } else if ((node.fn == Fn::Mul || node.fn == Fn::Abs) && argument(0) == Idle::Zero) {
      value = Idle::Zero;
    }
    nodes.push_back(value);
  }
  return nodes;
}

class RowUpdater {
 public:
  RowUpdater(Graph& graph, const ScaleOptions& scale, RemoteHomes& homes)
      : graph_(graph),
        homes_(homes),
        builder_(graph),
        remote_(remote_weights(graph, scale)),
        variable_of_(graph.tensors.size()),
        readers_(graph.tensors.size()),
        ops_(std::exchange(graph.ops, {})) {
    for (const Op& op : ops_) {
      if (op.as<op::Assign>()) variable_of_[op.inputs[1]] = op.inputs[0];
      for (const TensorId input : op.inputs) readers_[input].push_back(&op);
    }
  }

  void run() {
    for (const Op& op : ops_) {
      const std::optional<RowGradient> gradient = row_gradient(op);
      const auto read =
          std::ranges::find_if(op.inputs, [&](TensorId id) { return rows_.contains(id); });
      if (gradient && std::ranges::all_of(readers_[op.outputs[0]], [&](const Op* reader) {
            return needs_only_rows(*reader, *gradient);
          })) {
        add_gradient(*gradient);
      } else if (read != op.inputs.end()) {
        add_reader(op, rows_.at(*read));
      } else if (!op.as<op::Assign>() || !stored_.contains(op.inputs[1])) {
        graph_.ops.push_back(op);
      }
    }
  }

 private:
  /// What stands for a table's gradient.
  struct Rows {
    TensorId whole, part;
    int64_t count = 0;
    RemoteId numbers;
  };

  /// An update that changes no other row, or a search for the largest gradient.
  bool needs_only_rows(const Op& op, const RowGradient& gradient) const {
    const auto* compute = op.as<op::Compute>();
    if (!expr_of(op) || op.site.pass != Pass::Update || compute->extents != gradient.table ||
        op.site.section != gradient.op->site.section)
      return false;
    std::vector<Idle> reads;
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const TensorId input = op.inputs[k];
      const Access& read = compute->reads[k];
      if (input == gradient.op->outputs[0] && read == gradient.read) {
        reads.push_back(Idle::Zero);
      } else if (remote_[input] && graph_.shape(input) == gradient.table &&
                 is_aligned(read, gradient.table, gradient.table)) {
        reads.push_back(Idle::Variable);
      } else if (element_count(graph_.shape(input)) == 1 && read.axes().empty()) {
        reads.push_back(Idle::Other);
      } else {
        return false;
      }
    }
    const Expr& expr = *expr_of(op);
    const std::vector<Idle> idle = idle_values(expr, reads);
    if (!compute->reduced.empty()) {
      const auto ignores_zeros = [&](const ExprNode& node) {
        return !is_reduction(node.fn) ||
               (node.fn == Fn::ReduceMax && expr.nodes[node.args[0]].fn == Fn::Abs &&
                idle[node.args[0]] == Idle::Zero);
      };
      return compute->reduced.has(0) && std::ranges::all_of(expr.nodes, ignores_zeros) &&
             std::ranges::all_of(expr.results, &ExprResult::per_row);
    }
    for (size_t k = 0; k < op.outputs.size(); ++k) {
      const TensorId variable = variable_of_[op.outputs[k]];
      if (!variable.valid() || !remote_[variable] || readers_[op.outputs[k]].size() > 1 ||
          idle[expr.results[k].node] != Idle::Variable)
        return false;
    }
    return true;
  }

  /// The indices in one list, with none counted from the end.
  TensorId list_numbers(const RowGradient& gradient) {
    const op::Compute& compute = *gradient.op->as<op::Compute>();
    Access flat{std::vector<Index>(compute.extents.size())};
    int64_t stride = gradient.count;
    for (int axis = 0; axis < gradient.index_axes; ++axis) {
      flat.digits.push_back({Index::of(0), stride /= compute.extents[axis], compute.extents[axis]});
      flat.dims[axis] = Index::of(kMaxRank + axis);
    }
    Access read = compose(flat, compute.reads[1]);
    simplify(read, {gradient.count});
    const TensorId numbers = builder_.compute(
        {gradient.count}, {}, {read}, {gradient.op->inputs[1]}, [&](const auto& v) {
          const Val index = v[0].to(size_of(v[0].type()) < 4 ? DType::I32 : v[0].type());
          return select(index < index.constant(0), index + static_cast<double>(gradient.table[0]),
                        index);
        });
    graph_.tensors[numbers].name = "indices of " + gradient.op->origin.name;
    return numbers;
  }

  /// Each index gets the whole gradient of its row, so that equal ones store equal values.
  void add_gradient(const RowGradient& gradient) {
    const Op& op = *gradient.op;
    const int64_t count = gradient.count;
    builder_.follow(op);
    const TensorId numbers = list_numbers(gradient);
    builder_.add(op::Store{homes_.of(numbers)}, {numbers}, {});
    const Access own{{Index::of(0)}}, other{{Index::of(1)}};
    const TensorId firsts = builder_.compute(
        {count, count}, AxisSet::of(1), {own, other, other},
        {numbers, numbers, builder_.iota(DType::I32, count)}, [&](const auto& v) {
          return call(Fn::ReduceMin, select(call(Fn::Equal, v[0], v[1]), v[2],
                                            v[2].constant(static_cast<double>(count))));
        });

    op::Compute sum = *op.as<op::Compute>();
    sum.extents.back() = count;
    Index place;
    for (int axis = 0; axis < gradient.index_axes; ++axis)
      place = place * sum.extents[axis] + Index::of(axis);
    sum.reads[1] = {{place, {}}};
    const TensorId sums = add_simplified(sum, {op.inputs[0], firsts});

    const auto last = static_cast<int32_t>(sum.extents.size());
    op::Compute spread{graph_.shape(sums),
                       AxisSet::of(last),
                       {Access::identity(last), {{Index::of(last - 1), {}}}},
                       op::Gather{last}};
    spread.extents.push_back(count);
    spread.reads[0].dims.back() = Index::of(last);
    rows_[op.outputs[0]] = {op.outputs[0], add_simplified(spread, {sums, firsts}), count,
                            homes_.of(numbers)};
  }

  TensorId add_simplified(op::Compute compute, std::vector<TensorId> inputs) {
    for (Access& read : compute.reads) simplify(read, compute.extents);
    return builder_.compute(std::move(compute), std::move(inputs))[0];
  }

  TensorId rows_of(TensorId table, const Rows& rows) {
    TensorInfo info = graph_.tensors[table];
    info.shape[0] = rows.count;
    return graph_.tensors.add(std::move(info));
  }

  void add_reader(Op op, const Rows& rows) {
    op::Compute& compute = *op.as<op::Compute>();
    compute.extents[0] = rows.count;
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      TensorId& input = op.inputs[k];
      if (input == rows.whole) {
        input = rows.part;
        compute.reads[k].dims.emplace_back();
      } else if (!compute.reads[k].axes().empty()) {
        const op::Load load{.from = homes_.of(input), .rows = rows.numbers};
        input = rows_of(input, rows);
        graph_.ops.push_back({load, {}, {input}, op.stamp()});
      }
      simplify(compute.reads[k], compute.extents);
    }
    std::vector<Op> stores;
    for (size_t k = 0; compute.reduced.empty() && k < op.outputs.size(); ++k) {
      TensorId& output = op.outputs[k];
      const op::Store store{.to = homes_.of(variable_of_[output]), .rows = rows.numbers};
      stored_.insert(output);
      output = rows_of(output, rows);
      stores.push_back({store, {output}, {}, op.stamp()});
    }
    graph_.ops.push_back(std::move(op));
    std::ranges::move(stores, std::back_inserter(graph_.ops));
  }

  Graph& graph_;
  RemoteHomes& homes_;
  Builder builder_;
  const Table<TensorId, bool> remote_;
  Table<TensorId, TensorId> variable_of_;
  Table<TensorId, std::vector<const Op*>> readers_;
  const std::vector<Op> ops_;
  std::map<TensorId, Rows> rows_;
  std::set<TensorId> stored_;  ///< The values whose rows have been stored, in place of an Assign.
};

}  // namespace

void update_rows(Graph& graph, const ScaleOptions& scale, RemoteHomes& homes) {
  if (std::ranges::any_of(graph.ops, [](const Op& op) { return row_gradient(op).has_value(); }))
    RowUpdater(graph, scale, homes).run();
}

}  // namespace quiltsim
