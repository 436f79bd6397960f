#pragma once

#include <optional>
#include <variant>

#include "target/layout.h"
#include "target/machine.h"
#include "target/tensor.h"
#include "target/vertex.h"

namespace quiltsim {

using Address = int64_t;
using RowId = Id<struct RowTag>;
using FunctionId = Id<struct FunctionTag>;
using ComputePatternId = Id<struct ComputePatternTag>;
using TransferId = Id<struct TransferTag>;
using StreamId = Id<struct StreamTag>;

// ---- Patterns: stored and timed once, however many steps use them at whatever addresses.

struct ComputePattern {
  Kernel kernel;
  std::vector<Vertex> vertices;         ///< The distinct ones.
  std::vector<int32_t> vertex_of_tile;  ///< From tile 0; -1 or absent where a tile is idle.
};

/// A strided copy: `bytes` that are contiguous at both ends, inside loops (outermost first).
struct MessageShape {
  struct Loop {
    int64_t count = 1;
    Bytes source_stride = 0;
    Bytes destination_stride = 0;

    bool operator==(const Loop&) const = default;
  };
  std::vector<Loop> loops;
  Bytes bytes = 0;

  Bytes total_bytes() const;
  /// The contiguous runs that each port sees.
  int64_t source_runs() const;
  int64_t destination_runs() const;
  bool operator==(const MessageShape&) const = default;
};

struct Message {
  int32_t sender = 0;
  int32_t receiver = 0;  ///< The first of its receivers.
  int32_t source_offset = 0;
  int32_t destination_offset = 0;
  int32_t shape = 0;
};

struct TileRange {
  int64_t count = 1;
  int64_t stride = 0;
};

/// The messages that bring one operand to its tiles, in the order that every port keeps.
struct Transfer {
  /// Each message goes to `receiver` plus every sum of one offset from each range. The receiver
  /// sets of two messages are equal or disjoint.
  std::vector<TileRange> replicas;
  /// Receivers are whole pairs of tiles and runs are whole double words, so a message moves at
  /// twice the rate and holds the send ports of its sender's pair.
  bool paired = false;
  std::vector<MessageShape> shapes;
  std::vector<Message> messages;

