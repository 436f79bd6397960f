#pragma once

#include <map>

#include "compiler/decoders/region_builder.h"
#include "compiler/scale/options.h"

namespace quiltsim {

/// Says which slab of a stack of weights a node reads: a function of the loops' counters, or the
/// remote tensor of one element that the tiles have stored its number in.
using SlabChoice = std::variant<Index, RemoteId>;

struct StreamingOptions {
  Bytes room = 0;         ///< For weights in SRAM, on the whole chip.
  Bytes piece_bytes = 1;  ///< A larger weight is streamed in pieces.
  std::vector<PlaceRule> places;
};

/// The weights of a graph, which all its passes share.
class Weights {
 public:
  explicit Weights(RegionBuilder& builder) : builder_(builder) {}

  /// Calls `make`, which adds one Stored op, only the first time that it sees this key.
  TensorId shared(const std::string& key, const std::function<TensorId()>& make);

  /// For the node at hand, one slab of a named weight that numbers them along its first dimension.
  /// Such a stack always lives in remote memory.
  TensorId slab_of(TensorId stack, const SlabChoice& choice);

  struct Sizes {
    Bytes all = 0, stacked = 0;
  };
  /// The rest needs a graph with its views bound, and without dead ops.
  Sizes sizes() const;
  /// Keeps in SRAM the weights that there is room for, and loads each of the others where it is
  /// read. Returns the bytes of the former.
  Bytes stream(const StreamingOptions& options);

 private:
  bool is_stacked(const std::string& name) const;
  Bytes choose_places(const StreamingOptions& options);
  void cut_into_pieces(Bytes piece_bytes);
  void add_loads();

  RegionBuilder& builder_;
  std::map<std::string, TensorId> shared_;
  std::set<std::string> stacks_;
  std::map<NodeId, SlabChoice> choices_;
};

}  // namespace quiltsim
