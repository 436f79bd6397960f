#pragma once

#include <functional>
#include <map>

#include "compiler/graph/builder.h"

namespace quiltsim {

/// Builds loops that run ops on slabs of their tensors.
///
/// An operand from outside comes as a window of its remote tensor, or else from a stack that is
/// filled before the loops. Either is taken in the outermost loop that it can be.
class Nest {
 public:
  /// Gives the remote tensor that a tensor lives in, or none if it is in SRAM.
  using Homes = std::function<RemoteId(TensorId)>;
  /// For each axis of an op or dimension of a tensor, the loop that cuts it, if any.
  using Cuts = std::vector<LoopId>;

  /// Ops are added to the graph's list, which is whole again once every loop is closed.
  Nest(Graph& graph, Homes homes, const Stamp& stamp);

  /// Starts a loop, inside the open ones, over slabs of `size` points. The last is padded.
  LoopId open(int64_t extent, int64_t size, std::optional<Index> trips = {});
  /// The same, for at most `count` slabs from number `last` back to the first. `last` rises with
  /// the counters of the open loops, and any slab beyond the end is all padding.
  LoopId open_back(int64_t extent, int64_t size, const Index& last, int64_t count);
  void close();

  /// Adds ops to the innermost open loop, on behalf of `stamp`.
  Builder& builder(const Stamp& stamp);

  /// Runs an op on one slab. Returns its results' slabs, which later ops then read.
  std::vector<TensorId> add(const Op& op, Cuts cuts);
  /// Has later ops read `slab` in place of a slab of `whole`.
  void replace(TensorId whole, TensorId slab) { slabs_.at(whole).tensor = slab; }
  /// The slab of a tensor from outside that an op would read, and the access that then reads it.
  TensorId slab_of(TensorId whole, Access& read, const Shape& slab, const Cuts& cuts);

  /// A value that is carried through the trips of `loop`, if assigned to.
  TensorId carry(LoopId loop, const TensorInfo& info, Scalar first);
  /// Makes `whole` out of all its slabs: in its remote tensor, or once the loops have ended.
  void collect(TensorId whole);

 private:
  struct Level {
    LoopId loop;
    int64_t size = 0;
    double slabs = 1;  ///< That cover the axis; more, in proportion, if some trips are all padding.
    int64_t slots = 1;  ///< Those that a trip may take.
    Index slab;         ///< The one that a trip takes.
    std::vector<Op> ops;
  };
  struct Slab {
    TensorId tensor;
    Cuts cuts;
  };
  /// The open loops that some of these indices use, from the outermost.
  std::vector<LoopId> loops_in(const std::vector<Index>& indices) const;
  size_t depth_of(LoopId loop) const;
  TensorId add_at(size_t depth, OpBody body, std::vector<TensorId> inputs, TensorInfo result);
  /// Turns an index of the open loops' slabs into one of their counters.
  Index by_counters(const Index& index) const;
  Index slot_of(const std::vector<LoopId>& loops) const;
  Shape stack_shape(const std::vector<LoopId>& loops, const Shape& slab) const;
  TensorId fill_stack(TensorId whole, const std::vector<Index>& starts, const Shape& slab);

  Graph& graph_;
  Homes homes_;
  Builder builder_;
  /// The first is outside all loops. The graph's list holds the ops of the last.
  std::vector<Level> levels_;
  std::vector<Op> after_;
  std::map<TensorId, Slab> slabs_;
  std::map<std::string, TensorId> taken_;
};

}  // namespace quiltsim
