#include "compiler/scale/chips.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/graph/formula.h"

namespace quiltsim {
namespace {

Op zero_op(const Graph& graph, TensorId output, Stamp stamp) {
  op::Compute fill{.extents = graph.shape(output)};
  Expr& expr = fill.body.emplace<Expr>();
  expr.results.push_back({expr.add({.type = graph.type(output)})});
  return {std::move(fill), {}, {output}, std::move(stamp)};
}

Op sum_op(const Graph& graph, TensorId left, TensorId right, TensorId output, Stamp stamp) {
  Op op = copy_op(graph, {left, right}, {output, output}, std::move(stamp));
  Expr& expr = *expr_of(op);
  expr.results = {
      {(Val::load(expr, 0, graph.type(left)) + Val::load(expr, 1, graph.type(left))).node()}};
  op.outputs = {output};
  return op;
}

class Splitter {
 public:
  Splitter(Graph& graph, const ScaleOptions& scale)
      : graph_(graph), scale_(scale), makers_(producers(graph)), chips_(scale.stages) {}

  void add(const Op& op) {
    // Inputs and weights go where they are first read.
    if (op.as<op::Stored>() || (op.as<op::Input>() && scale_.stages > 1)) return;
    for (const TensorId input : op.inputs) bring(input, op.stamp());
    if (op.as<op::AllReduce>()) return add_ring(op);
    append(op);
    if (op.as<op::Assign>()) update_copies(op);
  }

  void add_unread_inputs() {
    for (const Op& op : graph_.ops) {
      if (op.as<op::Input>() && !homes_.contains(op.outputs[0])) append(op);
    }
  }

  void clear(TensorId accumulator) {
    if (makers_[accumulator] < 0) return;
    for (int32_t stage = 0; stage < scale_.stages; ++stage) {
      if (!chips_[stage].held.contains(accumulator)) continue;
      const Stamp stamp{{"clear gradients", "Fill"},
                        {.pass = Pass::Update, .stage = stage, .section = Section::Update}};
      const TensorId zeros = twin(accumulator);
      append(zero_op(graph_, zeros, stamp));
      append({op::Assign{}, {accumulator, zeros}, {}, stamp});
    }
  }

  ChipGraphs finish() && {
    const bool trains = std::ranges::any_of(
        graph_.ops, [](const Op& op) { return op.site.section == Section::Backward; });
    for (int64_t stage = 0; stage < scale_.stages; ++stage) {
      Graph& graph = result_.stages.emplace_back(
          Graph{graph_.tensors,
                std::move(chips_[stage].stored),
                graph_.steps,
                {scale_.micro_batches, scale_.replicas, trains ? scale_.stages - 1 - stage : 0},
                {},
                graph_.loops});
      for (size_t section = 0; section < kSections; ++section) {
        for (auto* ops : {&chips_[stage].inputs[section], &chips_[stage].ops[section]})
          std::ranges::move(*ops, std::back_inserter(graph.ops));
      }
    }
    return std::move(result_);
  }

 private:
  struct Chip {
    std::vector<Op> stored;
    std::array<std::vector<Op>, kSections> inputs, ops;
    std::set<TensorId> held;
    LinkId ring;
  };

  static int32_t stage_of(const Stamp& stamp) { return std::max(stamp.site.stage, 0); }
  static Stamp moved(Stamp stamp, int32_t stage, Section section) {
    stamp.site.stage = stage;
    stamp.site.section = section;
    stamp.site.loop = {};
    return stamp;
  }

  TensorId twin(TensorId tensor) { return graph_.tensors.add(graph_.tensors[tensor]); }

  void append(Op op) {
    const int32_t stage = stage_of(op.stamp());
    Chip& chip = chips_[stage];
    for (const TensorId output : op.outputs) {
      chip.held.insert(output);
      homes_.emplace(output, stage);
    }
    const auto section = static_cast<size_t>(op.site.section);
    (op.as<op::Stored>()                       ? chip.stored
     : op.as<op::Input>() && scale_.stages > 1 ? chip.inputs[section]
                                               : chip.ops[section])
        .push_back(std::move(op));
  }

