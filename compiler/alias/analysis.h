#pragma once

#include <map>

#include "compiler/alias/region.h"

namespace quiltsim::alias {

using AliasId = Id<struct AliasTag>;

/// Knows which elements of tensors share storage. Each view is linked only to its sources, so
/// adding one takes constant time, and a query visits only the chains below its tensors.
class Analysis {
 public:
  /// A tensor with storage of its own.
  AliasId storage(Shape shape);
  AliasId reshape(AliasId x, Shape shape);
  /// Dimension k is dimension order[k] of `x`.
  AliasId transpose(AliasId x, const std::vector<int>& order);
  /// Steps may be negative.
  AliasId slice(AliasId x, const Shape& starts, Shape extents, const Shape& steps);
  AliasId reverse(AliasId x, int axis);
  /// Repeats dimensions of extent 1. The rank stays.
  AliasId broadcast(AliasId x, Shape shape);
  AliasId concat(const std::vector<AliasId>& parts, int axis);
  /// The padding is storage of the result's own. Negative amounts crop.
  AliasId pad(AliasId x, const Shape& before, const Shape& after);
  /// Records that `result`, so far a storage, is written over an earlier tensor of its size.
  void link_in_place(AliasId result, AliasId overwritten);

  /// Records that all of `part` lies in the later storage `result`, from `position` on.
  void link_part(AliasId result, AliasId part, const Shape& position);

  /// Appends another analysis, and returns the new id of each of its tensors. Join the two with
  /// `link_in_place`, as a call binds its inputs.
  Table<AliasId, AliasId> merge(const Analysis& other);
  void clear() { nodes_.clear(); }

  size_t size() const { return nodes_.size(); }
  const Shape& shape(AliasId tensor) const { return nodes_[tensor].shape; }

  /// The elements of `to` that share storage with `region` of `from`.
  Region aliased_region(AliasId from, const Region& region, AliasId to) const;
  bool overlap(AliasId left, AliasId right) const;
  /// Every tensor that shares an element with this one, itself included, in order of id.
  std::vector<AliasId> aliases(AliasId tensor) const;
  /// Whether two of its elements are the same storage, as in concat(x, x).
  bool overlaps_itself(AliasId tensor) const;

 private:
  /// Position i of a view's dimension is position start + step * i of the source's `dim`.
  struct Axis {
    int dim = 0;
    int64_t start = 0;
    int64_t step = 1;
  };
  struct Link {
    AliasId source;
    Box domain;                             ///< The part of the view that the link covers.
    std::optional<std::vector<Axis>> axes;  ///< Absent for a reshape.
  };
  struct Node {
    Shape shape;
    std::vector<Link> links;
    std::vector<AliasId> views;
  };
  using Regions = std::map<AliasId, Region>;

  void link(AliasId view, AliasId source, std::optional<std::vector<Axis>> axes);
  AliasId view(AliasId x, Shape shape, std::optional<std::vector<Axis>> axes);
  std::vector<Axis> shifted_axes(AliasId x, const Shape& shifts) const;

  Region to_source(AliasId view, const Link& link, const Region& region, bool& repeats) const;
  Region to_view(AliasId view, const Link& link, const Region& region) const;
  /// What `region` covers in each tensor below it. Sets `*repeats` if it covers an element twice.
  Regions descend(AliasId tensor, Region region, bool* repeats = nullptr) const;
  /// Adds to a view's region what its sources' regions cover.
  const Region& ascend(AliasId view, Regions& regions) const;

  Table<AliasId, Node> nodes_;  ///< Sources come before their views.
};

}  // namespace quiltsim::alias
