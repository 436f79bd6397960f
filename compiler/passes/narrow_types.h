#pragma once

#include "compiler/graph/builder.h"

namespace quiltsim {

/// The number types that a user asks for. Whatever is not set stays as the model has it.
struct TypeChoice {
  /// Of every float; or below 16 bits, of products' operands.
  std::optional<DType> precision;
  std::optional<DType> weights;   ///< Of products and lookups, as they are stored.
  std::vector<std::string> keep;  ///< Patterns of the nodes that neither makes narrow.
};

/// The type for `set_precision`. Beside narrower products it is bf16 if the model or the machine
/// has that, and otherwise fp16.
std::optional<DType> float_type(const TypeChoice& choice, const Graph& graph,
                                const Machine& machine);

/// Gives products and lookups the chosen types, and has them read every narrow operand as it is
/// stored. It follows `set_precision` and any gradients.
void narrow_products(Graph& graph, const TypeChoice& choice);

/// Adds the ops with which tiles quantise operand `k` of a product along its sum, and decode it.
TensorId quantise_operand(Builder& builder, const Op& product, int k, DType type);

/// The second half of `narrow_products`: moves each dequantisation into the products that read it,
/// and after the lookups.
void fuse_decoding(Graph& graph);

}  // namespace quiltsim