  /// Within the loop, a tensor that skips stages is passed on by each of them.
  void bring(TensorId tensor, const Stamp& reader) {
    const int32_t stage = stage_of(reader);
    if (chips_[stage].held.contains(tensor)) return;
    const Op& maker = graph_.ops[makers_[tensor]];
    if (maker.as<op::Stored>() || !homes_.contains(tensor)) {
      const Section section = maker.as<op::Stored>() ? Section::Forward : reader.site.section;
      return append({maker.body, {}, maker.outputs, moved(maker.stamp(), stage, section)});
    }
    const int32_t home = homes_.at(tensor);
    if (reader.site.section == Section::Update) {
      send(tensor, moved(reader, home, Section::Update), reader);
      return;
    }
    const bool onward = home < stage;
    const Stamp sender = onward ? moved(reader, stage - 1, Section::Send)
                                : moved(reader, stage + 1, Section::SendGradients);
    bring(tensor, sender);
    send(tensor, sender,
         moved(reader, stage, onward ? Section::Receive : Section::ReceiveGradients));
  }

  void send(TensorId tensor, const Stamp& from, const Stamp& to) {
    const std::string& name = graph_.tensors[tensor].name;
    const LinkId link =
        result_.links.add({name.empty() ? graph_.ops[makers_[tensor]].origin.name : name,
                           from.site.stage, to.site.stage});
    append({op::Store{link}, {tensor}, {}, from});
    append({op::Load{link}, {}, {tensor}, to});
  }

  /// A weight that several stages read has a copy on each.
  void update_copies(const Op& assign) {
    const TensorId variable = assign.inputs[0];
    for (int32_t stage = 0; stage < scale_.stages; ++stage) {
      if (stage == stage_of(assign.stamp()) || !chips_[stage].held.contains(variable)) continue;
      require(assign.site.section == Section::Update,
              "'{}' changes state that another pipeline stage reads; use fewer --pipeline-stages",
              assign.origin.name);
      const Stamp stamp = moved(assign.stamp(), stage, Section::Update);
      bring(assign.inputs[1], stamp);
      const TensorId copy = twin(variable);
      append(copy_op(graph_, {assign.inputs[1]}, {copy}, stamp));
      append({op::Assign{}, {variable, copy}, {}, stamp});
    }
  }

  /// Each part of the tensor goes round the ring once to be summed, and again to be shared. The
  /// sums run over all parts, but only the one that has just arrived is ever used.
  void add_ring(const Op& op) {
    const int32_t stage = stage_of(op.stamp());
    LinkId& ring = chips_[stage].ring;
    if (!ring.valid()) ring = result_.links.add({"all-reduce", stage, stage});
    const Stamp stamp{{"sums of the all-reduce", "AllReduce"}, op.site};
    const TensorId own = op.inputs[0];
    TensorId passing = twin(own);
    append(copy_op(graph_, {own}, {passing}, stamp));
    const int64_t laps = scale_.replicas - 1;
    for (int64_t round = 0; round < 2 * laps; ++round) {
      append({op::RingRound{ring, round}, {passing}, {}, stamp});
      if (round >= laps) continue;
      const TensorId sum = round + 1 == laps ? op.outputs[0] : twin(own);
      append(sum_op(graph_, passing, own, sum, stamp));
      passing = sum;
    }
  }

  Graph& graph_;
  const ScaleOptions& scale_;
  const Table<TensorId, int32_t> makers_;
  std::vector<Chip> chips_;
  std::map<TensorId, int32_t> homes_;  ///< The stage that first holds each tensor.
  ChipGraphs result_;
};

}  // namespace

ChipGraphs split_into_chips(Graph graph, const std::vector<TensorId>& accumulators,
                            const ScaleOptions& scale) {
  if (scale.stages == 1 && scale.batches() == 1) {
    ChipGraphs one;
    one.stages.push_back(std::move(graph));
    return one;
  }
  Splitter splitter(graph, scale);
  for (const Op& op : graph.ops) splitter.add(op);
  splitter.add_unread_inputs();
  for (const TensorId accumulator : accumulators) splitter.clear(accumulator);
  return std::move(splitter).finish();
}

}  // namespace quiltsim
