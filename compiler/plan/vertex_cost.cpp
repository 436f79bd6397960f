#include "compiler/plan/vertex_cost.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "vertices/slabs.h"

namespace quiltsim {
namespace {

// Slots that a worker spends before its loops.
constexpr double kCallSetup = 13;
constexpr double kSweepSetup = 6;
constexpr double kLoopSetup = 4;
constexpr double kIndexSetup = 8;
constexpr double kFloatPassSetup = 22;
constexpr double kRowPieceSetup = 16;

class Estimator {
 public:
  Estimator(const Problem& problem, const Form& form, const Grid& grid, const Machine& machine)
      : problem_(problem),
        form_(form),
        grid_(grid),
        machine_(machine),
        workers_(static_cast<double>(machine.tile.workers)),
        lane_axis_(form.kernel.lane_axis),
        reduced_(form.kernel.reduced) {
    cost.features[Feature::Launch] = static_cast<double>(machine.tile.launch_cycles);
    for (size_t k = 0; k < form.reads.size(); ++k) {
      if (form.kernel.staged[k]) stage(k);
    }
  }

  void map(const CostModel& model) {
    const bool guarded = std::ranges::any_of(
        problem_.compute.reads, [](const Access& read) { return !read.guards.empty(); });
    const int64_t lanes = form_.loops[0].instructions.lanes;
    const int64_t results = vectors(grid_.all() - reduced_, lane_axis_, lanes);
    const int64_t columns = vectors(reduced_, lane_axis_, lanes);
    const MapLoops& first = form_.loops[0].instructions;
    double sweeps = reduced_.empty() ? 0 : 1;
    if (!reduced_.empty() && !guarded && columns <= kMostUnrolled) {
      double memory = static_cast<double>(first.per_result.loads + first.per_result.stores);
      double arithmetic = arithmetic_slots(first.per_result, machine_);
      for (const MapLoops::Sweep& sweep : first.sweeps) {
        memory += static_cast<double>(columns * (sweep.body.loads + sweep.body.stores));
        arithmetic += static_cast<double>(columns) * arithmetic_slots(sweep.body, machine_);
      }
      cost.features[Feature::LoopSlots] += rounds(results) * std::max(memory, arithmetic);
      cost.row_axes = form_.loops[0].axes;
    } else {
      sweeps += static_cast<double>(add_cheapest_loop(results * columns, lanes, model));
      cost.features[Feature::LoopSlots] += rounds(results) * trip_slots(first.per_result, machine_);
    }
    if (!reduced_.empty()) cost.features[Feature::RowSlots] += workers_ * kLoopSetup;
    cost.features[Feature::VectorCall] += 1;
    cost.features[Feature::LaterSweep] += sweeps - 1;
    cost.features[Feature::WorkerSetup] += workers_ * (kCallSetup + (sweeps - 1) * kSweepSetup);
  }

