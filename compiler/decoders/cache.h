#pragma once

#include <map>

#include "compiler/decoders/passes.h"

namespace quiltsim {

/// An attention layer, or equal ones that are the trips of a loop.
struct AttentionLayer {
  std::string name;
  double scale = 1;
  std::optional<int64_t> window;  ///< A query sees at most this many keys, with its own.
  int64_t layers = 1;
  Index layer;  ///< The one at hand.
};

struct CacheOptions {
  std::optional<DType> type;  ///< By default, the keys' own.
  int64_t capacity = 1;       ///< Positions.
  /// If set, the cache lies in SRAM, in blocks of this many positions. Otherwise it is remote.
  std::optional<int64_t> resident_block;
};

/// The keys and values of all layers, which stay on the device from one pass to the next.
class Cache {
 public:
  /// A remote tensor, or the latest value of each block in SRAM.
  struct Part {
    RemoteId remote;
    std::map<int64_t, TensorId> blocks;
  };
  /// A layer's keys, or its values: one part, or codes and scales.
  using Parts = std::vector<Part>;

  Cache(RegionBuilder& builder, const CacheOptions& options)
      : builder_(builder), options_(options) {}

  /// Adds the pass's keys and values, and attends causally to all so far. All four tensors are
  /// [batch, heads, length, size].
  TensorId attend(const Passes& passes, const AttentionLayer& layer, TensorId queries,
                  TensorId keys, TensorId values);

  /// For the whole batch, in all layers.
  Bytes position_bytes() const { return position_bytes_; }
  bool holds(RemoteId remote) const;

 private:
  RegionBuilder& builder_;
  const CacheOptions options_;
  std::map<std::string, std::array<Parts, 2>> layers_;
  Bytes position_bytes_ = 0;
};

}  // namespace quiltsim
