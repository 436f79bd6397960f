#include "compiler/scale/balance.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>

#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

/// Bounds the search, which is quadratic in the places where a cut may go.
constexpr size_t kMostCuts = 1024;
/// The share of a chip that weights and their training state may fill.
constexpr double kWeightShare = 0.7;
/// Makes any cut that fits better than any that does not.
constexpr double kCyclesPerExcessByte = 1e3;

/// The model's nodes in their order. Each list has the sum over the nodes before an index.
struct Nodes {
  std::map<NodeId, size_t> numbers;
  std::vector<double> cycles, forward_cycles, weight_bytes, host_bytes;
  std::vector<double> crossing_bytes;  ///< At a cut before the index.
};

bool is_forward_work(const Op& op) {
  return op.site.pass == Pass::Forward && !op.is_view() && !op.inputs.empty() && !op.has_effect();
}

/// For each trained weight, what lies beside it: an fp32 sum of gradients, and all else that its
/// update keeps, such as a master copy and moments.
Table<TensorId, Bytes> training_state_bytes(const Graph& graph) {
  std::map<NodeId, Bytes> of_updates;
  const auto is_update = [](const Op& op) {
    return op.as<op::Assign>() && op.site.pass == Pass::Update;
  };
  for (const Op& op : graph.ops) {
    if (is_update(op)) of_updates[op.site.node] += graph.bytes(op.inputs[0]);
  }
  Table<TensorId, Bytes> state(graph.tensors.size());
  for (const Op& op : graph.ops) {
    if (!is_update(op)) continue;
    const TensorId weight = op.inputs[0];
    state[weight] = of_updates[op.site.node] - graph.bytes(weight) +
                    element_count(graph.shape(weight)) * size_of(DType::F32);
  }
  return state;
}

/// Adds each tensor's bytes at the first node that reads it, if it is a weight, and otherwise at
/// the cuts between its maker and its last reader.
void add_bytes(const Graph& graph, Nodes& nodes) {
  const Table<TensorId, TensorId> roots = view_roots(graph);
  const Table<TensorId, int32_t> makers = producers(graph);
  const Table<TensorId, Bytes> state = training_state_bytes(graph);
  std::map<TensorId, size_t> reached;
  Table<TensorId, bool> varies = variables_of(graph);
  for (const Op& op : graph.ops) {
    const bool any =
        std::ranges::any_of(op.inputs, [&](TensorId input) -> bool { return varies[input]; });
    for (const TensorId output : op.outputs)
      varies[output] = varies[output] || any || op.as<op::Input>();
    if (op.as<op::Output>() && op.site.pass == Pass::Forward &&
        reached.contains(roots[op.inputs[0]]))
      nodes.host_bytes[reached[roots[op.inputs[0]]] + 1] +=
          static_cast<double>(graph.bytes(op.inputs[0]));
    if (!is_forward_work(op)) continue;
    const size_t node = nodes.numbers.at(op.site.node);
    for (const TensorId output : op.outputs) reached[output] = node;
    for (const TensorId input : op.inputs) {
      const TensorId root = roots[input];
      const auto bytes = static_cast<double>(graph.bytes(root));
      const auto [place, is_new] = reached.emplace(root, node);
      if (is_new && graph.ops[makers[root]].as<op::Input>()) nodes.host_bytes[node + 1] += bytes;
      if (graph.ops[makers[root]].as<op::Stored>()) {
        if (is_new) nodes.weight_bytes[node + 1] += bytes + static_cast<double>(state[root]);
      } else if (varies[root] && place->second < node) {
        nodes.crossing_bytes[place->second + 1] += bytes;
        nodes.crossing_bytes[node + 1] -= bytes;
        place->second = node;
      }
    }
  }
}

Nodes nodes_of(const Graph& graph, std::span<const double> cycles) {
  Nodes nodes;
  for (const Op& op : graph.ops) {
    if (is_forward_work(op)) nodes.numbers.emplace(op.site.node, nodes.numbers.size());
  }
  const auto lists = {&nodes.cycles, &nodes.forward_cycles, &nodes.weight_bytes, &nodes.host_bytes,
                      &nodes.crossing_bytes};
  for (auto* list : lists) list->resize(nodes.numbers.size() + 1);
  for (size_t position = 0; position < graph.ops.size(); ++position) {
    const Op& op = graph.ops[position];
    const auto node = nodes.numbers.find(op.site.node);
    if (node == nodes.numbers.end() || op.site.pass == Pass::Update || op.as<op::Input>() ||
        op.as<op::Output>())
      continue;
    nodes.cycles[node->second + 1] += cycles[position];
    if (op.site.pass == Pass::Forward) nodes.forward_cycles[node->second + 1] += cycles[position];
  }
  add_bytes(graph, nodes);
  for (auto* list : lists) std::partial_sum(list->begin(), list->end(), list->begin());
  return nodes;
}

