#include "compiler/scale/sections.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

bool is_update(const Op& op) { return op.site.pass == Pass::Update && !op.as<op::Stored>(); }

/// A stage's forward pass moves on before its backward pass runs, so that pass reads a copy of any
/// variable that the forward pass changes.
void copy_forward_variables(Graph& graph) {
  const Table<TensorId, TensorId> roots = view_roots(graph);
  Table<TensorId, bool> read_late(graph.tensors.size());
  for (const Op& op : graph.ops) {
    for (const TensorId input : op.inputs) {
      if (op.site.pass != Pass::Forward) read_late[roots[input]] = true;
    }
  }
  Table<TensorId, std::optional<Stamp>> changers(graph.tensors.size());
  for (const Op& op : graph.ops) {
    if (op.as<op::Assign>() && op.site.pass == Pass::Forward && read_late[op.inputs[0]])
      changers[op.inputs[0]] = op.stamp();
  }
  Table<TensorId, TensorId> copies(graph.tensors.size());
  for (Op& op : std::exchange(graph.ops, {})) {
    for (size_t k = op.as<op::Assign>() ? 1 : 0; k < op.inputs.size(); ++k) {
      if (copies[op.inputs[k]].valid()) op.inputs[k] = copies[op.inputs[k]];
    }
    graph.ops.push_back(op);
    if (!op.as<op::Stored>() || !changers[op.outputs[0]]) continue;
    const TensorId variable = op.outputs[0];
    copies[variable] = graph.tensors.add(graph.tensors[variable]);
    graph.ops.push_back(copy_op(graph, {variable}, {copies[variable]}, *changers[variable]));
  }
}

bool is_plain_sum(const Graph& graph, const Op& op) {
  const Expr* expr = expr_of(op);
  if (!expr || op.inputs.size() != 2 || op.outputs.size() != 1 || expr->nodes.size() != 3)
    return false;
  const auto& compute = *op.as<op::Compute>();
  const auto is_whole = [&](size_t k) {
    return graph.shape(op.inputs[k]) == compute.extents && expr->nodes[k].fn == Fn::Load &&
           is_aligned(compute.reads[k], compute.extents, compute.extents);
  };
  const ExprNode& sum = expr->nodes[expr->results[0].node];
  return sum.fn == Fn::Add && sum.args[0] != sum.args[1] && is_whole(0) && is_whole(1);
}

/// Puts means between the micro-batches and the update.
class Averager {
 public:
  Averager(Graph& graph, const ScaleOptions& scale)
      : graph_(graph),
        builder_(graph),
        scale_(scale),
        share_(scale.sums_gradients ? 1 : 1 / static_cast<double>(scale.batches())),
        roots_(view_roots(graph)),
        makers_(producers(graph)),
        terms_(graph.tensors.size()),
        sums_(graph.tensors.size()),
        means_(graph.tensors.size()) {}

  std::vector<TensorId> run() && {
    const Table<TensorId, bool> summed = find_terms();
    for (Op& op : std::exchange(graph_.ops, {})) {
      builder_.follow(op);
      for (TensorId& input : op.inputs) {
        if (is_update(op) && !terms_[input].empty()) input = mean_of(input);
      }
      // An input's gradient is that of the mean loss too.
      if (op.as<op::Output>() && op.site.pass == Pass::Backward && !scale_.sums_gradients)
        op.inputs[0] = builder_.map({op.inputs[0]}, [&](const auto& v) { return shared(v[0]); });
      graph_.ops.push_back(op);
      for (const TensorId output : op.outputs) {
        if (summed[output] && scale_.micro_batches > 1) accumulate(output, op.stamp());
      }
    }
    return std::move(accumulators_);
  }

 private:
  const Op& root_maker(TensorId tensor) const { return graph_.ops[makers_[roots_[tensor]]]; }

  /// Returns whether each tensor is a term.
  Table<TensorId, bool> find_terms() {
    Table<TensorId, bool> is_term(graph_.tensors.size());
    for (const Op& op : graph_.ops) {
      for (const TensorId input : op.inputs) {
        if (!is_update(op) || is_update(graph_.ops[makers_[input]]) ||
            root_maker(input).as<op::Stored>() || !terms_[input].empty())
          continue;
        terms_[input] = terms_of(input);
        for (const TensorId term : terms_[input]) is_term[term] = true;
      }
    }
    return is_term;
  }

  /// Each stage sums its own share of a shared weight's gradient, which then crosses the links once
  /// a step instead of once a micro-batch.
  std::vector<TensorId> terms_of(TensorId gradient) const {
    std::vector<TensorId> terms = {gradient};
    for (size_t k = 0; k < terms.size() && terms.size() < static_cast<size_t>(scale_.stages);) {
      const Op& maker = graph_.ops[makers_[terms[k]]];
      const auto is_remote = [&](TensorId term) {
        return root_maker(term).site.stage > maker.site.stage;
      };
      if (is_plain_sum(graph_, maker) && std::ranges::any_of(maker.inputs, is_remote)) {
        terms[k] = maker.inputs[0];
        terms.push_back(maker.inputs[1]);
      } else {
        ++k;
      }
    }
    return terms;
  }

  Val shared(Val x) const { return (x.to(wide_type(x.type())) * share_).to(x.type()); }

