#pragma once

#include "vertices/problem.h"

namespace quiltsim {

/// Moves factors of independent axes into one that is too short to fill a vector. With 3 channels
/// and a factor of 4 from the batch, the new channel c is channel c % 3 of image 4 * n + c / 3.
struct Folding {
  struct Factor {
    int axis = 0;
    int64_t size = 1;

    auto operator<=>(const Factor&) const = default;
  };
  int into = 0;
  std::vector<Factor> factors;

  bool empty() const { return factors.empty(); }
  auto operator<=>(const Folding&) const = default;
};

/// Throws InputError unless the problem has only per-row results, and axes that the factors divide.
Problem folded(Problem problem, const Folding& folding);

/// The copy that gives the folded problem's results the shape of those of `whole`.
Problem unfolding(const Problem& whole, const Folding& folding);

/// The foldings worth planning, if the vectors of a reduction would lie along `lane_axis`.
std::vector<Folding> foldings_of(const Problem& problem, int lane_axis, const Machine& machine);

/// Such as ", folds 4 of i0 into i1"; it follows a form's text.
std::string to_string(const Folding& folding);
/// Takes that off the end of `form`.
Folding take_folding(std::string& form);

}  // namespace quiltsim
