#pragma once

#include <functional>
#include <optional>
#include <variant>

#include "target/compute.h"
#include "target/program.h"
#include "target/tensor.h"

namespace quiltsim {

using TensorId = Id<struct TensorTag>;
using LoopId = Id<struct LoopTag>;

struct TensorInfo {
  DType type = DType::F32;
  Shape shape;
  std::string name;  ///< A label, such as the ONNX name. Need not be unique.
};

namespace op {

/// Takes the next tensor from the host. With a `remote` tensor it fills that, and has no output.
struct Input {
  std::string name;
  DType host_type = DType::F32;
  std::optional<Shape> shape;  ///< The host's, once passes may have changed the tensor's.
  std::optional<int64_t> batch_axis;
  Supply supply = Supply::User;
  Place place = Place::Host;
  RemoteId remote;
  Expr encoding;  ///< As a stream's, as is the next.
  std::optional<QuantisedPart> quantised;
};

/// Gives the host its input; or with no input, its `remote` tensor.
struct Output {
  std::string name;
  DType host_type = DType::F32;
  std::optional<Shape> shape;  ///< The host's, once passes may have changed the tensor's.
  std::optional<int64_t> batch_axis;
  Place place = Place::Host;
  RemoteId remote;
};

/// A weight or constant, in SRAM from the start. An Assign makes it a variable.
struct Stored {
  std::string name;     ///< The initializer's name, or empty.
  TensorSource source;  ///< Empty for zeros.
  /// Set for small values that are at hand without opening a weight file.
  std::shared_ptr<const Tensor> known;
  bool external = false;       ///< Its source opens a weight file.
  std::optional<Place> place;  ///< If the user says where it lives.
};

/// Inputs: a Stored tensor, and the value that it has from the next step on. No later op may read
/// the stored tensor, directly or through a view. In a loop, the first input may also be a Deferred
/// op's result, which has the value from the next trip on.
struct Assign {};

// Views. They take their result's shape from the output tensor.
struct Reshape {};
struct Transpose {
  std::vector<int> order;  ///< Output dimension k is input dimension order[k].
};
struct Slice {
  Shape starts;
  Shape steps;  ///< May be negative.
};
struct Broadcast {};  ///< Repeats dimensions of extent 1. The rank stays.

struct Concat {
  int axis = 0;
};

/// Inputs: x, then a scale and a bias of its rank that broadcast to it. Outputs: the result, and
/// the mean and biased variance (fp32 or wider) over `axes`, which keep extent 1. Without `centred`
/// the mean is taken as zero, which gives RMS normalisation.
struct Norm {
  AxisSet axes;
  double epsilon = 0;
  bool centred = true;
};

struct Softmax {
  AxisSet axes;
  bool log = false;
  bool zeroes_masked_rows =
      false;  ///< A row that is all -inf gives zeros, not NaN. Not with `log`.
  /// For a causal mask on the last two dimensions: the input is -inf where column > row + this.
  std::optional<int64_t> diagonal;
};

/// Takes a tensor from remote memory or from another chip.
struct Load {
  Endpoint from;
  bool opens_phase = false;  ///< It must not move ahead of other work.
  std::optional<RemoteWindow> window;
  std::optional<RemoteId> rows;  ///< It takes the rows that this tensor numbers.
};

/// Gives its input to remote memory or to another chip.
struct Store {
  Endpoint to;
  std::optional<RemoteWindow> window;
  std::optional<RemoteId> rows;  ///< It overwrites the rows that this tensor numbers.
};

/// A Compute that is planned last, to write its result where the readers want it. It fills the
/// stacks and the carried values of a loop.
struct Deferred {
  Compute compute;
};

/// Copies one slot of a stack: a tensor whose first dimension numbers slabs, and is never cut.
struct TakeSlab {
  Index slot;
};

/// Copies its input into one slot of its result, a stack that is whole once the loop has ended.
struct PutSlab {
  Index slot;
};

/// Brings the code of the ops up to the next LoadCode, or their section's end, from remote memory.
struct LoadCode {};

/// The sum of its input over all replicas.
struct AllReduce {};

/// Sends one part of its input to the next replica, and overwrites the part before that with what
/// the previous replica sends. Only for a prepared graph, whose ops no longer move.
struct RingRound {
  LinkId link;
  int64_t round = 0;
};

}  // namespace op

using OpBody = std::variant<op::Input, op::Output, op::Stored, op::Assign, op::Reshape,
                            op::Transpose, op::Slice, op::Broadcast, op::Concat, op::Compute,
                            op::Norm, op::Softmax, op::Load, op::Store, op::LoadCode, op::AllReduce,
                            op::RingRound, op::Deferred, op::TakeSlab, op::PutSlab>;

/// The parts of a chip's program, in the order that they are listed in. Those from Receive to
/// SendGradients run for each micro-batch. Without a pipeline, Forward has the backward pass too.
enum class Section : std::uint8_t {
  Start,  ///< Before the first step.
  Receive,
  Forward,
  ReceiveGradients,
  Send,
  Backward,
  SendGradients,
  Update,  ///< Once a step.
  Finish,  ///< After the last step.
};
inline constexpr size_t kSections = static_cast<size_t>(Section::Finish) + 1;

constexpr bool is_forward(Section section) {
  return section == Section::Receive || section == Section::Forward || section == Section::Send;
}
constexpr bool is_looped(Section section) {
  return section > Section::Start && section < Section::Update;
}

/// A node of the model, which may become several ops and have gradient ops. Nodes are numbered in
/// the order that they run in.
using NodeId = Id<struct NodeTag>;

/// What a node means, where its arithmetic does not tell.
enum class Idiom : std::uint8_t {
  Other,
  MaxPool,  ///< Unlike ReduceMax's, its gradient may go to the first winner alone.
  AveragePool,
  LpPool,
  Cast,            ///< The model's own, unlike the casts inside other operators.
  Positions,       ///< A range of numbers, which a narrow type would run together.
  Quantisation,    ///< Its floats are scales and exact sums, which 16 bits would spoil.
  Dequantisation,  ///< Only its scales are.
  Fill,            ///< One value all over a shape, which may stand for a weight.
};

/// Where an op came from. It labels results and messages, and decides nothing.
struct Origin {
  std::string name;                ///< The ONNX node's name.
  std::string kind;                ///< Its operator.
  std::vector<std::string> fused;  ///< Other nodes merged into this op.
  int32_t position = -1;    ///< Lets `measure` trace an op back to the graph that it was given.
  double useful_share = 1;  ///< Of its work, if it runs on slabs that have padding.
};

/// Where and when an op runs.
struct Site {
  NodeId node;  ///< A node's ops and its gradient ops share a stage and a phase.
  Pass pass = Pass::Forward;
  int32_t segment = -1;  ///< The recompute segment.
  int32_t stage = -1;    ///< In a pipeline.
  Section section = Section::Forward;
  LoopId loop;  ///< The innermost that it lies in, if any.

