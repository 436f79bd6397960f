#include "compiler/plan/make_ops.h"

#include <utility>

#include "compiler/plan/placement.h"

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
        input = add_step(op, step, {input}, {twin(input, step, 0)})[0];
        continue;
      }
      std::vector<TensorId> outputs = op.outputs;
      for (size_t k = 0; &step != &steps.back() && k < outputs.size(); ++k) {
        outputs[k] = twin(outputs[k], step, k);
      }
      results = add_step(op, step, step.edge == Decision::kTheOp ? op.inputs : results, outputs);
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

  std::vector<TensorId> add_step(Op op, const Decision& step, std::vector<TensorId> inputs,
                                 std::vector<TensorId> outputs) {
    for (size_t k = 0; k < inputs.size(); ++k)
      schedule_.placements[inputs[k]] = step.plan->reads[k];
    for (size_t k = 0; k < outputs.size(); ++k)
      schedule_.placements[outputs[k]] = step.plan->writes[k];
    op.body = planner_.problem(step.problem).compute;
    op.inputs = std::move(inputs);
    op.outputs = std::move(outputs);
    schedule_.steps.push_back(
        {step.plan, step.edge != Decision::kTheOp, step.folding ? *step.folding : Folding()});
    return graph_.ops.emplace_back(std::move(op)).outputs;
  }

  Schedule& schedule_;
  Graph& graph_;
  const Planner& planner_;
};

}  // namespace

const Placement* default_placement(const Graph& graph, TensorId tensor, Planner& planner) {
  return planner.intern({default_layout(type_of(graph, tensor), planner.machine())});
}

Schedule make_ops(Graph graph, std::span<const Decision> decisions, Planner& planner) {
  std::vector<Op> ops = std::exchange(graph.ops, {});
  Schedule schedule{std::move(graph)};
  schedule.placements.resize(schedule.graph.tensors.size());
  OpMaker maker(schedule, planner);
  for (size_t position = 0; position < ops.size(); ++position) {
    size_t count = 0;
    while (count < decisions.size() && decisions[count].op == position) ++count;
    maker.add(std::move(ops[position]), decisions.first(count));
    decisions = decisions.subspan(count);
  }
  for (const Op& op : schedule.graph.ops) {
    for (const TensorId output : op.outputs) {
      if (!schedule.placements[output] && element_count(schedule.graph.shape(output)) > 0) {
        schedule.placements[output] = default_placement(schedule.graph, output, planner);
      }
    }
  }
  return schedule;
}

}  // namespace quiltsim
