#pragma once

#include "compiler/graph/loops.h"
#include "compiler/lower/routines.h"
#include "compiler/plan/schedule.h"
#include "compiler/scale/options.h"

namespace quiltsim {

using BufferId = Id<struct BufferTag>;

/// SRAM at one address on tiles `first_tile` to `first_tile + width`.
struct Buffer {
  Bytes bytes = 0;
  int64_t width = 0;
  TensorId tensor;             ///< The first that it holds; none for an op's temporary.
  const Op* stored = nullptr;  ///< The op that makes it resident.
  int32_t owner = -1;          ///< The op whose temporary it is.
  bool variable = false;
  int64_t first_tile = 0;
  Address address = 0;
  /// A stash has this many slots of `bytes`, one for each micro-batch that is under way.
  int64_t depth = 1;
  bool standing = false;  ///< It is not resident, but lives for the whole run.
};

namespace draft {

/// One slab of one op's serial split. An op without one has only slab 0.
struct SlabOfOp {
  size_t op = 0;
  int64_t number = -1;  ///< Negative for what belongs to no slab.
};

/// A step's touching of a buffer.
struct Use {
  BufferId buffer;
  bool writes = false;
  SlabOfOp slab;
  bool is_part = false;  ///< It touches only what that slab reads.
};

struct Compute {
  const Routine* routine = nullptr;
  std::vector<BufferId> operands;  ///< Reads, then writes.
  std::vector<Bytes> offsets;      ///< Of each operand within its buffer.
  size_t reads = 0;
  BufferId scratch;
  SlabOfOp slab;
};

struct Move {
  const Route* route = nullptr;
  BufferId source, destination;
  Bytes source_offset = 0, destination_offset = 0;
  /// If one end is a stack: its `address` is 0 for the source, and 1 for the destination.
  std::optional<Rotation> slot;
  SlabOfOp slab;
};

struct Exchange {
  std::vector<Move> moves;
};

/// Which trip of its loop a load is for.
enum class Trip : std::uint8_t {
  Current,
  First,  ///< It starts before the loop.
  Next,   ///< If there is one.
};

struct Copy {
  const Op* op = nullptr;
  BufferId buffer;  ///< None for a tensor with no elements.
  Direction direction = Direction::Load;
  std::optional<Background> background;
  std::optional<LayoutPart> part;
  SlabOfOp reader;  ///< Of that part.

  Port port() const;
  /// False for an input or output that does not live on the host.
  bool takes_time() const;
  /// The remote tensors that it reads, and the one that it writes, if any.
  std::vector<RemoteId> remote_reads() const;
  RemoteId remote_write() const;
  /// None for code.
  TensorId tensor() const;
};

struct OffChip {
  std::vector<Copy> copies;
  Trip trip = Trip::Current;
};

/// For background copies, or for one queued step, whose buffers live until then.
struct Await {
  std::vector<Copy> copies;
  Ticket queued;
  std::vector<Use> uses;
};

struct Step {
  std::variant<Compute, Exchange, OffChip, Await> action;
  size_t op = 0;
  Section section = Section::Forward;
  BufferId code;  ///< Where its phase's code is loaded; none if its code is resident.
  LoopId loop;
  std::optional<Queued> queued;
};

}  // namespace draft

/// A chip's program before it has addresses.
struct Draft {
  Table<BufferId, Buffer> buffers;
  std::vector<draft::Step> steps;  ///< In the order of their sections.
  std::vector<std::unique_ptr<Route>> io_routes;
  Loops loops;

  /// Each step's.
  std::vector<LoopId> step_loops() const;
};

/// A copy with its layout on its tiles, but no address. Its endpoint is the graph's own for a
/// remote tensor, and otherwise says only which port it takes.
OffChipCopy placed_copy(const draft::Copy& copy, const Draft& draft, const Schedule& schedule);

/// An exchange's estimate from its routes alone, without the sync.
Features rough_features(const draft::Exchange& exchange, const Machine& machine);

/// Visits each buffer that a step touches, apart from its code.
void for_each_use(const draft::Step& step, const std::function<void(const draft::Use&)>& visit);
/// The same, as `visit(buffer, writes)`.
void for_each_buffer(const draft::Step& step, const std::function<void(BufferId, bool)>& visit);

/// With `inplace`, an element-wise op overwrites an operand that nothing reads afterwards.
Draft draft_steps(const Schedule& schedule, const Routines& routines, bool inplace);

/// Moves each exchange whose data is ready behind the sync of the one before, and gathers off-chip
/// transfers into few steps. What moves may hold `most_bytes` of a tile for longer than it did.
void merge_exchanges(Draft& draft, Bytes most_bytes, UpdateSchedule update);

}  // namespace quiltsim
