#pragma once

#include <optional>
#include <set>
#include <variant>

#include "target/layout.h"
#include "target/machine.h"
#include "target/port.h"
#include "target/quantiser.h"
#include "target/vertex.h"

namespace quiltsim {

using Address = int64_t;
using RowId = Id<struct RowTag>;
using FunctionId = Id<struct FunctionTag>;
using ComputePatternId = Id<struct ComputePatternTag>;
using TransferId = Id<struct TransferTag>;
using StreamId = Id<struct StreamTag>;
using RemoteId = Id<struct RemoteTag>;
using LinkId = Id<struct LinkTag>;
using Ticket = Id<struct TicketTag>;

// ---- Patterns: stored and timed once, however many steps use them at whatever addresses.

struct ComputePattern {
  Kernel kernel;
  std::vector<Vertex> vertices;         ///< The distinct ones.
  std::vector<int32_t> vertex_of_tile;  ///< From tile 0; -1 or absent where a tile is idle.
  Bytes scratch_bytes = 0;              ///< For staged reads, and for sums that await rounding.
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
  /// A sender needs an instruction for each run, or for each part of a long one.
  int64_t send_instructions(const Machine::Exchange& exchange) const;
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
  std::vector<bool> on_second_network;  ///< For each message, or empty if none is.

  std::vector<int32_t> replica_offsets() const;
  std::vector<int32_t> receivers_of(const Message& message) const;
  /// Whether the messages are what `paired` says.
  bool suits_pairs() const;
};

// ---- Steps

/// Each tile starts its vertex as soon as it has finished the previous step.
struct ComputeStep {
  ComputePatternId pattern;
  std::vector<Address> operands;  ///< Reads, then writes.
  std::optional<Address> scratch;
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

/// The far end of a copy, in the order of Port.
using Endpoint = std::variant<StreamId, RemoteId, LinkId>;
inline Port port_of(const Endpoint& endpoint) { return static_cast<Port>(endpoint.index()); }

/// A copy that goes on while the chip computes. Its cells lie folded on the few tiles that are set
/// aside for this: see `folded`.
struct Background {
  Ticket ticket;  ///< Names it until it is awaited.
  int64_t tiles = 1;
  int64_t limit = 0;  ///< If positive, the ticket's starts after this many do nothing.
};

/// Where a cell lies on `tiles` tiles, given how far its own tile is from the layout's first: how
/// far its folded tile is, and its offset there.
std::pair<int64_t, Bytes> folded(const Layout& layout, int64_t tiles, int64_t cell_tile);

/// The part of a remote tensor that a copy moves: a box of the layout's shape. The tensor counts as
/// padded with zeros all round, and the padding is moved too.
struct RemoteWindow {
  std::vector<Index> starts;  ///< For each dimension, a function of the counters: see CallStep.
};

/// Some of a layout's elements: those whose position p along `dim` has p mod `period` from `begin`
/// to `begin + size`. Along the lanes, positions count groups.
struct LayoutPart {
  int dim = 0;
  int64_t period = 1, begin = 0, size = 1;
};

/// Moves one tensor into SRAM or out of it.
struct OffChipCopy {
  Endpoint endpoint;
  Direction direction = Direction::Load;
  Layout layout;
  Address address = 0;
  std::optional<Background> background;
  /// For a ring: the elements are cut into as many runs as there are replicas, and replica r
  /// moves only run r - `round`, modulo that number.
  std::optional<int64_t> round;
  RowId row;  ///< Takes the time for which the chip waits, if this copy is the last to land.
  std::optional<RemoteWindow> window;
  /// For a lookup: the remote tensor that numbers the rows to load. The amount moved is fixed.
  std::optional<RemoteId> rows;
  std::optional<LayoutPart> part;  ///< For a load from remote memory that fills only this much.