  void contraction(const ContractKernel& kernel) {
    int64_t positions = grid_.chunk_points(form_.positions);
    int64_t row = 0;
    for (const Form::InnerLoop& loop : form_.loops) {
      if (const int64_t length = grid_.chunk_points(loop.axes); length > row) {
        row = length;
        cost.row_axes = loop.axes;
      }
    }
    const bool swept = kernel.method == ContractMethod::Swept;
    if (swept) row = positions = sweep(problem_.compute.reads[kernel.streamed], kernel);
    const bool narrow = kernel.method == ContractMethod::Narrow;
    const bool wide = narrow || row < positions;
    const MatrixMode& mode = machine_.matrix_mode(kernel.types);
    const auto& unit = machine_.tile.narrow;
    const double passes = narrow ? narrow_passes(kernel) : matrix_passes(kernel, mode);
    const int64_t weights = narrow ? unit.groups * unit.window : mode.inputs * mode.outputs;
    const Cycles each = !narrow                                   ? mode.cycles
                        : kernel.types == MatrixTypes::HalfToHalf ? unit.fp16_partials_cycles
                                                                  : unit.cycles;
    const bool slow_setup = kernel.types == MatrixTypes::FloatToFloat && !wide;

    if (wide) std::tie(positions, row) = slowest_piece(static_cast<double>(each));
    Features& features = cost.features;
    features[wide || swept ? Feature::WideCall : Feature::PlainCall] += 1;
    features[wide || swept ? Feature::WidePass : Feature::PlainPass] += passes;
    features[Feature::WeightLoad] +=
        passes * static_cast<double>(ceil_div(weights * size_of(problem_.inputs[0].type),
                                              machine_.tile.matrix.weight_bytes_per_cycle));
    features[Feature::PassSetup] += passes * workers_ * (slow_setup ? kFloatPassSetup : kPassSetup);
    features[Feature::MatrixCycles] += passes * rounds(positions) * static_cast<double>(each);
    if (wide) features[Feature::RowPiece] += passes * workers_ * rows_entered(positions, row);
    if (wide ||
        (swept ? !problem_.rounds : !problem_.compute.reads[kernel.streamed].guards.empty())) {
      features[Feature::LoopSlots] += rounds(result_vectors());
    }
    if (problem_.rounds) {
      // One block of outputs at a time is summed in scratch memory, then rounded into place.
      const int64_t group =
          group_for(DType::F16, grid_.chunks[lane_axis_], grid_.extents[lane_axis_], machine_);
      const int64_t blocks =
          vectors(form_.groups | form_.outputs, lane_axis_, std::max<int64_t>(1, group));
      const int64_t each_block = ceil_div(
          vectors(grid_.all() - reduced_, lane_axis_, vector_lanes(DType::F16, machine_)), blocks);
      features[Feature::LaterSweep] += static_cast<double>(blocks);
      features[Feature::WorkerSetup] += static_cast<double>(blocks) * workers_ * kSweepSetup;
      features[Feature::LoopSlots] += static_cast<double>(blocks) * 3 * rounds(each_block);
      cost.staging_bytes += positions * group * size_of(DType::F32);
    }
  }

  void lookup(int axis, bool scatters) {
    const bool singly = form_.read_axes[1].has(lane_axis_);
    const int64_t lanes = singly ? 1 : vector_lanes(problem_.inputs[0].type, machine_);
    const int64_t trips = vectors(grid_.all() - AxisSet::of(axis), lane_axis_, lanes);
    cost.features[Feature::VectorCall] += 1;
    cost.features[Feature::WorkerSetup] += workers_ * kCallSetup * (scatters ? 2 : 1);
    cost.features[Feature::RowSlots] +=
        rounds(grid_.chunk_points(form_.read_axes[1])) * kIndexSetup;
    cost.features[Feature::LoopSlots] +=
        scatters ? 3 * rounds(trips) + rounds(result_vectors()) : 2 * rounds(trips);
  }

  void copy() {
    cost.features[Feature::CopyCall] += 1;
    cost.features[Feature::WorkerSetup] += workers_ * kCallSetup;
    cost.features[Feature::RowSlots] +=
        workers_ * kLoopSetup * static_cast<double>(form_.reads.size());
    cost.features[Feature::LoopSlots] += rounds(result_vectors());
  }

  static double arithmetic_slots(const LoopBody& body, const Machine& machine) {
    const auto& slots = machine.tile.slots;
    return static_cast<double>(body.vector + body.divide * slots.divide + body.exp * slots.exp +
                               body.exp_fp16 * slots.exp_fp16 + body.root * slots.root +
                               body.tanh * slots.tanh);
  }

  VertexCost cost;

 private:
  /// Workers take turns, so `items` cost as much as the next multiple of their number.
  double rounds(int64_t items) const {
    return static_cast<double>(round_up(items, machine_.tile.workers));
  }

  int64_t vectors(AxisSet axes, int along, int64_t lanes) const {
    return grid_.chunk_points(axes - AxisSet::of(along)) *
           (axes.has(along) ? ceil_div(grid_.chunks[along], lanes) : 1);
  }

  int64_t result_vectors() const {
    return vectors(grid_.all() - reduced_, lane_axis_, vector_lanes(problem_.sum_type(), machine_));
  }

  /// Between two slabs, a map kernel's running results go to memory and back.
  void restart_sweep(double times, int64_t lanes) {
    const int64_t results =
        vectors(grid_.all() - reduced_, lane_axis_, lanes) * std::ssize(problem_.outputs);
    cost.features[Feature::LaterSweep] += times;
    cost.features[Feature::WorkerSetup] += times * workers_ * kSweepSetup;
    cost.features[Feature::LoopSlots] += times * 2 * rounds(results);
  }

