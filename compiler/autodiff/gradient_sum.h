#pragma once

#include "compiler/graph/builder.h"

namespace quiltsim {

/// The gradient of one tensor, as the sum of a term from each of its uses.
class GradientSum {
 public:
  /// Adds at once, so that only one term is alive.
  void add(Builder& builder, TensorId term);
  /// Takes the gradient of a slice. These wait, so that neighbours are joined instead of each
  /// being padded to full size and added.
  void add_slice(Builder& builder, const Op& slice, TensorId term);
  /// The whole gradient, or an invalid id if there is no term.
  TensorId finish(Builder& builder, const Shape& shape);

 private:
  struct Piece {
    int64_t start = 0;
    TensorId term;
  };

  TensorId total_;
  int axis_ = 0;  ///< The one axis that all pieces are cut along.
  std::vector<Piece> pieces_;
  Stamp stamp_;  ///< Of the last slice, which joining the pieces is charged to.
};

}  // namespace quiltsim
