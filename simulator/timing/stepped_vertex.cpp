#include <algorithm>

#include "simulator/timing/models.h"
#include "simulator/timing/stepped_banks.h"
#include "target/error.h"

namespace quiltsim {
namespace {

/// The matrix and narrow units fetch an operand and a partial sum, and store one, at the same time.
constexpr int kUnitStreams = 3;

struct Bundle {
  int accesses = 0;  ///< To SRAM, each by a stream of its own.
};

/// Packs one trip into bundles. Each takes the next load, store or scalar instruction, and the
/// next vector one, unless a slow one still occupies the pipeline.
std::vector<Bundle> assemble(const LoopBody& body, const Machine& machine) {
  std::vector<Bundle> bundles;
  const auto issue = [&](int64_t count, int64_t slots, int accesses) {
    for (int64_t k = 0; k < count; ++k) bundles.insert(bundles.end(), slots, {accesses});
  };
  issue(body.vector, 1, 0);
  issue(1, body.slow_slots, 0);
  const Machine::Tile::Matrix& unit = machine.tile.matrix;
  for (Bytes left = body.held_bytes; left > 0; left -= unit.weight_bytes_per_cycle) issue(1, 1, 1);
  if (body.matrix) issue(1, machine.matrix_mode(*body.matrix)->trip_cycles(), kUnitStreams);
  while (std::ssize(bundles) * unit.operand_bytes_per_cycle < body.held_bytes + body.streamed_bytes)
    issue(1, 1, 1);
  if (body.narrow) issue(1, machine.tile.narrow.cycles_for(*body.narrow), kUnitStreams);
  for (int64_t k = 0; k < body.loads + body.stores + body.scalar; ++k) {
    if (k == std::ssize(bundles)) bundles.emplace_back();
    if (k < body.loads + body.stores) ++bundles[k].accesses;
  }
  return bundles;
}

/// One worker's place in its share. A loop is software-pipelined, so only the control instruction
/// after it waits for its results.
class Worker {
 public:
  Worker(const LoopNest& nest, const Share& share, const std::vector<Bundle>& body,
         int64_t first_trip)
      : row_setup_(nest.row_setup),
        body_(body),
        trip_(first_trip),
        rows_left_(share.rows),
        trips_unassigned_(body.empty() ? 0 : share.trips),
        control_left_(nest.setup) {
    enter_next_row();
  }

  bool done() const { return control_left_ == 0 && trips_left_ == 0; }
  /// The number of its current trip among those of all workers.
  int64_t trip() const { return trip_; }

  /// Uses the worker's slot, and returns the SRAM accesses that it starts.
  int issue(Cycles clock, Cycles pipeline_cycles) {
    int accesses = 0;
    if (control_left_ > 0) {
      if (clock >= results_ready_) --control_left_;
    } else {
      accesses = body_[bundle_].accesses;
      results_ready_ = clock + pipeline_cycles;
      if (++bundle_ == body_.size()) {
        bundle_ = 0;
        --trips_left_;
        ++trip_;
      }
    }
    enter_next_row();
    return accesses;
  }

 private:
  void enter_next_row() {
    while (done() && rows_left_ > 0) {
      trips_left_ = ceil_div(trips_unassigned_, rows_left_--);
      trips_unassigned_ -= trips_left_;
      control_left_ = row_setup_;
    }
  }

  int64_t row_setup_;
  const std::vector<Bundle>& body_;
  int64_t trip_;
  int64_t rows_left_;
  int64_t trips_unassigned_;
  int64_t control_left_;
  int64_t trips_left_ = 0;
  size_t bundle_ = 0;
  Cycles results_ready_ = 0;
};

class SteppedTile {
 public:
  SteppedTile(const Machine& machine, const OperandBanks* banks)
      : machine_(machine),
        banks_(banks),
        bank_free_(ceil_div(machine.tile.sram_bytes, machine.tile.bank_bytes)) {}

  Cycles run(const Work& work) {
    for (int64_t call = 0; call < work.launches; ++call) clock_ += machine_.tile.launch_cycles;
    for (const LoopNest& nest : work.nests) {
      const std::vector<Bundle> body = assemble(nest.body, machine_);
      for (int64_t repeat = 0; repeat < nest.repeats; ++repeat) {
        run_supervisor(nest);
        run_workers(nest, body, middle_of(repeat, nest.repeats));
      }
    }
    return clock_;
  }

 private:
  static double middle_of(int64_t part, int64_t parts) {
    return (static_cast<double>(part) + 0.5) / static_cast<double>(parts);
  }

  void run_supervisor(const LoopNest& nest) {
    clock_ += instructions_of(nest.entry);
    for (Bytes left = nest.weight_bytes; left > 0; ++clock_) {
      left -= machine_.tile.matrix.weight_bytes_per_cycle;
    }
  }

  /// A bank serves one access a clock, and the tile stalls on a conflict. Wherever they lie,
  /// streams can be in different banks only as far as the banks go round.
  void access_banks(int streams) {
    const Cycles issued = clock_;
    for (int stream = 0; stream < streams; ++stream) {
      Cycles& free = bank_free_[stream % bank_free_.size()];
      const Cycles served = std::max(free, issued);
      free = served + 1;
      clock_ = std::max(clock_, served);
    }
  }

  void run_workers(const LoopNest& nest, const std::vector<Bundle>& body, double pass) {
    std::vector<Worker> workers;
    int64_t trips = 0;
    for (const Share& share : deal(nest, machine_.tile.workers)) {
      for (int64_t k = 0; k < share.workers; ++k, trips += share.trips) {
        workers.emplace_back(nest, share, body, trips);
      }
    }
    const bool placed = banks_ && banks_->applies_to(nest.body);
    ensure(std::ssize(workers) <= machine_.tile.workers, "a nest uses {} workers", workers.size());
    while (!std::ranges::all_of(workers, &Worker::done)) {
      for (int64_t worker = 0; worker < machine_.tile.workers; ++worker, ++clock_) {
        if (worker >= std::ssize(workers) || workers[worker].done()) continue;
        const int64_t trip = workers[worker].trip();
        const int accesses = workers[worker].issue(clock_, machine_.tile.pipeline_cycles);
        const Cycles issued = clock_;
        access_banks(accesses);
        if (placed && accesses > 0 && banks_->collide(pass, middle_of(trip, trips))) {
          clock_ = std::max(clock_, issued + 1);
        }
      }
    }
  }

  const Machine& machine_;
  const OperandBanks* banks_;
  std::vector<Cycles> bank_free_;
  Cycles clock_ = 0;
};

}  // namespace

Cycles step_vertex(const Work& work, const Machine& machine, const OperandBanks* banks) {
  return SteppedTile(machine, banks).run(work);
}

}  // namespace quiltsim
