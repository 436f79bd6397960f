#pragma once

#include "compiler/plan/lanes.h"
#include "compiler/plan/problem.h"
#include "vertices/map_loops.h"

namespace quiltsim {

/// One way to compute a problem on a tile, before its space is cut: the kernel, the axis along its
/// vectors, and what each read needs.
struct Form {
  Kernel kernel;
  std::vector<Lanes> reads;        ///< As they arrive. Chosen here for a tensor with no layout yet.
  std::vector<AxisSet> read_axes;  ///< What each read's value depends on.
  AxisSet positions, outputs, groups;  ///< A contraction's roles, beside the reduced axes.

  /// The inner loops that the kernel could use. The cheapest depends on the cuts.
  struct InnerLoop {
    AxisSet axes;
    MapLoops instructions;  ///< Of a map kernel.
  };
  std::vector<InnerLoop> loops;
  /// Axes that step through a transposed convolution's taps, and the share of those that exist.
  std::vector<std::pair<AxisSet, double>> tap_shares;

  const ContractKernel* contraction() const { return std::get_if<ContractKernel>(&kernel.body); }
  /// Whether a read's buffer must have room for the padding around it.
  bool needs_padding(size_t read) const {
    return contraction() && contraction()->method == ContractMethod::Swept &&
           contraction()->streamed == read;
  }
};

/// The forms worth a search, for inputs with these lanes.
std::vector<Form> forms_of(const Problem& problem, const std::vector<Lanes>& sources,
                           const Machine& machine);

/// Every valid form, however slow.
std::vector<Form> all_forms(const Problem& problem, const std::vector<Lanes>& sources,
                            const Machine& machine);

/// The form with vectors along `lane_axis`, and no matrix unit.
Form vector_form(const Problem& problem, const std::vector<Lanes>& sources, int lane_axis,
                 const Machine& machine);

/// Such as "matrix, holds input 1, depth i4, lanes i1".
std::string to_string(const Form& form);

}  // namespace quiltsim
