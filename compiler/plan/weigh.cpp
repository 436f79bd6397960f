#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/plan/exchange_cost.h"
#include "compiler/plan/placement.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/work_cost.h"

namespace quiltsim {
namespace {

/// About how many tiles will send or receive each part of a result.
constexpr double kLaterCopies = 8;

/// The first slab and a shorter last one have descriptors of their own. The others share theirs.
constexpr double kDistinctSlabs = 3;

constexpr int64_t kOverlappedSlabs[] = {4, 8, 16};

/// A tile that combines partial results takes one group from each of the tiles that made them.
double likely_cost_to_combine(const Problem& problem, const Grid& grid, Bytes result_bytes,
                              const Objective& objective) {
  const auto parts = static_cast<double>(grid.cell_count(problem.compute.reduced));
  if (parts == 1) return 0;
  const Machine& machine = objective.machine;
  const double rate = port_rate(machine);
  const auto vector = static_cast<double>(machine.tile.vector_bytes);
  const auto bytes = static_cast<double>(result_bytes);
  const double step = objective.model.cycles(exchange_step_features(machine));
  const double all =
      bytes * static_cast<double>(grid.cell_count(grid.all() - problem.compute.reduced));
  const double share =
      std::max(all / static_cast<double>(machine.tiles), std::min(bytes, 4 * vector));
  const double each =
      share / rate + share / vector + static_cast<double>(machine.exchange.run_cycles);
  const double call = 2 * static_cast<double>(machine.tile.launch_cycles);
  // An op that itself combines partial results into fewer has only one step after it.
  const bool is_last = problem.axes() > problem.rank;
  const double taking =
      is_last ? parts * each : std::min(parts * each, 2 * std::sqrt(parts) * each + step + call);
  return step + call / 2 + std::max(taking, bytes / rate + bytes / vector);
}

Bytes result_bytes_of(const Problem& problem, const Form& form, const Grid& grid,
                      const Machine& machine) {
  const int lane = form.kernel.lane_axis;
  Bytes bytes = 0;
  for (size_t k = 0; k < problem.outputs.size(); ++k) {
    const AxisSet axes = problem.per_row(k) ? grid.all() - problem.compute.reduced : grid.all();
    const DType type = problem.outputs[k];
    const int64_t chunk = grid.chunks[lane];
    const int64_t group = chunk < grid.extents[lane] ? 1 : group_for(type, chunk, chunk, machine);
    bytes += grid.chunk_points(axes - AxisSet::of(lane)) *
             (axes.has(lane) ? bytes_of(type, round_up(chunk, group))
                             : round_up(size_of(type), kWordBytes));
  }
  return bytes;
}

/// Taking a window's taps one at a time hardly shrinks the box that they slide over.
bool is_tap(const Problem& problem, const Grid& grid, int axis) {
  for (const Access& read : problem.compute.reads) {
    for (const Index& index : read.dims) {
      const auto is_longer = [&](const Term& term) {
        return term.variable != axis && term.variable < kMaxRank &&
               grid.chunks[term.variable] >= grid.chunks[axis];
      };
      if (index.coefficient(axis) != 0 && std::ranges::any_of(index.terms, is_longer)) return true;
    }
  }
  return false;
}

/// For each summed axis, slabs so short that their operands fit in `room`, or else the shortest.
std::vector<Slab> serial_splits(const Problem& problem, const Form& form, const Grid& grid,
                                Bytes operand_bytes, Bytes room, const Machine& machine) {
  std::vector<Slab> splits;
  if (!form.accumulates || operand_bytes <= room || room <= 0) return splits;
  for (int axis = 0; axis < grid.axes; ++axis) {
    // Messages move whole groups, which hold more elements of a narrower type.
    const int64_t grain = axis == form.kernel.depth_axis
                              ? std::max(full_group(DType::F16, machine), form.reads[0].group)
                              : 1;
    const int64_t grains = ceil_div(grid.chunks[axis], grain);
    if (!form.kernel.reduced.has(axis) || grains == 1 || is_tap(problem, grid, axis)) continue;
    const int64_t fitting = std::max<int64_t>(1, grains * room / operand_bytes);
    splits.push_back({axis, 0, ceil_div(grains, ceil_div(grains, fitting)) * grain});
  }
  return splits;
}

/// A result that is cut along inner dimensions reaches its readers in many short runs, whose code
/// those readers will hold. Some are too far ahead for the search to see.
double fragments_of(const Form& form, const Grid& grid, AxisSet axes, DType type,
                    const Machine& machine) {
  const int lane = form.kernel.lane_axis;
  double runs = 1;
  double outer = static_cast<double>(ceil_div(grid.chunks[lane], full_group(type, machine)));
  for (int axis = 0; axis < grid.axes; ++axis) {
    if (axis == lane || !axes.has(axis)) continue;
    if (grid.cells[axis] > 1) runs = outer;
    outer *= static_cast<double>(grid.chunks[axis]);
  }
  return runs;
}

class Scales {
 public:
  Scales(const Problem& problem, const Candidate& candidate, const Objective& objective)
      : problem_(problem),
        candidate_(candidate),
        form_(*candidate.form),
        grid_(candidate.grid),
        objective_(objective) {}