  void stage(size_t read) {
    const DType type = problem_.inputs[read].type;
    const int64_t lanes = vector_lanes(type, machine_);
    const AxisSet axes = form_.read_axes[read];
    const ContractKernel* kernel = form_.contraction();
    const ContractMethod method = kernel ? kernel->method : ContractMethod::Narrow;
    const int64_t count =
        method == ContractMethod::Unfolded
            ? grid_.chunk_points(axes - reduced_) * ceil_div(grid_.chunk_points(reduced_), lanes)
            : vectors(axes, method == ContractMethod::Narrow ? lane_axis_ : kernel->depth_axis,
                      lanes);
    const Bytes bytes = count * lanes * size_of(type);
    const int64_t slabs = stages_in_slabs(form_.kernel, axes)
                              ? slab_count(bytes, grid_.chunk_points(reduced_), machine_)
                              : 1;
    if (!kernel && slabs > 1) restart_sweep(static_cast<double>(slabs - 1), lanes);
    cost.staging_bytes += ceil_div(bytes, slabs);
    cost.features[Feature::LaterSweep] += static_cast<double>(slabs - 1);
    cost.features[Feature::Launch] += static_cast<double>(machine_.tile.launch_cycles);
    cost.features[Feature::CopyCall] += 1;
    cost.features[Feature::WorkerSetup] +=
        static_cast<double>(slabs) * workers_ * (kCallSetup + kLoopSetup);
    cost.features[Feature::StagingSlots] += 2 * rounds(count);
  }

  /// Returns the number of sweeps.
  size_t add_cheapest_loop(int64_t trips, int64_t lanes, const CostModel& model) {
    double best = std::numeric_limits<double>::infinity();
    double best_trips = 0, best_rows = 0;
    size_t sweeps = 0;
    for (const auto& [axes, instructions] : form_.loops) {
      double in_trips = 0, in_rows = 0;
      for (const MapLoops::Sweep& sweep : instructions.sweeps) {
        in_trips += trip_slots(sweep.body, machine_);
        in_rows += static_cast<double>(sweep.row_setup);
      }
      in_trips *= rounds(trips);
      in_rows *= rounds(vectors(grid_.all() - axes, lane_axis_, lanes));
      const double cycles = in_trips * model.coefficients[Feature::LoopSlots] +
                            in_rows * model.coefficients[Feature::RowSlots];
      if (cycles >= best) continue;
      std::tie(best, best_trips, best_rows, sweeps) =
          std::tuple(cycles, in_trips, in_rows, instructions.sweeps.size());
      cost.row_axes = axes;
    }
    cost.features[Feature::LoopSlots] += best_trips;
    cost.features[Feature::RowSlots] += best_rows;
    return sweeps;
  }

  /// Charges for the zeros and the scratch sums of a swept box, and returns the length of its row.
  int64_t sweep(const Access& streamed, const ContractKernel& kernel) {
    int64_t box = 1;
    int64_t row = 1;
    for (auto dim = std::ssize(streamed.dims) - 1; dim >= 0; --dim) {
      if (dim == form_.reads[kernel.streamed].dim) continue;
      int64_t count = 1;
      for (const auto& [axis, coefficient] : streamed.dims[dim].terms) {
        count += std::abs(coefficient) * (grid_.chunks[axis] - 1);
        if (form_.positions.has(axis)) row += box * (grid_.chunks[axis] - 1);
      }
      box *= count;
    }
    const int64_t positions = grid_.chunk_points(form_.positions);
    const int64_t depth =
        ceil_div(grid_.chunks[kernel.depth_axis], vector_lanes(problem_.inputs[0].type, machine_));
    if (!streamed.guards.empty())
      cost.features[Feature::LoopSlots] +=
          rounds((box - positions) * depth * grid_.chunk_points(form_.groups));
    if (problem_.rounds) return row;
    cost.features[Feature::WorkerSetup] += workers_ * kPassSetup;
    cost.staging_bytes += result_vectors() / positions * row * machine_.tile.vector_bytes;
    return row;
  }

