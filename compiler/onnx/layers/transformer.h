#pragma once

#include "compiler/graph/builder.h"

// The parts of a transformer, as functions on a graph. They know nothing of ONNX's nodes.

namespace quiltsim {

/// From [batch, length, heads * size] to [batch, heads, length, size], and back.
TensorId split_heads(Builder& builder, TensorId x, int64_t heads);
TensorId merge_heads(Builder& builder, TensorId x);

struct AttentionOptions {
  std::optional<double> scale;  ///< By default, 1 over the root of a head's size.
  double softcap = 0;           ///< Unless 0, scores become softcap * tanh(score / softcap).
  /// They broadcast to [batch, heads, queries, keys]. Booleans allow a key; numbers are added.
  std::vector<TensorId> masks;
  /// Makes it causal: query q sees the keys up to q + past.
  std::optional<int64_t> past;
  /// [batch] integers that take the place of `past` at run time, and are not above it.
  TensorId past_lengths;
  std::optional<int64_t> window;  ///< A causal query sees at most this many keys, with its own.
  TensorId sinks;                 ///< [heads] scores that join each softmax, and have no value.
  bool zeroes_masked_rows = false;
};

struct Attended {
  TensorId result;
  TensorId scores, capped, masked, weights;  ///< The steps on the way.
};

/// All are [batch, heads, length, size]. Groups of query heads may share a head of keys and values.
Attended attend(Builder& builder, TensorId queries, TensorId keys, TensorId values,
                const AttentionOptions& options);

/// A mask for `attend` that allows each row of the batch its first `lengths` keys.
TensorId first_keys(Builder& builder, TensorId lengths, int64_t keys);

/// The rotary embedding of [batch, heads, length, size]. The factors are [batch or 1, length,
/// pairs], and the elements after those pairs stay as they are.
TensorId rotate(Builder& builder, TensorId x, TensorId cosines, TensorId sines, bool interleaved);

/// Where an update goes in a cache. Keys and values can share it.
struct CacheSlots {
  int axis = 0;
  TensorId written;  ///< Whether each position of the cache takes an element of the update.
  TensorId sources;  ///< Which one, if there are several.
};
/// For `count` positions along `axis`, from `starts` on, which has one for each row of axis 0. With
/// `wraps`, positions past the end go on from 0.
CacheSlots cache_slots(Builder& builder, TensorId cache, int axis, TensorId starts, int64_t count,
                       bool wraps = false);
TensorId write_cache(Builder& builder, TensorId cache, TensorId update, const CacheSlots& slots);

/// Over the axes from `axis` on. Gives the results of Builder::norm.
std::vector<TensorId> rms_norm(Builder& builder, TensorId x, TensorId scale, int axis,
                               double epsilon);

}  // namespace quiltsim