  Weighing weigh(std::span<const Source> sources) {
    const Machine& machine = objective_.machine;
    sources_ = sources;
    for (int k = 0; k < std::ssize(sources); ++k) add_read(k, sources[k]);
    choose_pairs();
    if (machine.exchange.topology->has_links() && move_count_ > 0) lay_on_floor();
    results_ = result_bytes_of(problem_, form_, grid_, machine);
    partials_ = problem_.may_share ? results_ : 0;
    if (problem_.may_share) {
      result_.cost_to_combine = likely_cost_to_combine(problem_, grid_, results_, objective_);
    } else {
      lasting_bytes_ += kLaterCopies * static_cast<double>(machine.exchange.run_code_bytes) *
                        fragments_of(form_, grid_, grid_.all() - form_.kernel.reduced,
                                     problem_.outputs[0], machine);
    }
    const VertexCost vertex = vertex_cost(form_, {grid_.chunks}, machine, objective_.model);
    const Bytes operands = buffer_bytes_ + vertex.scratch_bytes;
    Weighing best = priced(vertex, 1, operands, code_bytes_);
    const auto try_slabs = [&](Bytes room) {
      for (const Slab& slab : serial_splits(problem_, form_, grid_, operands, room, machine)) {
        if (const Weighing split = in_slabs(slab); split.cost < best.cost) best = split;
      }
    };
    const Bytes room = objective_.pressure.temporary_limit - partials_;
    try_slabs(machine.exchange.overlaps ? room / 2 : room);
    // Slabs also let the work begin before all of its operands have arrived.
    for (const int64_t slabs : kOverlappedSlabs) {
      if (machine.exchange.overlaps && move_count_ > 0 && operands / slabs < room / 2)
        try_slabs(operands / slabs + 1);
    }
    return best;
  }

 private:
  /// Whether every slab of `axis` comes from the same tiles, so that all share their messages.
  bool has_same_senders(int k, int axis) const {
    const Access& read = problem_.compute.reads[k];
    const Layout* source = sources_[k].layout;
    for (int dim = 0; source && dim < std::ssize(read.dims); ++dim) {
      if (read.axes_of(read.dims[dim]).has(axis) &&
          (!read.guards.empty() ||
           (source->cells(dim) > 1 && source->chunks[dim] % grid_.chunks[axis] != 0)))
        return false;
    }
    return source != nullptr;
  }

  Weighing in_slabs(const Slab& slab) const {
    Grid part = grid_;
    part.cut(slab.axis, slab.size);
    const VertexCost vertex =
        vertex_cost(form_, {part.chunks}, objective_.machine, objective_.model);
    const auto slabs = static_cast<double>(ceil_div(grid_.chunks[slab.axis], slab.size));
    Bytes operands = vertex.scratch_bytes;
    const bool overlaps = objective_.machine.exchange.overlaps;
    Features per_slab;
    double code = 0;
    for (const Move& move : std::span(moves_.data(), move_count_)) {
      const Traffic traffic = traffic_in(part, move.read);
      operands += static_cast<Bytes>(traffic.received_bytes) * (overlaps ? 2 : 1);
      // Short slabs take more runs in all.
      per_slab[Feature::MessageRuns] +=
          std::max(0.0, traffic.received_runs - move.traffic.received_runs / slabs) *
          static_cast<double>(objective_.machine.exchange.instruction_cycles) * traffic.receivers /
          traffic.tiles;
      code += (has_same_senders(move.read, slab.axis) ? 1 : slabs) * code_of(traffic);
    }
    Weighing result = priced(vertex, slabs, operands, code);
    result.slab = slab;
    if (!overlaps || move_count_ == 0) return result;
    // After the first slab, only what outlasts the work before it is waited for.
    const Features moving =
        exchange_step_features(objective_.machine).add(result_.features, 1 / slabs).add(per_slab);
    const double move = objective_.model.cycles(moving);
    const double exposed = std::max(0.0, move - objective_.model.cycles(vertex.features)) / move;
    result.double_buffered = true;
    result.features = Features().add(vertex.features, slabs).add(moving, 1 + (slabs - 1) * exposed);
    result.cost -= std::exchange(result.cycles, objective_.model.cycles(result.features));
    result.cost += result.cycles;
    return result;
  }

