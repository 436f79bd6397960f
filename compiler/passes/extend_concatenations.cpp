#include <algorithm>
#include <map>
#include <utility>

#include "compiler/passes/passes.h"

namespace quiltsim {

void extend_concatenations(Graph& graph) {
  // By its first part: the position of the latest concatenation, and its parts as they were given.
  std::map<TensorId, std::pair<size_t, std::vector<TensorId>>> latest;
  for (size_t position = 0; position < graph.ops.size(); ++position) {
    Op& op = graph.ops[position];
    if (!op.as<op::Concat>()) continue;
    const auto [before, parts] = std::exchange(latest[op.inputs[0]], {position, op.inputs});
    if (parts.size() < 2 || parts.size() >= op.inputs.size() ||
        !std::equal(parts.begin(), parts.end(), op.inputs.begin()))
      continue;
    const Op& earlier = graph.ops[before];
    // Across passes, the earlier result would have to wait in memory.
    if (earlier.as<op::Concat>()->axis != op.as<op::Concat>()->axis ||
        !earlier.site.runs_with(op.site) || earlier.site.pass != op.site.pass ||
        earlier.site.segment != op.site.segment)
      continue;
    op.inputs.erase(op.inputs.begin() + 1, op.inputs.begin() + std::ssize(parts));
    op.inputs[0] = earlier.outputs[0];
  }
}

}  // namespace quiltsim
