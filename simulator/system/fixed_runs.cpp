#include "simulator/system/fixed_runs.h"

#include <algorithm>

#include "simulator/step_walk.h"

namespace quiltsim {
namespace {

constexpr int64_t kShortest = 2, kLongest = 4096;

}  // namespace

std::unordered_map<const Step*, size_t> fixed_runs(const Program& program,
                                                   const Table<RemoteId, RemoteOrder>& orders) {
  std::set<Ticket> queued;
  for_each_step(program, [&](const Step& step) {
    if (step.queued) queued.insert(step.queued->ticket);
  });
  const auto stays = [&](const OffChipCopy& copy) {
    return !copy.window || order_of(copy, orders)->by_cell();
  };
  const auto is_fixed = [&](const Step& step) {
    if (const auto* await = std::get_if<AwaitStep>(&step.action))
      return await->tickets.size() == 1 && queued.contains(await->tickets[0]);
    if (const auto* off_chip = std::get_if<OffChipStep>(&step.action))
      return step.queued && std::ranges::all_of(off_chip->copies, stays);
    return step.queued || std::holds_alternative<ComputeStep>(step.action);
  };
  std::unordered_map<const Step*, size_t> runs;
  for (const Function& function : program.functions) {
    for (auto first = function.begin(); first != function.end();) {
      const auto end =
          std::find_if_not(first, first + std::min(kLongest, function.end() - first), is_fixed);
      if (end - first >= kShortest &&
          std::any_of(first, end, [](const Step& step) { return step.queued.has_value(); }))
        runs[&*first] = end - first;
      first = std::max(end, first + 1);
    }
  }
  return runs;
}

}  // namespace quiltsim
