#include "compiler/plan/make_ops.h"

#include <utility>

#include "compiler/plan/first_copies.h"
#include "compiler/plan/link_ends.h"
#include "compiler/plan/placement.h"
#include "compiler/plan/stacks.h"

namespace quiltsim {
namespace {

class OpMaker {
 public:
  OpMaker(Schedule& schedule, const Planner& planner)
      : schedule_(schedule), graph_(schedule.graph), planner_(planner) {}

  /// `steps` are the op's own, and those of its edges.
  void add(Op op, std::span<const Decision> steps) {
    std::vector<TensorId> results;
    for (const Decision& step : steps) {
      if (step.edge >= 0) {
        TensorId& input = op.inputs[step.edge];
        input = add_step({{}, {input}, {twin(input, step, 0)}, op.stamp()}, step)[0];
        continue;
      }
      std::vector<TensorId> outputs = op.outputs;
      for (size_t k = 0; &step != &steps.back() && k < outputs.size(); ++k) {
        outputs[k] = twin(outputs[k], step, k);
      }
      results = add_step(
          {{}, step.edge == Decision::kTheOp ? op.inputs : results, outputs, op.stamp()}, step);
    }
    if (!steps.empty()) return;
    if (op.as<op::Assign>())
      schedule_.placements[op.inputs[0]] = schedule_.placements[op.inputs[1]];
    graph_.ops.push_back(std::move(op));
    schedule_.steps.emplace_back();
  }

 private:
  /// A new tensor for a step's output, with the name of `like`.
  TensorId twin(TensorId like, const Decision& step, size_t output) {
    const Problem& problem = planner_.problem(step.problem);
    const AxisSet dropped = problem.per_row(output) ? problem.compute.reduced : AxisSet{};
    schedule_.placements.emplace_back();
    return graph_.tensors.add({problem.outputs[output], row_shape(problem.compute.extents, dropped),
                               graph_.tensors[like].name});
  }

  std::vector<TensorId> add_step(Op op, const Decision& step) {
    for (size_t k = 0; k < op.inputs.size(); ++k)
      schedule_.placements[op.inputs[k]] = step.plan->reads[k];
    for (size_t k = 0; k < op.outputs.size(); ++k)
      schedule_.placements[op.outputs[k]] = step.plan->writes[k];
    op.body = planner_.problem(step.problem).compute;
    schedule_.steps.push_back({step.plan, step.edge != Decision::kTheOp,
                               step.folding ? *step.folding : Folding(), step.layer});
    return graph_.ops.emplace_back(std::move(op)).outputs;
  }

  Schedule& schedule_;
  Graph& graph_;
  const Planner& planner_;
};

const Placement* settled(Schedule& schedule, TensorId tensor, Planner& planner) {
  const Placement*& placement = schedule.placements[tensor];
  if (!placement && element_count(schedule.graph.shape(tensor)) > 0)
    placement = default_placement(schedule.graph, tensor, planner);
  return placement;
}

/// Gives each stack the layout of its slabs.
void place_stacks(Schedule& schedule, Planner& planner) {
  for (const Op& op : schedule.graph.ops) {
    if (!op.as<op::TakeSlab>() && !op.as<op::PutSlab>()) continue;
    TensorId stack = op.inputs[0], slab = op.outputs[0];
    if (op.as<op::PutSlab>()) std::swap(stack, slab);
    schedule.placements[stack] =
        stack_of(*settled(schedule, slab, planner), schedule.graph.shape(stack), planner);
  }
}

void plan_deferred(Schedule& schedule, Planner& planner, const ChoiceOptions& options) {
  std::vector<size_t> fillings;
  for (size_t position = 0; position < schedule.steps.size(); ++position) {
    Op& op = schedule.graph.ops[position];
    if (!op.as<op::Deferred>()) continue;
    op.body = op::Compute(std::move(op.as<op::Deferred>()->compute));
    const ProblemId problem = planner.add(problem_of(schedule.graph, op));
    Request request{.problem = problem,
                    .target = settled(schedule, op.outputs[0], planner),
                    .pressure = options.pressure(problem, schedule.graph.bytes(op.outputs[0]))};
    for (const TensorId input : op.inputs) request.sources.push_back(schedule.placements[input]);
    const Plan& plan = planner.plans(request)[0];
    for (size_t k = 0; k < op.inputs.size(); ++k) schedule.placements[op.inputs[k]] = plan.reads[k];
    schedule.steps[position] = {.plan = &plan, .on_edge = true, .layer = problem};
    if (op.inputs.size() == 1) fillings.push_back(position);
  }
  align_partings(schedule, planner, options, fillings);
}

}  // namespace

const Placement* stack_of(const Placement& slab, const Shape& shape, Planner& planner) {
  Layout layout = slab.layout;
  const auto slots = std::ssize(shape) - std::ssize(layout.shape);
  layout.shape = shape;
  layout.chunks.insert(layout.chunks.begin(), shape.begin(), shape.begin() + slots);
  layout.tile_strides.insert(layout.tile_strides.begin(), slots, 0);
  layout.lane += static_cast<int>(slots);
  return planner.intern({std::move(layout)});
}

const Placement* default_placement(const Graph& graph, TensorId tensor, Planner& planner) {
  return planner.intern({default_layout(type_of(graph, tensor), planner.machine())});
}

Schedule make_ops(Graph graph, std::span<const Decision> decisions, Planner& planner,
                  const ChoiceOptions& options) {
  std::vector<Op> ops = std::exchange(graph.ops, {});
  Schedule schedule{std::move(graph)};
  schedule.placements.resize(schedule.graph.tensors.size());
  schedule.graph.ops.reserve(ops.size() + decisions.size());
  OpMaker maker(schedule, planner);
  for (size_t position = 0; position < ops.size(); ++position) {
    size_t count = 0;
    while (count < decisions.size() && decisions[count].op == position) ++count;
    maker.add(std::move(ops[position]), decisions.first(count));
    decisions = decisions.subspan(count);
  }
  place_stacks(schedule, planner);
  for (const TensorId tensor : row_copies_of(schedule.graph, options.leading_loop)) {
    const Placement*& placement = schedule.placements[tensor];
    if (!placement) placement = in_whole_rows(type_of(schedule.graph, tensor), planner);
  }
  match_link_ends(schedule, options.link_ends, planner);
  plan_deferred(schedule, planner, options);
  for (const Op& op : schedule.graph.ops) {
    for (const TensorId output : op.outputs) settled(schedule, output, planner);
  }
  return schedule;
}

}  // namespace quiltsim