  /// Whether the two ops run on one chip, at one point of its loops.
  bool runs_with(const Site& other) const {
    return stage == other.stage && section == other.section && loop == other.loop;
  }
};

/// What an op takes over from the op that it is made for.
struct Stamp {
  Origin origin;
  Site site;
};

struct Op : Stamp {
  Op() = default;
  Op(OpBody body, std::vector<TensorId> inputs, std::vector<TensorId> outputs, Stamp stamp = {})
      : Stamp(std::move(stamp)),
        body(std::move(body)),
        inputs(std::move(inputs)),
        outputs(std::move(outputs)) {}

  OpBody body;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;

  const Stamp& stamp() const { return *this; }
  template <typename Body>
  const Body* as() const {
    return std::get_if<Body>(&body);
  }
  template <typename Body>
  Body* as() {
    return std::get_if<Body>(&body);
  }
  bool is_view() const;
  /// Whether it must run even if nothing reads its outputs.
  bool has_effect() const;
};

/// A region that runs once for each slab of an axis. Its ops are those whose Site names it or a
/// loop inside it, and they are neighbours in the list. A tensor made in it holds the last trip's
/// value.
///
/// In a slot, a window or a trip count, variable k is the counter of loop k. For a causal attention
/// over 4 blocks, loop 0 is {count 4}, and loop 1 is {outer 0, count 4, trips i0 + 1}.
struct Loop {
  LoopId outer;
  int64_t count = 1;
  std::optional<Index> trips;  ///< Takes the place of `count`, but stays between 0 and that.
};

/// How one chip runs its graph.
struct Execution {
  int64_t micro_batches = 1;
  int64_t replicas = 1;
  int64_t lead =
      0;  ///< How many micro-batches the forward sections run ahead of the backward ones.
  int64_t phases = 0;
  int64_t io_tiles = 0;  ///< They follow the tiles that compute.
  Table<RemoteId, RemoteTensor> remotes;
  int64_t stages = 1;
  Table<LinkId, Link> links;
};

/// Ops run in the order of the list, and each tensor has at most one producer.
struct Graph {
  Table<TensorId, TensorInfo> tensors;
  std::vector<Op> ops;
  int64_t steps = 1;  ///< How many times the whole list runs.
  Execution execution;
  Table<NodeId, Idiom> nodes;
  Table<LoopId, Loop> loops;

  /// How many times a section runs in all.
  int64_t runs(Section section) const {
    return is_looped(section)           ? steps * execution.micro_batches
           : section == Section::Update ? steps
                                        : 1;
  }
  Idiom idiom(const Op& op) const {
    return nodes.contains(op.site.node) ? nodes[op.site.node] : Idiom::Other;
  }
  Bytes bytes(TensorId tensor) const {
    return bytes_of(type(tensor), element_count(shape(tensor)));
  }
  const Shape& shape(TensorId tensor) const { return tensors[tensor].shape; }
  DType type(TensorId tensor) const { return tensors[tensor].type; }
};

/// For each tensor, the position of its producer in `graph.ops`, or -1.
Table<TensorId, int32_t> producers(const Graph& graph);

/// For each tensor, the tensor that it is a view of through any number of views, or itself.
Table<TensorId, TensorId> view_roots(const Graph& graph);

/// Maps a view's output, as an iteration space, to its input. Not for Reshape.
Access view_access(const Graph& graph, const Op& view);

/// The shape of a per-row result.
Shape row_shape(Shape extents, AxisSet reduced);

/// Throws InternalError unless the graph is ordered, and its shapes and types agree.
void verify(const Graph& graph);

using AfterPass = std::function<void(std::string_view pass, const Graph& graph)>;

/// A Compute's space, accesses and body. Equal texts mean equal work.
std::string to_string(const op::Compute& compute);
std::string to_string(const Graph& graph);

}  // namespace quiltsim
