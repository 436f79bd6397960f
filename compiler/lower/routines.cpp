#include "compiler/lower/routines.h"

#include <fmt/format.h>
#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <mutex>

#include "compiler/lower/pattern.h"
#include "compiler/lower/transfer.h"
#include "compiler/plan/exchange_cost.h"
#include "compiler/plan/work_cost.h"
#include "vertices/vertices.h"

namespace quiltsim {
namespace {

std::string route_key(const Plan& plan, size_t read, const Slab& slab) {
  const Grid& grid = plan.grid();
  const auto list = [&](const PerAxis& values) {
    return fmt::join(values.begin(), values.begin() + grid.axes, ",");
  };
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {}",
                     to_string(plan.problem->compute.reads[read]),
                     static_cast<const void*>(plan.reads[read]), list(grid.extents),
                     list(grid.chunks), list(grid.tile_strides), slab.axis, slab.begin, slab.size,
                     plan.weighing.paired.has(static_cast<int>(read)),
                     plan.form().needs_padding(read), plan.weighing.saves_code);
}

Route build_route(const Plan& plan, int read, const std::vector<Demand>& demands,
                  const Network* two_networks, const Machine& machine) {
  const Layout& source = plan.reads[read]->layout;
  const Grid& grid = plan.grid();
  const Traffic traffic = traffic_of(demands, source, grid);
  const bool paired = plan.weighing.paired.has(read) && traffic.double_words;
  Route route{build_transfer(demands, source, grid, paired, machine, plan.weighing.saves_code),
              buffer_layout(demands, source.type, {source.lane, source.group})};
  // An op's two operands often travel together.
  if (two_networks) choose_networks(route.transfer, read % 2, *two_networks, machine);
  add_port_features(route.features, traffic, paired, machine);
  if (machine.exchange.topology->has_links()) {
    const Access& access = plan.problem->compute.reads[read];
    Spread spread = spread_of(grid, access.address_axes(), machine);
    spread.reach = reach_between(access, &source, grid);
    route.features[Feature::MeshLinks] = link_cycles(traffic, spread, machine);
  }
  count_code(route, source.end_tile(), grid.cell_count(grid.all()), machine);
  return route;
}

/// Sizes the scratch memory by the first vertex, whose box is the largest, and prices the slowest.
/// That can be a smaller one, if its workers' stretches straddle more rows.
void price_vertices(Routine& routine, const Machine& machine, const CostModel& model) {
  ComputePattern& pattern = routine.pattern;
  Bytes limit = kMaxElements;
  for (const Vertex& vertex : pattern.vertices) {
    const Work work = describe_work(pattern.kernel, vertex, machine, limit);
    limit = pattern.scratch_bytes = std::max(pattern.scratch_bytes, work.scratch_bytes);
    const Features features = features_of(work, machine);
    if (model.cycles(features) > model.cycles(routine.features)) routine.features = features;
  }
}

std::vector<Slab> slabs_of(const Plan& plan) {
  std::vector<Slab> slabs = {plan.weighing.slab};
  for (Slab slab = slabs[0];
       slab.axis >= 0 && (slab.begin += slab.size) < plan.grid().chunks[slab.axis];) {
    slabs.push_back(slab);
  }
  return slabs;
}

/// If `later` sends what `earlier` does, but from further on in each sender's cell: how much.
std::optional<Bytes> shift_between(const Route& earlier, const Route& later) {
  const Transfer &one = earlier.transfer, &other = later.transfer;
  if (one.messages.empty() || other.messages.empty() || one.shapes != other.shapes ||
      one.paired != other.paired || earlier.buffer != later.buffer)
    return {};
  const Bytes shift = other.messages[0].source_offset - one.messages[0].source_offset;
  const auto alike = [&](const Message& first, const Message& second) {
    return first.sender == second.sender && first.receiver == second.receiver &&
           first.source_offset + shift == second.source_offset &&
           first.destination_offset == second.destination_offset && first.shape == second.shape;
  };
  return std::ranges::equal(one.messages, other.messages, alike) ? std::optional(shift)
                                                                 : std::nullopt;
}

/// Slabs that differ only in their addresses share their code.
void share_between_slabs(std::vector<Routine>& slabs) {
  for (size_t slab = 1; slab < slabs.size(); ++slab) {
    const Routine& last = slabs[slab - 1];
    Routine& routine = slabs[slab];
    routine.repeats = routine.pattern.vertices == last.pattern.vertices &&
                      routine.pattern.vertex_of_tile == last.pattern.vertex_of_tile &&
                      routine.pattern.scratch_bytes == last.pattern.scratch_bytes;
    for (size_t k = 0; k < routine.routes.size(); ++k) {
      if (!routine.routes[k]) continue;
      routine.repeats = routine.repeats && routine.routes[k]->buffer == last.routes[k]->buffer;
      if (const auto shift = shift_between(*last.routes[k], *routine.routes[k])) {
        routine.routes[k] = last.routes[k];
        routine.source_offsets[k] = *shift;
      }
    }
  }
}

std::string slab_key(const Schedule& schedule, const Op& op) {
  return fmt::format("{} to {}", static_cast<const void*>(schedule.placements[op.inputs[0]]),
                     static_cast<const void*>(schedule.placements[op.outputs[0]]));
}

/// Each tile sends its cell to itself. A stack's slots lie inside each group of lanes.
Route slab_route(const Layout& from, const Layout& to, const Machine& machine) {
  const auto group_bytes = [](const Layout& layout) {
    return layout.cell_bytes() / (layout.chunks[layout.lane] / layout.group);
  };
  const MessageShape shape{{{to.chunks[to.lane] / to.group, group_bytes(from), group_bytes(to)}},
                           std::min(group_bytes(from), group_bytes(to))};
  Route route{.transfer = {.shapes = {shape}}};
  for (const int32_t tile : tiles_of(to)) route.transfer.messages.push_back({tile, tile});
  count_code(route, to.end_tile(), to.end_tile(), machine);
  route.features[Feature::MessageWords] =
      static_cast<double>(ceil_div(shape.total_bytes(), machine.exchange.bytes_per_cycle));
  route.features[Feature::MessageRuns] =
      static_cast<double>(shape.loops[0].count * machine.exchange.run_cycles);
  return route;
}

}  // namespace

