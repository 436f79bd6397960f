#pragma once

#include "compiler/graph/builder.h"

namespace quiltsim {

/// One scale for all of the dimensions `shared`; or if the type has blocks, for each along `dim`.
Quantisation quantisation_for(DType type, const Shape& shape, AxisSet shared, int dim);

struct Quantised {
  TensorId codes, scales;
};
/// Appends the ops that the tiles quantise `x` with.
Quantised quantised(Builder& builder, TensorId x, const Quantisation& quantisation);
TensorId dequantised(Builder& builder, Quantised x, const Shape& block, DType type);

// Each appends ops that end in a dequantisation, and returns its result.
/// Stores codes and scales, which the host makes when values are wanted.
TensorId quantise_on_host(Builder& builder, const op::Stored& stored, const TensorInfo& tensor,
                          const Quantisation& quantisation);
/// The same for an input, which the host sends as both.
TensorId quantise_on_host(Builder& builder, op::Input input, const TensorInfo& tensor,
                          const Quantisation& quantisation);
TensorId quantise_on_tiles(Builder& builder, TensorId x, const Quantisation& quantisation);

}  // namespace quiltsim