  std::vector<int32_t> replica_offsets() const;
};

// ---- Steps

/// Each tile starts its vertex as soon as it has finished the previous step.
struct ComputeStep {
  ComputePatternId pattern;
  std::vector<Address> operands;  ///< Reads, then writes.
};

struct Move {
  TransferId transfer;
  int32_t sender_shift = 0;  ///< Added to every sender, so that equal layers share a transfer.
  Address source = 0;
  Address destination = 0;
};

/// A sync of all tiles, then the messages of each move in turn.
struct ExchangeStep {
  std::vector<Move> moves;
};

enum class Direction : std::uint8_t { Load, Store };

/// Moves the stream's next tensor into SRAM, or appends one to it.
struct OffChipCopy {
  StreamId stream;
  Direction direction = Direction::Load;
  Layout layout;
  Address address = 0;
};

/// A sync of all tiles, then copies that pay their port's latency once.
struct OffChipStep {
  std::vector<OffChipCopy> copies;
};

/// Runs a function `count` times.
struct CallStep {
  FunctionId function;
  int64_t count = 1;
};

/// The same addresses on a range of tiles.
struct Region {
  int64_t first_tile = 0;
  int64_t end_tile = 0;
  Address address = 0;
  Bytes bytes = 0;
};

struct Step {
  std::variant<ComputeStep, ExchangeStep, OffChipStep, CallStep> action;
  RowId row;  ///< Where its time is reported. A call has none.
  /// Buffers that begin their life in this step. Memory checking marks them unwritten first.
  std::vector<Region> fresh;
};

/// Calls only functions with a lower id.
using Function = std::vector<Step>;

// ---- The outside

/// A sequence of tensors between the host and the chip.
struct Stream {
  std::string name;
  Direction direction = Direction::Load;
  DType host_type = DType::F32;  ///< As the model declares it. The host converts.
  Shape shape;                   ///< May be empty or have rank 0, unlike a layout's.
};

/// A tensor that is in SRAM before the run begins.
struct Resident {
  std::string name;
  Layout layout;
  Address address = 0;
  TensorSource source;    ///< Empty for zeros. Gives the layout's elements in row-major order.
  bool variable = false;  ///< The program changes it, so the host reads it back after the run.
};

/// An input that the program was compiled for one value of, such as a shape.
struct FixedInput {
  std::string name;
  Tensor value;
};

// ---- What the compiler reports. The simulator reads none of it.

enum class Pass : std::uint8_t { Forward, Recompute, Backward, Update };
std::string_view name_of(Pass pass);

/// One term of an estimate: a feature's amount, and that times its coefficient.
struct CostTerm {
  std::string name;
  double amount = 0;
  double cycles = 0;
};

struct PlanChoice {
  std::string form;   ///< The kernel, and the axes that it gives a role.
  Shape chunks;       ///< One tile's share of each axis.
  Cycles cycles = 0;  ///< As the planner weighed it, with the combining that it is likely to need.
};

struct PlanRecord {
  Shape extents;
  PlanChoice chosen;
  std::vector<PlanChoice> runners_up;
};

/// One line of the per-op table. Figures add up every execution.
struct Row {
  std::string name;
  std::string kind;
  Pass pass = Pass::Forward;
  std::vector<std::string> fused;  ///< Other nodes that this row's steps compute.
  std::string plan;
  int32_t segment = -1;  ///< The recompute segment that it belongs to.
  Cycles estimated_cycles = 0;
  double flops = 0;         ///< Useful ones: padding does not count.
  double ideal_cycles = 0;  ///< Those FLOPs at one chip's peak for their types.
  std::vector<CostTerm> terms;
  std::vector<PlanRecord> plans;  ///< For each of its compute steps that a user can pin.
};

struct LiveTensor {
  std::string name;
  Bytes bytes = 0;
};

struct MemoryUse {
  std::vector<Bytes> tile_bytes;  ///< The most that each tile needs, with code and descriptors.
  std::vector<Bytes> code_bytes;  ///< Exchange code, kernels and descriptors, for each tile.
  int64_t fullest_tile = 0;
  Bytes resident_bytes = 0;  ///< On the fullest tile.
  Bytes live_bytes = 0;      ///< The most live on any tile at once: what no allocator can beat.
  struct Moment {
    RowId row;
    Bytes bytes = 0;
  };
  std::vector<Moment> timeline;     ///< Live bytes on the fullest tile, step by step.
  std::vector<LiveTensor> largest;  ///< At the timeline's peak.

  Bytes peak() const { return tile_bytes.empty() ? 0 : tile_bytes[fullest_tile]; }
};

struct FrozenTensor {
  std::string name;
  std::string reason;
};

/// What a training program changes, and what its recomputation gains.
struct TrainingFacts {
  int64_t steps = 0;  ///< Zero for inference.
  std::vector<std::string> trained;
  int64_t trained_elements = 0;
  std::vector<FrozenTensor> frozen;
  double loss_scale = 1;
  /// Of whole tensors: what the forward pass keeps, and how much more it would without recomputing.
  Bytes stashed_bytes = 0;
  Bytes saved_bytes = 0;
};

// ---- The program

/// What one chip runs.
struct ChipProgram {
  FunctionId main;
  std::vector<Resident> residents;
  MemoryUse memory;
};

struct Program {
  Machine machine;  ///< The one that it was planned for.
  Table<ComputePatternId, ComputePattern> compute_patterns;
  Table<TransferId, Transfer> transfers;
  Table<FunctionId, Function> functions;
  Table<StreamId, Stream> streams;
  std::vector<ChipProgram> chips;
  std::vector<FixedInput> fixed_inputs;
  /// The model's own, in its order, which numbers their files. The compiler leaves them empty.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;

  Table<RowId, Row> rows;
  Cycles estimated_cycles = 0;
  int64_t samples = 1;  ///< Rows of input that one run takes, for throughput.
  TrainingFacts training;
};

}  // namespace quiltsim
