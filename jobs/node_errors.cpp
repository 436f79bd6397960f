#include "jobs/node_errors.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/passes/precision.h"
#include "jobs/batches.h"
#include "jobs/prepare.h"
#include "jobs/results/expect.h"

namespace quiltsim {
namespace {

constexpr Bytes kAmpleSram = Bytes{1} << 30;

/// The nodes that compute from the inputs. The rounds of a loop count as one.
class Nodes {
 public:
  struct Node {
    std::string name, kind;
    std::set<size_t> before;
    std::set<TensorId> results;  ///< The floats that other nodes read.
  };

  explicit Nodes(const Graph& graph) {
    const Table<TensorId, TensorId> roots = view_roots(graph);
    Table<TensorId, std::optional<size_t>> makers(graph.tensors.size());
    std::map<std::string, size_t> numbers;
    for (const Op& op : graph.ops) {
      const auto varies = [&](TensorId input) { return makers[roots[input]].has_value(); };
      if (op.is_view() || (!op.as<op::Input>() && std::ranges::none_of(op.inputs, varies)))
        continue;
      const std::string &name = op.origin.name, &kind = op.origin.kind;
      const size_t node = numbers.try_emplace(kind + ' ' + name, all.size()).first->second;
      if (node == all.size()) all.push_back({name, kind});
      for (const TensorId input : op.inputs) {
        const std::optional<size_t> maker = makers[roots[input]];
        if (!maker || maker == node) continue;
        all[node].before.insert(*maker);
        if (is_float(graph.type(input))) all[*maker].results.insert(roots[input]);
      }
      for (const TensorId output : op.outputs) makers[output] = node;
    }
  }

  std::vector<Node> all;
};

std::string probe_name(TensorId tensor) { return fmt::format("#probe {}", tensor.value); }

/// Each batch's value of each node's results, by their probes' names.
std::map<std::string, std::vector<Tensor>> probe(Graph graph, const Nodes& nodes, const Job& job,
                                                 const TypeChoice& types,
                                                 const NamedTensors& given) {
  Machine machine = machine_of(job);
  machine.tile.sram_bytes = kAmpleSram;
  std::set<TensorId> probed;
  for (const Nodes::Node& node : nodes.all) probed.insert(node.results.begin(), node.results.end());
  set_precision(graph, float_type(types, graph, machine));
  for (const Op& op : std::exchange(graph.ops, {})) {
    graph.ops.push_back(op);
    for (const TensorId tensor : op.outputs) {
      if (!probed.contains(tensor)) continue;
      graph.ops.emplace_back(op::Output{probe_name(tensor), DType::F32}, std::vector{tensor},
                             std::vector<TensorId>{}, op.stamp());
    }
  }
  narrow_products(graph, types);
  const CompileOptions options{
      .partials = job.compile.partials,
      .scale = {.micro_batches = job.compile.scale.batches(), .overlap = false},
      .progress = job.progress};
  const Program program = compile(std::move(graph), machine, options);
  Values values = simulate(program, machine, {.values = true, .progress = job.progress},
                           bind_rows(program, given))
                      .values;
  std::map<std::string, std::vector<Tensor>> tensors;
  for (auto& [id, batches] : values.stored) tensors[program.streams[id].name] = std::move(batches);
  return tensors;
}

class RelativeError {
 public:
  void add(const Tensor& got, const Tensor& exact) {
    for (int64_t k = 0; k < exact.size(); ++k) {
      const double x = got.at(k).real, y = exact.at(k).real;
      const bool is_mask = x <= -kSmallestMask && y <= -kSmallestMask;
      if (is_mask || !std::isfinite(y)) continue;
      differences_ += std::isfinite(x) ? (x - y) * (x - y) : INFINITY;
      squares_ += y * y;
    }
  }
  double value() const { return differences_ == 0 ? 0 : std::sqrt(differences_ / squares_); }

 private:
  double differences_ = 0, squares_ = 0;
};

}  // namespace

std::vector<NodeError> measure_errors(const Job& job, const NamedTensors& given) {
  const Graph graph = import_for_run(job, model_of(job), given).graph;
  const Nodes nodes(graph);
  auto narrow = probe(graph, nodes, job, job.types, given);
  auto exact = probe(graph, nodes, job, {DType::F32}, given);
  std::vector<double> carried(nodes.all.size());
  std::vector<NodeError> errors;
  for (size_t k = 0; k < nodes.all.size(); ++k) {
    const auto& [name, kind, before, results] = nodes.all[k];
    for (const size_t source : before) carried[k] = std::max(carried[k], carried[source]);
    if (results.empty()) continue;
    RelativeError error;
    for (const TensorId tensor : results) {
      const std::string probe = probe_name(tensor);
      for (size_t batch = 0; batch < exact[probe].size(); ++batch)
        error.add(narrow[probe][batch], exact[probe][batch]);
    }
    const double inherited = std::exchange(carried[k], error.value());
    errors.push_back({name, kind, carried[k], std::isinf(inherited) ? 0 : carried[k] - inherited});
  }
  return errors;
}

}  // namespace quiltsim