  double narrow_passes(const ContractKernel& kernel) const {
    const auto& unit = machine_.tile.narrow;
    return static_cast<double>(vectors(form_.groups | form_.outputs, lane_axis_, unit.groups) *
                               vectors(reduced_, kernel.depth_axis, unit.window));
  }

  double matrix_passes(const ContractKernel& kernel, const MatrixMode& mode) const {
    const int64_t lanes = vector_lanes(problem_.sum_type(), machine_);
    const int64_t columns =
        form_.kernel.staged[1 - kernel.streamed]
            ? ceil_div(vectors(form_.outputs, lane_axis_, lanes) * lanes, mode.outputs)
            : vectors(form_.outputs, lane_axis_, mode.outputs);
    const auto sets = static_cast<double>(columns * grid_.chunk_points(form_.groups));
    if (kernel.method == ContractMethod::Unfolded) {
      return sets * static_cast<double>(ceil_div(grid_.chunk_points(reduced_), mode.inputs));
    }
    double passes = sets * static_cast<double>(vectors(reduced_, kernel.depth_axis, mode.inputs));
    if (form_.kernel.staged[1 - kernel.streamed] && grid_.chunks[lane_axis_] % mode.outputs != 0)
      return passes;
    // Skipping missing taps helps the slowest tile only if every tile has all the phases.
    for (const auto& [axes, share] : form_.tap_shares) {
      if (grid_.cell_count(axes) == 1) passes *= share;
    }
    return passes;
  }

  /// A short last cell can be the slowest, if its workers' stretches straddle more rows. Gives the
  /// positions of the slowest cell, and the length of its rows.
  std::pair<int64_t, int64_t> slowest_piece(double position_cycles) const {
    PerAxis rest;
    AxisSet uneven;
    for (int axis = 0; axis < grid_.axes; ++axis) {
      rest[axis] = grid_.extents[axis] - (grid_.cells[axis] - 1) * grid_.chunks[axis];
      if (form_.positions.has(axis) && rest[axis] < grid_.chunks[axis]) uneven.add(axis);
    }
    std::tuple<double, int64_t, int64_t> slowest;
    for (auto bits = uneven.bits;; bits = (bits - 1) & uneven.bits) {
      const AxisSet last{bits};
      const auto points = [&](AxisSet axes) {
        return grid_.chunk_points(axes - last) * grid_.product(rest, axes & last);
      };
      const int64_t positions = points(form_.positions);
      const int64_t row = points(cost.row_axes);
      const double cycles = rounds(positions) * position_cycles +
                            workers_ * kRowPieceSetup * rows_entered(positions, row);
      slowest = std::max(slowest, {cycles, positions, row});
      if (bits == 0) return {std::get<1>(slowest), std::get<2>(slowest)};
    }
  }

  double rows_entered(int64_t positions, int64_t row) const {
    const int64_t each = ceil_div(positions, machine_.tile.workers);
    if (each == 1) return 1;
    // Worker w starts w * each positions in, and the latest start within a row enters the most.
    int64_t latest = 0;
    for (int64_t start = each; start + each <= positions; start += each)
      latest = std::max(latest, start % row);
    return static_cast<double>(ceil_div(latest + each, row));
  }

  const Problem& problem_;
  const Form& form_;
  const Grid& grid_;
  const Machine& machine_;
  double workers_;
  int lane_axis_;
  AxisSet reduced_;
};

}  // namespace

double trip_slots(const LoopBody& body, const Machine& machine) {
  return std::max(static_cast<double>(body.loads + body.stores),
                  Estimator::arithmetic_slots(body, machine));
}

VertexCost vertex_cost(const Problem& problem, const Form& form, const Grid& grid,
                       const Machine& machine, const CostModel& model) {
  Estimator estimator(problem, form, grid, machine);
  std::visit(Overloaded{
                 [&](const MapKernel&) { estimator.map(model); },
                 [&](const ContractKernel& kernel) { estimator.contraction(kernel); },
                 [&](const GatherKernel& kernel) { estimator.lookup(kernel.axis, false); },
                 [&](const ScatterKernel& kernel) { estimator.lookup(kernel.axis, true); },
                 [&](const CopyKernel&) { estimator.copy(); },
             },
             form.kernel.body);
  return estimator.cost;
}

}  // namespace quiltsim