  Weighing priced(const VertexCost& vertex, double slabs, Bytes operands, double code) const {
    const Machine& machine = objective_.machine;
    const Pressure& pressure = objective_.pressure;
    Weighing result = result_;
    result.features.add(vertex.features, slabs);
    if (move_count_ > 0) result.features.add(exchange_step_features(machine), slabs);
    const auto calls =
        form_.joins ? 0 : static_cast<double>(1 + std::ranges::count(form_.kernel.staged, true));
    const double lasting = lasting_bytes_ +
                           std::min(slabs, kDistinctSlabs) * calls *
                               static_cast<double>(machine.tile.descriptor_bytes) +
                           code;
    result.code_cost = pressure.byte_price * code;
    result.saves_code = pressure.saves_code;
    result.row_axes = vertex.row_axes;
    result.temporary_bytes = operands + partials_;
    result.most_bytes =
        std::max(operands, grid_.cell_count(form_.kernel.reduced) > 1 ? partials_ : 0) + partials_;
    const Bytes excess = std::max<Bytes>(0, result.most_bytes - pressure.temporary_limit);
    result.cycles = objective_.model.cycles(result.features);
    result.cost = result.cycles + pressure.excess_price() * static_cast<double>(excess) +
                  pressure.byte_price * (lasting + static_cast<double>(results_ - partials_));
    return result;
  }

  Traffic traffic_in(const Grid& grid, int k) const {
    const Source& source = sources_[k];
    return rough_traffic(
        problem_.compute.reads[k], problem_.inputs[k], form_.reads[k], grid, source.layout,
        source.kind == Source::Kind::Unplaced ? objective_.pressure.least_cell_bytes : 0,
        objective_.machine);
  }

  /// Senders hold as much code as receivers do, over the chip.
  double code_of(const Traffic& traffic) const {
    const Machine::Exchange& exchange = objective_.machine.exchange;
    return traffic.received_runs * static_cast<double>(exchange.run_code_bytes) *
               (1 + traffic.receivers / traffic.tiles) +
           traffic.messages * static_cast<double>(exchange.message_code_bytes);
  }

  struct Move {
    int read;
    AxisSet axes;
    Traffic traffic;
    double gain;  ///< From receiving in pairs.
  };

  void add_read(int k, const Source& source) {
    const Machine& machine = objective_.machine;
    const Access& access = problem_.compute.reads[k];
    const TensorType& tensor = problem_.inputs[k];
    if (source.kind == Source::Kind::Unplaced && !form_.needs_padding(k) &&
        can_place_in_cells(access, tensor, least_lanes(k), grid_, machine)) {
      result_.in_place.add(k);
      lasting_bytes_ +=
          static_cast<double>(bytes_of(tensor.type, grid_.chunk_points(form_.read_axes[k])));
      return;
    }
    if (source.layout && candidate_.numbered &&
        lies_ready(problem_, form_, k, *source.layout, grid_)) {
      result_.in_place.add(k);
      return;
    }
    Move& move = moves_[move_count_++];
    move = {k, access.address_axes(), traffic_in(grid_, k), 0};
    if (can_pair(machine) && move.traffic.double_words && !(grid_.cut_axes() - move.axes).empty()) {
      move.gain =
          port_cycles(move.traffic, false, machine) - port_cycles(move.traffic, true, machine);
    }
    if (!form_.joins) buffer_bytes_ += static_cast<Bytes>(move.traffic.received_bytes);
    code_bytes_ += code_of(move.traffic);
  }

