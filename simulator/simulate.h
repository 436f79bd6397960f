#pragma once

#include <functional>
#include <map>
#include <set>

#include "simulator/activity.h"
#include "simulator/timeline.h"

namespace quiltsim {

enum class Fidelity : std::uint8_t {
  Fast,   ///< Whole loops, and whole messages or packets.
  Cycle,  ///< Every instruction bundle and every word or flit, clock by clock.
};

struct OffChipModels;

struct SimulateOptions {
  Fidelity fidelity = Fidelity::Fast;
  /// For Fidelity::Cycle: stalls where the program's addresses put two accesses in one bank.
  bool bank_conflicts = false;
  bool values = false;        ///< Otherwise the run is timing only, and opens no weights.
  bool check_memory = false;  ///< Works with or without values.
  bool marks_host_copies = false;
  /// About the most slices that `Timing::timelines` holds in all. Zero keeps none.
  size_t timeline_slices = 0;
  std::set<int64_t> traced_tiles;         ///< On every chip, these keep their `TileUse::spans`.
  const OffChipModels* models = nullptr;  ///< The user's own: see off_chip_models.h.
  /// Told what the simulator is doing, and the share of that work that is done.
  std::function<void(std::string_view, double)> progress;
};

/// The tensors of each stream. Loads take them in turn and wrap around; stores append.
using StreamTensors = std::map<StreamId, std::vector<Tensor>>;

/// How far steps moved their chip's front: the latest finishing time over its tiles.
struct CycleSplit {
  Cycles compute = 0;
  Cycles exchange = 0;
  Cycles sync = 0;
  Cycles off_chip = 0;
  /// The parts of `off_chip` in which the last copy to land was not the host's.
  Cycles remote = 0;
  Cycles link = 0;

  Cycles total() const { return compute + exchange + sync + off_chip; }
  void add(TimeKind kind, Cycles cycles);
  CycleSplit& operator+=(const CycleSplit& other);
};

struct TileUse {
  Cycles compute = 0;       ///< In vertices.
  Cycles exchange = 0;      ///< Waiting for its part in exchanges to end.
  std::vector<Span> spans;  ///< A traced tile's own steps.

  void add(TimeKind kind, Cycles cycles) {
    if (kind != TimeKind::OffChip) (kind == TimeKind::Compute ? compute : exchange) += cycles;
  }
};

/// The run so far, at the end of a step that the chip waited in for a stream's tensor.
struct HostMark {
  StreamId stream;
  Cycles cycles = 0;
  Activity activity;
};

struct Timing {
  Cycles cycles = 0;
  Cycles load_cycles = 0;  ///< For residents and code, before the run. Not part of `cycles`.
  Table<RowId, CycleSplit> rows;
  std::vector<std::vector<TileUse>> tiles;  ///< For each chip that the program uses.
  /// For each chip, the cycles in which it waits for another, or has finished. No row has them.
  std::vector<Cycles> idle;
  Activity activity;
  int64_t off_chip_transfers = 0;
  int64_t off_chip_steps = 0;
  std::vector<ChipTimeline> timelines;  ///< For each chip that the program uses.
  std::vector<HostMark> host_marks;     ///< If the options ask for them.
};

/// A result that holds a NaN although the inputs and weights hold none, and the op that made it.
struct NanOrigin {
  StreamId result;
  RowId row;
};

struct Values {
  StreamTensors stored;                     ///< In each stream's host type and shape.
  std::map<std::string, Tensor> variables;  ///< After the run, in their layouts' types and shapes.
  std::optional<NanOrigin> first_nan;
};

struct Simulation {
  Timing timing;
  Values values;  ///< Empty after a timing-only run.
};

/// The program is malformed, or failed the memory check. Whoever made it is at fault.
class InvalidProgram : public InputError {
 public:
  using InputError::InputError;
};

/// Runs `program` on `machine`, which need not be the one that it was planned for. Throws
/// InvalidProgram; DoesNotFit if the machine is too small; InputError for bad inputs.
Simulation simulate(const Program& program, const Machine& machine, const SimulateOptions& options,
                    const StreamTensors& inputs = {});

}  // namespace quiltsim