/// Where cuts may go, with both ends. In a long graph, the narrowest place of each stretch.
std::vector<size_t> cut_places(const Nodes& nodes, size_t stages) {
  const size_t count = nodes.numbers.size();
  const size_t stretch = std::max<size_t>(1, count / std::max(kMostCuts, 2 * stages));
  std::vector<size_t> places = {0};
  for (size_t first = 1; first < count; first += stretch) {
    const auto bytes = nodes.crossing_bytes.begin();
    places.push_back(std::min_element(bytes + first, bytes + std::min(first + stretch, count)) -
                     bytes);
  }
  places.push_back(count);
  return places;
}

}  // namespace

std::vector<size_t> balanced_cuts(size_t count, size_t parts,
                                  const std::function<double(size_t, size_t)>& cost) {
  // Among cuts with one worst run, the sum of squares prefers the even ones.
  using Score = std::pair<double, double>;
  constexpr double kNever = std::numeric_limits<double>::infinity();
  std::vector<Score> best(count + 1, {kNever, kNever});
  best[0] = {0, 0};
  std::vector<std::vector<size_t>> firsts(parts, std::vector<size_t>(count + 1));
  for (size_t part = 0; part < parts; ++part) {
    std::vector<Score> longer(count + 1, {kNever, kNever});
    for (size_t end = part + 1; end <= count; ++end) {
      for (size_t first = part; first < (part == 0 ? 1 : end); ++first) {
        const double own = cost(first, end);
        const Score score = {std::max(best[first].first, own), best[first].second + own * own};
        if (score < longer[end]) std::tie(longer[end], firsts[part][end]) = std::pair(score, first);
      }
    }
    best = std::move(longer);
  }
  std::vector<size_t> cuts(parts);
  for (size_t part = parts, end = count; part-- > 0;) end = cuts[part] = firsts[part][end];
  return cuts;
}

void balance_stages(Graph& graph, std::span<const double> cycles, const Machine& machine,
                    const ScaleOptions& scale, Bytes budget, bool recomputes) {
  const Nodes nodes = nodes_of(graph, cycles);
  require(scale.stages <= std::ssize(nodes.numbers),
          "--pipeline-stages is {}, but the model has only {} ops to share out", scale.stages,
          nodes.numbers.size());

  const bool trains =
      std::ranges::any_of(graph.ops, [](const Op& op) { return op.site.pass == Pass::Backward; });
  const double link_cycles =
      (trains ? 2 : 1) * machine.clock_hz / machine.link.between(0, 1).bytes_per_second;
  const double remote_cycles =
      (trains ? 2 : 1) * machine.clock_hz / machine.remote.bytes_per_second;
  // Overlap hides the host's traffic.
  const double host_cycles =
      scale.overlap.value_or(true) ? 0 : machine.clock_hz / machine.host.bytes_per_second;
  const double room = kWeightShare * static_cast<double>(budget * machine.tiles);
  const std::vector<size_t> places = cut_places(nodes, scale.stages);
  const auto cost = [&](size_t from, size_t to) {
    const size_t first = places[from], end = places[to];
    const auto within = [&](const std::vector<double>& sums) { return sums[end] - sums[first]; };
    const double weights = within(nodes.weight_bytes);
    return within(nodes.cycles) + host_cycles * within(nodes.host_bytes) +
           (recomputes && end != places.back() ? within(nodes.forward_cycles) : 0) +
           link_cycles * (nodes.crossing_bytes[first] + nodes.crossing_bytes[end]) +
           (scale.phases ? remote_cycles * weights
                         : kCyclesPerExcessByte * std::max(0.0, weights - room));
  };
  std::vector<size_t> cuts = balanced_cuts(places.size() - 1, scale.stages, cost);
  for (size_t& cut : cuts) cut = places[cut];
  for (Op& op : graph.ops) {
    const auto node = nodes.numbers.find(op.site.node);
    if (node == nodes.numbers.end() || op.site.pass == Pass::Update) continue;
    op.site.stage =
        static_cast<int32_t>(std::ranges::upper_bound(cuts, node->second) - cuts.begin()) - 1;
  }
}

bool has_stages(const Graph& graph) {
  return std::ranges::any_of(graph.ops, [](const Op& op) { return op.site.stage >= 0; });
}

std::vector<TensorId> stage_inputs(const Graph& graph) {
  const Table<TensorId, TensorId> roots = view_roots(graph);
  const Table<TensorId, int32_t> makers = producers(graph);
  std::set<TensorId> crossing;
  for (const Op& op : graph.ops) {
    for (const TensorId input : op.inputs) {
      const Op& maker = graph.ops[makers[roots[input]]];
      if (is_forward_work(op) && is_forward_work(maker) && maker.site.stage < op.site.stage)
        crossing.insert(roots[input]);
    }
  }
  return {crossing.begin(), crossing.end()};
}

}  // namespace quiltsim
