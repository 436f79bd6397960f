#pragma once

#include "compiler/graph/builder.h"

// A mixture of experts, in steps that do not depend on where the tokens go.

namespace quiltsim {

/// Both are [tokens, experts that a token takes].
struct Routes {
  TensorId experts, shares;
};

/// Takes the `count` largest of the softmax of [tokens, experts] logits. With `normalises`, each
/// token's shares add up to 1.
Routes route_tokens(Builder& builder, TensorId logits, int64_t count, bool normalises);

/// Multiplies [groups, rows, inputs] by each group's own expert, from [experts, outputs, inputs]
/// weights and an [experts, outputs] bias, which may be invalid.
using ExpertLinear = std::function<TensorId(TensorId x, TensorId weights, TensorId bias)>;
/// What an expert makes of [groups, rows, width].
using Expert = std::function<TensorId(TensorId x, const ExpertLinear& linear)>;

/// The sum of each token's experts, by their shares. `x` is [tokens, width].
///
/// Tokens are sorted into equal groups with one expert each, and there are enough groups for any
/// routing. Where that saves neither weights nor half the rows, each expert takes every token.
TensorId mix_experts(Builder& builder, TensorId x, const Routes& routes, int64_t experts,
                     const Expert& expert);

/// What the experts make of [groups, rows, width], given each group's expert. Without `owners`, x
/// is one group for all of them, and the result has a group for each.
using GroupedExperts = std::function<TensorId(TensorId x, TensorId owners)>;

/// The same, for a caller that finds each group's weights itself. With `spares_weights`, each
/// expert takes every token unless there would be fewer groups than experts.
TensorId mix_groups(Builder& builder, TensorId x, const Routes& routes, int64_t experts,
                    bool spares_weights, const GroupedExperts& apply);

}  // namespace quiltsim
