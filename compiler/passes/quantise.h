#pragma once

#include "compiler/graph/builder.h"

namespace quiltsim {

/// How a tensor is held in a narrow type. `block` is the shape of the elements that share a scale:
/// {32, 1} gives weights [64, 8] the scales [2, 8]. A scale takes its block's largest magnitude to
/// the top of the type's range.
struct Quantisation {
  DType type = DType::I8;
  Shape block;
};

/// One scale for all of the dimensions `shared`; or if the type has blocks, for each along `dim`.
Quantisation quantisation_for(DType type, const Shape& shape, AxisSet shared, int dim);

// Each appends ops that end in a dequantisation, and returns its result.
/// Stores codes and scales, which the host makes when values are wanted.
TensorId quantise_on_host(Builder& builder, const op::Stored& stored, const TensorInfo& tensor,
                          const Quantisation& quantisation);
TensorId quantise_on_tiles(Builder& builder, TensorId x, const Quantisation& quantisation);

}  // namespace quiltsim