  /// Only the matrix unit needs more than a vector in one place.
  Lanes least_lanes(int read) const {
    const Lanes lanes = form_.reads[read];
    return form_.needs_groups
               ? lanes
               : Lanes{lanes.dim, vector_lanes(problem_.inputs[read].type, objective_.machine)};
  }

  void choose_pairs() {
    const std::span moves(moves_.data(), move_count_);
    double best = 0;
    for (int axis = 0; axis < grid_.axes; ++axis) {
      if (grid_.cells[axis] % 2 != 0 || (candidate_.numbered && grid_.tile_strides[axis] != 1))
        continue;
      double gain = 0;
      for (const Move& move : moves) gain += move.axes.has(axis) ? 0 : std::max(0.0, move.gain);
      if (gain > best) std::tie(best, result_.inner_axis) = std::pair(gain, axis);
    }
    for (const Move& move : moves) {
      const bool paired =
          result_.inner_axis >= 0 && !move.axes.has(result_.inner_axis) && move.gain > 0;
      if (paired) result_.paired.add(move.read);
      add_port_features(result_.features, move.traffic, paired, objective_.machine);
    }
  }

  /// Chooses the axis that runs along the floor's rows, unless the tiles are numbered already.
  void lay_on_floor() {
    Grid grid = grid_;
    double least = std::numeric_limits<double>::infinity();
    for (int axis = grid.axes - 1; axis >= 0; --axis) {
      if (axis < grid.axes - 1 && (candidate_.numbered || grid.cells[axis] == 1)) continue;
      if (!candidate_.numbered) grid.number_tiles(axis);
      double cycles = 0;
      for (const Move& move : std::span(moves_.data(), move_count_)) {
        const Source& source = sources_[move.read];
        Spread spread = spread_of(grid, move.axes, objective_.machine);
        if (source.kind != Source::Kind::Spread)
          spread.reach = reach_between(problem_.compute.reads[move.read], source.layout, grid);
        cycles += link_cycles(move.traffic, spread, objective_.machine);
      }
      if (cycles < least) std::tie(least, result_.inner_axis) = std::pair(cycles, axis);
    }
    result_.features[Feature::MeshLinks] += least;
  }

  const Problem& problem_;
  const Candidate& candidate_;
  const Form& form_;
  const Grid& grid_;
  const Objective& objective_;
  std::span<const Source> sources_;
  Weighing result_;
  Bytes results_ = 0, partials_ = 0;
  std::array<Move, kMostReads> moves_;
  size_t move_count_ = 0;
  Bytes buffer_bytes_ = 0;
  double lasting_bytes_ = 0;
  double code_bytes_ = 0;
};

}  // namespace

Weighing weigh(const Problem& problem, const Candidate& candidate, std::span<const Source> sources,
               const Objective& objective) {
  return Scales(problem, candidate, objective).weigh(sources);
}

PlanRecord record_of(const Plan& plan) {
  constexpr size_t kRunnersUp = 3;
  const auto own_axes = [&](const PerAxis& values) {
    return Shape(values.begin(), values.begin() + plan.problem->rank);
  };
  const auto choice = [&](const Plan& one) {
    return PlanChoice{to_string(one.form()), own_axes(one.grid().chunks),
                      std::llround(one.weighing.cycles + one.weighing.cost_to_combine)};
  };
  PlanRecord record{own_axes(plan.grid().extents), choice(plan)};
  for (const Plan& other : *plan.siblings) {
    if (&other != &plan && record.runners_up.size() < kRunnersUp)
      record.runners_up.push_back(choice(other));
  }
  return record;
}

std::string to_string(const Candidate& candidate, const Slab& slab) {
  const Grid& grid = candidate.grid;
  std::string text = to_string(*candidate.form) + "; chunks";
  for (int axis = 0; axis < grid.axes; ++axis) {
    text += fmt::format(" {}{}", candidate.form->kernel.reduced.has(axis) ? "~" : "",
                        grid.chunks[axis]);
    if (grid.cells[axis] > 1) text += fmt::format("/{}", grid.extents[axis]);
  }
  text += fmt::format(" on {} tiles", grid.cell_count(grid.all()));
  if (slab.axis >= 0) text += fmt::format(", i{} in slabs of {}", slab.axis, slab.size);
  return text;
}

}  // namespace quiltsim
