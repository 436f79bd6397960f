#include "compiler/plan/stacks.h"

#include <algorithm>

#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

/// Like the stack, but with each slot on tiles of its own. Stack {2, 32 of 2048, 4096} gives
/// {1 of 2, 64 of 2048, 4096}, from which whole rows move.
Layout slot_by_slot(Layout layout, size_t slot_dims) {
  const int64_t tiles = layout.cell_count();
  std::fill_n(layout.chunks.begin(), slot_dims, 1);
  for (int dim = static_cast<int>(slot_dims); dim < std::ssize(layout.shape); ++dim) {
    while (layout.cell_count() > tiles && layout.cells(dim) > 1) layout.chunks[dim] *= 2;
    layout.chunks[dim] = std::min(
        layout.chunks[dim], round_up(layout.shape[dim], dim == layout.lane ? layout.group : 1));
  }
  int64_t stride = 1;
  for (int dim = static_cast<int>(layout.shape.size()); dim-- > 0; stride *= layout.cells(dim))
    layout.tile_strides[dim] = layout.cells(dim) > 1 ? stride : 0;
  layout.first_tile = 0;
  return layout;
}

class Aligner {
 public:
  Aligner(Schedule& schedule, Planner& planner, const ChoiceOptions& options)
      : schedule_(schedule),
        graph_(schedule.graph),
        planner_(planner),
        options_(options),
        makers_(producers(graph_)),
        reads_(read_counts_of(graph_)),
        slot_dims_(graph_.tensors.size()) {
    for (const Op& op : graph_.ops) {
      if (const auto* load = op.as<op::Load>()) ++copies_[load->from];
      if (const auto* store = op.as<op::Store>()) ++copies_[store->to];
      if (op.as<op::TakeSlab>()) {
        slot_dims_[op.inputs[0]] =
            graph_.shape(op.inputs[0]).size() - graph_.shape(op.outputs[0]).size();
      }
    }
  }

  void align(size_t filling) {
    const TensorId parted = graph_.ops[filling].inputs[0], stack = graph_.ops[filling].outputs[0];
    const size_t parting = makers_[parted];
    const Op& op = graph_.ops[parting];
    if (slot_dims_[stack] == 0 || reads_[parted] != 1 || !expr_of(op) || op.inputs.size() != 1 ||
        op.outputs.size() != 1 || !op.as<op::Compute>()->reduced.empty() ||
        !schedule_.steps[parting].folding.empty())
      return;
    const Layout layout = slot_by_slot(schedule_.placements[stack]->layout, slot_dims_[stack]);
    if (layout.end_tile() > planner_.machine().tiles) return;
    const TensorId whole = op.inputs[0];
    const Plan& first = plan(parting, is_free(whole) ? nullptr : schedule_.placements[whole],
                             planner_.intern({layout}));
    const Plan& second = plan(filling, first.writes[0], schedule_.placements[stack]);
    const Plan*& old_first = schedule_.steps[parting].plan;
    const Plan*& old_second = schedule_.steps[filling].plan;
    if (first.weighing.cost + second.weighing.cost >=
        old_first->weighing.cost + old_second->weighing.cost)
      return;
    std::tie(old_first, old_second) = std::pair(&first, &second);
    schedule_.placements[whole] = first.reads[0];
    schedule_.placements[parted] = first.writes[0];
  }

 private:
  /// Whether the tensor may arrive in any layout.
  bool is_free(TensorId tensor) const {
    const Op& maker = graph_.ops[makers_[tensor]];
    const auto* load = maker.as<op::Load>();
    return reads_[tensor] == 1 &&
           (maker.as<op::Input>() || maker.as<op::Stored>() ||
            (load && port_of(load->from) == Port::Remote && copies_.at(load->from) == 1));
  }

  const Plan& plan(size_t position, const Placement* source, const Placement* target) {
    const Op& op = graph_.ops[position];
    const ProblemId problem = planner_.add(problem_of(graph_, op));
    return planner_.plans({.problem = problem,
                           .sources = {source},
                           .target = target,
                           .pressure = options_.pressure(schedule_.steps[position].layer,
                                                         graph_.bytes(op.outputs[0]))})[0];
  }

  Schedule& schedule_;
  const Graph& graph_;
  Planner& planner_;
  const ChoiceOptions& options_;
  const Table<TensorId, int32_t> makers_;
  Table<TensorId, int32_t> reads_;
  Table<TensorId, size_t> slot_dims_;
  std::map<Endpoint, int64_t> copies_;
};

}  // namespace

void align_partings(Schedule& schedule, Planner& planner, const ChoiceOptions& options,
                    std::span<const size_t> fillings) {
  if (fillings.empty()) return;
  Aligner aligner(schedule, planner, options);
  for (const size_t filling : fillings) aligner.align(filling);
}

}  // namespace quiltsim
