#pragma once

#include <memory>

#include "vertices/lanes.h"
#include "vertices/problem.h"
#include "vertices/work_model.h"

namespace quiltsim {

/// One way to compute a problem on a tile, before its space is cut: the kernel, the axis along its
/// vectors, and what each read needs.
struct Form {
  Kernel kernel;
  std::vector<Lanes> reads;        ///< As they arrive. Chosen here for a tensor with no layout yet.
  std::vector<AxisSet> read_axes;  ///< What each read's value depends on.

  /// The inner loops that the kernel could use. The cheapest depends on the cuts.
  struct Loop {
    AxisSet row_axes;
    std::shared_ptr<const WorkModel> work;
  };
  std::vector<Loop> loops;

  /// After the sums and the lanes, the axes whose cuts most decide the work.
  std::array<AxisSet, 2> leading_axes;
  AxisSet padded_reads;       ///< Their buffers must have room for the padding around them.
  bool joins = false;         ///< It has no vertex: the result's buffer is every read's.
  bool needs_groups = false;  ///< A read needs more than a vector in one place.
  bool accumulates = false;   ///< It can take its sum in several calls.

  bool needs_padding(size_t read) const { return padded_reads.has(static_cast<int>(read)); }
};

/// What the families are asked for.
struct Offer {
  const Problem& problem;
  const std::vector<Lanes>& sources;
  const Machine& machine;
  bool every_form = false;       ///< Even those that are too slow to be worth a search.
  std::optional<int> lane_axis;  ///< If the results must have their lanes along one axis.
};

/// The forms of every family. They refer to the offer's machine.
std::vector<Form> forms_of(const Offer& offer);

/// Such as "matrix, holds input 1, depth i4, lanes i1".
std::string to_string(const Form& form);

// ---- For families

/// The axes along which placed inputs have their lanes.
AxisSet native_axes(const Problem& problem, const std::vector<Lanes>& sources);

/// Those of `usable` that a vector kernel should try its lanes along.
AxisSet lane_choices(const Offer& offer, AxisSet usable);

/// A form whose reads suit a kernel that wants their vectors along `vector_axis`.
Form form_of(Kernel kernel, const Offer& offer, int vector_axis);

/// Each single axis of `among`, and the longest run of them, from the last, that makes one loop.
std::vector<AxisSet> loop_choices(const Form& form, const Problem& problem, AxisSet among);

/// Gives a finished form the work of each of these inner loops.
void add_loops(Form& form, const Offer& offer, const std::vector<AxisSet>& choices = {{}});

}  // namespace quiltsim