  /// Right after its maker, the sum fuses with the gradient's last stage.
  void accumulate(TensorId gradient, const Stamp& maker) {
    builder_.follow({{maker.origin.name, maker.origin.kind},
                     {.node = maker.site.node, .pass = Pass::Backward, .stage = maker.site.stage}});
    const TensorId total =
        builder_.stored({}, wide_type(builder_.type(gradient)), builder_.shape(gradient));
    graph_.tensors[total].name = "sum of gradients of " + maker.origin.name;
    sums_[gradient] =
        builder_.map({total, gradient}, [](const auto& v) { return v[0] + v[1].to(v[0].type()); });
    builder_.assign(total, sums_[gradient]);
    accumulators_.push_back(total);
  }

  TensorId mean_of(TensorId gradient) {
    TensorId& mean = means_[gradient];
    if (mean.valid()) return mean;
    const DType type = builder_.type(gradient);
    for (const TensorId term : terms_[gradient]) {
      const TensorId share = builder_.map({sums_[term].valid() ? sums_[term] : term},
                                          [&](const auto& v) { return shared(v[0]).to(type); });
      mean = mean.valid() ? builder_.map(Fn::Add, {share, mean}) : share;
    }
    if (scale_.replicas > 1)
      mean = builder_.add(op::AllReduce{}, {mean}, {graph_.tensors[mean]})[0];
    return mean;
  }

  Graph& graph_;
  Builder builder_;
  const ScaleOptions& scale_;
  const double share_;
  const Table<TensorId, TensorId> roots_;
  const Table<TensorId, int32_t> makers_;
  Table<TensorId, std::vector<TensorId>> terms_;  ///< Of each gradient that the update reads.
  Table<TensorId, TensorId> sums_, means_;
  std::vector<TensorId> accumulators_;
};

/// With N stages, slot s is stage s's forward pass, slot 2N - 1 - s its backward pass, and slot 2N
/// the update. No op comes before its inputs, and no assignment before a reader of its variable.
std::vector<int32_t> slots_of(const Graph& graph, int32_t stages) {
  const Table<TensorId, int32_t> makers = producers(graph);
  const auto follows_readers = [](const Op& op) {
    return op.is_view() || op.site.pass == Pass::Recompute;
  };
  const Table<TensorId, TensorId> roots = view_roots(graph);
  Table<TensorId, int32_t> last_reads(graph.tensors.size());
  std::vector<int32_t> slots;
  for (const Op& op : graph.ops) {
    const int32_t stage = op.site.stage;
    int32_t slot = is_update(op)                                             ? 2 * stages
                   : stages == 1 || op.inputs.empty() || follows_readers(op) ? 0
                   : op.site.pass == Pass::Forward                           ? std::max(stage, 0)
                   : stage < 0                                               ? stages
                               : 2 * stages - 1 - stage;
    for (const TensorId input : op.inputs) slot = std::max(slot, slots[makers[input]]);
    if (op.as<op::Assign>()) slot = std::max(slot, last_reads[op.inputs[0]]);
    for (const TensorId input : op.inputs)
      last_reads[roots[input]] = std::max(last_reads[roots[input]], slot);
    slots.push_back(slot);
  }
  std::vector<int32_t> first_reads(slots.size(), 2 * stages);
  for (size_t position = slots.size(); position-- > 0;) {
    const Op& op = graph.ops[position];
    if (follows_readers(op) && first_reads[position] < 2 * stages)
      slots[position] = first_reads[position];
    for (const TensorId input : op.inputs)
      first_reads[makers[input]] = std::min(first_reads[makers[input]], slots[position]);
  }
  return slots;
}

/// An op of the update runs where its largest operand was made.
void place_updates_on_stages(Graph& graph) {
  const Table<TensorId, int32_t> makers = producers(graph);
  for (Op& op : graph.ops) {
    if (op.site.section != Section::Update) continue;
    op.site.stage = 0;
    int64_t largest = 0;
    for (const TensorId input : op.inputs) {
      const Op& maker = graph.ops[makers[input]];
      if (maker.as<op::Stored>() || element_count(graph.shape(input)) <= largest) continue;
      largest = element_count(graph.shape(input));
      op.site.stage = maker.site.stage;
    }
  }
}

}  // namespace

std::vector<TensorId> arrange_sections(Graph& graph, const ScaleOptions& scale) {
  if (scale.stages == 1 && scale.batches() == 1) return {};
  if (scale.stages > 1) copy_forward_variables(graph);
  std::vector<TensorId> accumulators;
  if (scale.batches() > 1) accumulators = Averager(graph, scale).run();

  const auto stages = static_cast<int32_t>(scale.stages);
  const std::vector<int32_t> slots = slots_of(graph, stages);
  std::vector<size_t> order(slots.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t position) { return slots[position]; });
  std::vector<Op> ops = std::exchange(graph.ops, {});
  for (const size_t position : order) {
    Site& site = graph.ops.emplace_back(std::move(ops[position])).site;
    const int32_t slot = slots[position];
    site.stage = slot < stages ? slot : 2 * stages - 1 - slot;
    site.section = slot < stages       ? Section::Forward
                   : slot < 2 * stages ? Section::Backward
                                       : Section::Update;
  }
  place_updates_on_stages(graph);
  return accumulators;
}

}  // namespace quiltsim
