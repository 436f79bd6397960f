#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Which inputs of a max pool's window take its gradient when several are equal.
enum class PoolTies : std::uint8_t { First, Share };

/// The gradient of the objective with respect to `tensor` includes `gradient`.
struct Seed {
  TensorId tensor;
  TensorId gradient;
};

/// Appends the backward pass, and returns the gradient of each `wanted` tensor: an invalid id if
/// no seed depends on it. Gradient ops have the origin of their forward op, with Pass::Backward.
/// They may read variables that the forward pass assigns, so call `place_updates` afterwards.
/// Throws InputError for an op between a wanted tensor and a seed that has no gradient.
std::vector<TensorId> differentiate(Graph& graph, const std::vector<Seed>& seeds,
                                    const std::vector<TensorId>& wanted,
                                    PoolTies ties = PoolTies::First);

}  // namespace quiltsim
