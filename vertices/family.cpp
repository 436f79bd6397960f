#include "vertices/family.h"

#include <algorithm>

namespace quiltsim {

extern const Family kMatrix, kSwept, kUnfolded, kNarrow, kVector, kGather, kScatter, kCopy, kJoin;

std::span<const Family* const> families() {
  static constexpr const Family* kAll[] = {&kMatrix, &kSwept,   &kUnfolded, &kNarrow, &kVector,
                                           &kGather, &kScatter, &kCopy,     &kJoin};
  return kAll;
}

const Family& family_of(const Kernel& kernel) {
  const auto found = std::ranges::find(families(), kernel.family, &Family::name);
  require(found != families().end(), "there is no kernel family '{}'", kernel.family);
  return **found;
}

void require_vectors(const Kernel& kernel, const Vertex& vertex, size_t read, int axis) {
  const Access& access = vertex.reads[read].access;
  require(kernel.staged[read] || vertex.extents[axis] == 1 || is_broadcast(access, axis) ||
              steps_along_lanes(access, axis),
          "a {} vertex cannot stream read {}: it is not staged, and its lanes are not along i{}",
          kernel.family, read, axis);
}

}  // namespace quiltsim