  Bytes bytes(int64_t replicas) const;
};

/// A stream's next tensor becomes the value of a remote tensor, or the other way round.
struct HandOver {
  StreamId stream;
  RemoteId remote;
};

/// A sync of all tiles, then copies that pay their port's latency once. What a stream holds in SRAM
/// or remote memory is there already, so it needs neither a port nor the sync.
struct OffChipStep {
  std::vector<OffChipCopy> copies;
  std::vector<HandOver> hand_overs;
};

/// Waits for those of these background copies that have started. For a queued step, each tile waits
/// only until its own part is done.
struct AwaitStep {
  std::vector<Ticket> tickets;
};

/// Runs a function `count` times. Each call that is under way has a counter, which numbers its
/// trips from 0. In a step's Index, variable 0 is that of the innermost call, 1 that of the next,
/// and so on.
struct CallStep {
  FunctionId function;
  int64_t count = 1;
  std::optional<Index> trips;  ///< Takes the place of `count`, but stays between 0 and that.
};

/// The same addresses on a range of tiles.
struct Region {
  int64_t first_tile = 0;
  int64_t end_tile = 0;
  Address address = 0;
  Bytes bytes = 0;
};

/// Makes an address go round the slots of a stash or a stack: slot k adds (k mod `count`) *
/// `stride` to it. Without `slot`, the step moves on by one after every `period` executions.
struct Rotation {
  int32_t address = 0;  ///< Its number among the step's operands and scratch, moves' ends or
                        ///< copies, then regions.
  Bytes stride = 0;
  int64_t count = 1;
  std::optional<Index> slot;
  std::optional<int64_t> period;
};

/// Takes the sync from an exchange, or from copies to and from remote memory. Each tile hands its
/// part to its transfer queues and goes on. A message leaves once both of its ends have done that.
struct Queued {
  Ticket ticket;
  std::vector<Ticket> after;  ///< A tile's part begins when its parts of these are done.
};

struct Step {
  std::variant<ComputeStep, ExchangeStep, OffChipStep, CallStep, AwaitStep> action;
  RowId row;  ///< Where its time is reported. A call has none.
  /// Buffers that begin their life in this step. Memory checking marks them unwritten first.
  std::vector<Region> fresh;
  std::vector<Rotation> rotations;
  std::optional<Queued> queued;
};

/// The addresses that a step holds, as Rotation numbers them.
std::vector<Address*> addresses_of(Step& step);
/// The step with the highest addresses that it takes.
Step at_last_slots(Step step);
/// The step with the addresses and windows of one execution. `counters` begin with the innermost.
Step resolved(Step step, int64_t execution, std::span<const int64_t> counters);

/// Calls only functions with a lower id.
using Function = std::vector<Step>;

// ---- The outside

/// Where the host gets the tensors that it feeds to a stream.
enum class Supply : std::uint8_t {
  User,
  /// An int64 scalar that numbers the micro-batches of the run, over all steps and replicas.
  BatchNumber,
  /// A float scalar: the micro-batches of a step, over its labels that are not ignored.
  LabelShare,
};

/// Where an input, an output or a weight lives.
enum class Place : std::uint8_t { Host, Sram, Remote };

/// A sequence of tensors between the host and the chip.
struct Stream {
  std::string name;
  Direction direction = Direction::Load;
  DType host_type = DType::F32;  ///< As the model declares it. The host converts.
  Shape shape;                   ///< May be empty or have rank 0, unlike a layout's.
  bool per_batch = true;         ///< Otherwise it carries one tensor a step, equal in all replicas.
  std::optional<int64_t> batch_axis;  ///< Along which its batches are joined, if it has one.
  Supply supply = Supply::User;
  Place place = Place::Host;
  /// If it has nodes, how the host quantises each element: a formula of one read.
  Expr encoding;
  /// Or else, if set, the chip gets only this of the input. Another stream has the other part.
  std::optional<QuantisedPart> quantised;

  Shape shape_on_chip() const { return quantised ? quantised->shape_for(shape) : shape; }
};

/// A tensor in a chip's remote memory. A store overwrites it.
struct RemoteTensor {
  std::string name;
  DType type = DType::F32;
  Shape shape;
  TensorSource source;    ///< Empty for zeros.
  bool variable = false;  ///< The host reads it back after the run.
  int64_t stage = 0;

