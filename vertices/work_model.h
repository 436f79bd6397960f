#pragma once

#include "vertices/work.h"

namespace quiltsim {

/// A kernel with its operands. The planner makes one from whole tensors, and the simulator from a
/// vertex's buffers; a family's work reads both alike.
struct Call {
  struct Read {
    DType type = DType::F32;
    const Access* access = nullptr;
    int lane_dim = 0;
    int64_t step = 1;  ///< How far the other indices move from one position to the next.
  };
  const Kernel& kernel;
  const Shape& extents;
  std::vector<Read> reads;
  std::vector<DType> writes;
  int64_t write_group = 0;  ///< Zero until the space is cut.
  const Machine& machine;
};

/// The part of a call's space that one vertex takes.
struct Box {
  PerAxis extents{};
  bool accumulate = false;
  /// With less scratch memory than it would like, a kernel takes smaller slabs.
  Bytes scratch_limit = kMaxElements;

  int64_t points(AxisSet axes) const {
    int64_t product = 1;
    for (auto bits = axes.bits; bits != 0; bits &= bits - 1)
      product *= extents[__builtin_ctz(bits)];
    return product;
  }
  /// The vectors that cover `axes`, with `lanes` elements along one axis.
  int64_t vectors(AxisSet axes, int along, int64_t lanes) const {
    return points(axes - AxisSet::of(along)) *
           (axes.has(along) ? ceil_div(extents[along], lanes) : 1);
  }
};

/// Work that no box can avoid, in a form that bounds a search: the launches, and for each term,
/// `share` of its nest for each block of the box along its axes.
struct WorkFloor {
  struct Term {
    LoopNest nest;
    double share = 1;
    AxisSet axes;
    bool in_grains = true;  ///< Otherwise a block is one point.
  };
  int64_t launches = 1;
  PerAxis grains{};  ///< A block's extents.
  std::vector<Term> terms;
};

/// The one description of a call's work, prepared once for any number of boxes.
class WorkModel {
 public:
  virtual ~WorkModel() = default;

  /// Overwrites `work`, and keeps its storage.
  void describe(const Box& box, Work& work) const;
  WorkFloor floor() const;

 protected:
  /// How the kernel wants a staged read to lie.
  struct Staging {
    int vector_axis = 0;
    bool merges_sums = false;  ///< All the summed axes become one, with the vectors along it.
    AxisSet in_slabs;          ///< The reads that it can take one slab of its sum at a time.
    bool restarts = false;     ///< Between slabs, its running results go to memory and back.
  };

  explicit WorkModel(const Call& call);

  /// Has an operand of a contraction converted into scratch memory, as it is staged if it must be.
  void convert(const Call& call, int operand);

  virtual void add_nests(const Box& box, Work& work) const = 0;
  virtual void add_floor(WorkFloor& /*floor*/) const {}

  /// The term for one trip of `nest` for each block.
  WorkFloor::Term each_trip(LoopNest nest, double share, AxisSet axes) const;

  const Machine& machine;
  const AxisSet all, reduced;
  const int lane_axis;
  Staging staging;

 private:
  struct StagedRead {
    int number = 0;
    AxisSet axes;
    int64_t lanes = 1;
    bool rearranged = true;  ///< Otherwise it is converted as it lies, within the kernel's call.
    LoopBody body = {.loads = 1, .stores = 1};
    int64_t block = kMaxElements;  ///< The elements that share a zero point and a scale.
    int64_t block_setup = 0;       ///< Loads those.
    std::vector<Index> spans;      ///< If windows overlap: its dimensions, with the lanes last.
  };

  int64_t vectors_of(const StagedRead& read, const Box& box) const;
  void stage(const StagedRead& read, const Box& box, Bytes slab_bytes, Work& work) const;

  std::vector<StagedRead> staged_;
  int64_t writes_;
  int64_t launches_ = 1;
};

}  // namespace quiltsim