std::vector<int32_t> tiles_of(const Layout& layout) {
  Transfer cells;
  for (int dim = 0; dim < std::ssize(layout.shape); ++dim)
    cells.replicas.push_back({layout.cells(dim), layout.tile_strides[dim]});
  std::vector<int32_t> tiles = cells.replica_offsets();
  std::ranges::sort(tiles);
  return tiles;
}

const Route& Routines::of_slab(const Schedule& schedule, const Op& op) const {
  return routes_.at(slab_key(schedule, op));
}

void count_code(Route& route, int64_t senders, int64_t receivers, const Machine& machine) {
  const Transfer& transfer = route.transfer;
  const Machine::Exchange& exchange = machine.exchange;
  struct ShapeCode {
    Bytes sender, receiver;
    Bytes span;  ///< From its first destination address to the one after its last byte.
  };
  std::vector<ShapeCode> code;
  for (const MessageShape& shape : transfer.shapes) {
    Bytes span = shape.bytes;
    for (const auto& loop : shape.loops) span += (loop.count - 1) * loop.destination_stride;
    code.push_back({shape.send_instructions(exchange) * exchange.run_code_bytes,
                    shape.destination_runs() * exchange.run_code_bytes, span});
  }
  route.sender_code.resize(senders);
  std::vector<Bytes> of_sets(receivers), next_address(receivers, -1);
  for (const Message& message : transfer.messages) {
    const auto& [sender, receiver, span] = code[message.shape];
    // A message that lands right after the last one changes only the receiver's source.
    const bool continues =
        std::exchange(next_address[message.receiver], message.destination_offset + span) ==
        message.destination_offset;
    route.sender_code[message.sender] += sender;
    of_sets[message.receiver] += receiver + (continues ? 0 : exchange.message_code_bytes);
  }
  route.receiver_code.resize(receivers);
  const std::vector<int32_t> offsets = transfer.replica_offsets();
  for (int64_t first = 0; first < receivers; ++first) {
    if (of_sets[first] == 0) continue;
    for (const int32_t offset : offsets) route.receiver_code[first + offset] = of_sets[first];
  }
}

void Routines::build(const Schedule& schedule, const Machine& machine, const CostModel& model) {
  std::vector<std::pair<const Plan*, std::vector<Routine>*>> missing;
  for (const Schedule::Step& step : schedule.steps) {
    const Plan* plan = step.plan;
    if (plan && !routines_.contains(plan)) missing.emplace_back(plan, &routines_[plan]);
  }
  for (const Op& op : schedule.graph.ops) {
    if (!op.as<op::TakeSlab>() && !op.as<op::PutSlab>()) continue;
    if (const auto [place, is_new] = routes_.try_emplace(slab_key(schedule, op)); is_new) {
      place->second = slab_route(schedule.placements[op.inputs[0]]->layout,
                                 schedule.placements[op.outputs[0]]->layout, machine);
    }
  }
  const auto two_networks = machine.exchange.topology->networks > 1 ? network_of(machine) : nullptr;
  std::mutex mutex;
  const auto lower = [&](const Plan& plan, const Slab& slab) {
    const Problem& problem = *plan.problem;
    Routine routine{.routes = std::vector<const Route*>(plan.reads.size()),
                    .source_offsets = std::vector<Bytes>(plan.reads.size()),
                    .kernel_name = routine_name(plan.form().kernel, problem.outputs[0])};
    std::vector<std::vector<Demand>> demands(plan.reads.size());
    for (int k = 0; k < std::ssize(plan.reads); ++k) {
      if (plan.weighing.in_place.has(k)) continue;
      const Layout& source = plan.reads[k]->layout;
      demands[k] = demands_of(problem.compute.reads[k], source.shape, {source.lane, source.group},
                              plan.grid(), slab, plan.form().needs_padding(k));
      std::unique_lock lock(mutex);
      const auto [place, is_new] = routes_.try_emplace(route_key(plan, k, slab));
      Route& route = place->second;
      lock.unlock();
      if (is_new) route = build_route(plan, k, demands[k], two_networks.get(), machine);
      routine.routes[k] = &route;
    }
    if (plan.form().joins) return routine;
    routine.pattern = build_pattern(plan, slab, demands);
    price_vertices(routine, machine, model);
    return routine;
  };
  tbb::parallel_for_each(missing, [&](const auto& job) {
    for (const Slab& slab : slabs_of(*job.first)) job.second->push_back(lower(*job.first, slab));
  });
  for (const auto& [plan, slabs] : missing) share_between_slabs(*slabs);
}

}  // namespace quiltsim