  Bytes bytes() const { return bytes_of(type, element_count(shape)); }
};

/// A sequence of tensors from one stage's chip to another's in the same replica; or, if the stages
/// are equal, in the next replica. A tensor moves once both chips have started their copies.
struct Link {
  std::string name;
  int64_t sender = 0;
  int64_t receiver = 0;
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

struct SplitAxis {
  std::string name;
  int64_t extent = 1;
  int64_t chunk = 1;
  int64_t slab = 0;  ///< Zero if the whole chunk is worked on at once.
  bool summed = false;
};

/// How one compute step is cut across tiles.
struct Split {
  std::string kernel;
  int64_t tiles = 1;
  std::vector<SplitAxis> axes;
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
  double flops = 0;         ///< Useful ones: padding and recomputation do not count.
  double ideal_cycles = 0;  ///< Those FLOPs at one chip's peak for their types.
  std::vector<CostTerm> terms;
  std::vector<PlanRecord> plans;  ///< For each of its compute steps that a user can pin.
  std::vector<Split> splits;      ///< For each of its compute steps.
  std::string unit;               ///< What multiplies, in words, if the row has FLOPs.
};

struct LiveTensor {
  std::string name;
  Bytes bytes = 0;
  std::optional<bool> resident;  ///< Older files do not say.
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
  Bytes bank_padding_bytes = 0;     ///< What keeping operands in different banks adds to the peak.

  Bytes peak() const { return tile_bytes.empty() ? 0 : tile_bytes[fullest_tile]; }
};

/// Why a tensor is treated as it is.
struct TensorNote {
  std::string name;
  std::string reason;
};

/// What a training program changes, and what its recomputation gains.
struct TrainingFacts {
  int64_t steps = 0;  ///< Zero for inference.
  std::vector<std::string> trained;
  int64_t trained_elements = 0;
  std::vector<TensorNote> frozen;
  double loss_scale = 1;
  /// Of whole tensors: what the forward pass keeps, and how much more it would without recomputing.
  Bytes stashed_bytes = 0;
  Bytes unstashed_bytes = 0;
  /// How much recomputing lowers the fullest tile's peak. It may be negative, or not recorded.
  std::optional<Bytes> saved_bytes;
  std::vector<TensorNote> guesses;  ///< Tensors that the export has no record of.
  std::string labels;               ///< The input that takes them, if there is one.
  int64_t classes = 0;              ///< For cross-entropy.
};

// ---- The program

/// What one chip runs.
struct ChipProgram {
  FunctionId main;
  std::vector<Resident> residents;
  MemoryUse memory;
  int64_t phases = 0;
  int64_t io_tiles = 0;
};

struct Program {
  Machine machine;  ///< The one that it was planned for.
  Table<ComputePatternId, ComputePattern> compute_patterns;
  Table<TransferId, Transfer> transfers;
  Table<FunctionId, Function> functions;
  Table<StreamId, Stream> streams;
  std::vector<ChipProgram> chips;  ///< One for each pipeline stage.
  std::vector<FixedInput> fixed_inputs;
  /// The model's own, in its order, which numbers their files. The compiler leaves them empty.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;

  Table<RowId, Row> rows;
  Cycles estimated_cycles = 0;
  int64_t samples = 1;  ///< Rows of input that one run takes, for throughput.
  TrainingFacts training;

  /// Stage s of replica r runs on chip r * stages + s. Replicas take each stream's tensors in turn.
  int64_t replicas = 1;
  int64_t micro_batches = 1;  ///< For each replica, in each step.
  Table<RemoteId, RemoteTensor> remotes;
  Table<LinkId, Link> links;

  int64_t chip_count() const { return replicas * std::ssize(chips); }
  /// The rows of one micro-batch of the first input that has a batch axis, or 1.
  int64_t batch_rows() const;
  /// Whether a copy crosses a port.
  bool takes_time(const OffChipCopy& copy) const;
  /// The types of all that its vertices and off-chip copies read and write.
  std::set<DType> number_types() const;
  /// The chip that takes what `chip` sends on a link.
  int64_t receiver_of(LinkId link, int64_t chip) const;
};

}  // namespace quiltsim
