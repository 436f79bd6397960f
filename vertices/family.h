#pragma once

#include "vertices/dense.h"
#include "vertices/form.h"

namespace quiltsim {

/// One kind of kernel: all that the planner, the program check and the simulator know of it.
struct Family {
  std::string_view name;
  /// The ways in which it can compute a problem, if any.
  void (*add_forms)(const Offer&, std::vector<Form>&) = nullptr;
  /// Throws InputError for a vertex that it cannot run. Its indices have been checked.
  void (*check)(const Kernel&, const Vertex&, const Machine&) = nullptr;
  std::unique_ptr<WorkModel> (*work)(const Call&) = nullptr;
  std::unique_ptr<DenseCode> (*code)(const Kernel&, const Vertex&) = nullptr;
  /// Families that name the same routine share their code on a tile.
  std::string_view routine = name;
  /// One instruction loads a streamed read and stores the output, so they need different banks.
  bool loads_as_it_stores = false;
};

std::span<const Family* const> families();
/// Throws InputError for an unknown one.
const Family& family_of(const Kernel& kernel);

// ---- For families

template <typename Made, typename Base, typename... Arguments>
std::unique_ptr<Base> make(const Arguments&... arguments) {
  return std::make_unique<Made>(arguments...);
}

inline AxisSet all_axes(const Vertex& vertex) { return AxisSet::first(vertex.extents.size()); }

/// Refuses a read that is neither staged nor lying in vectors along `axis`.
void require_vectors(const Kernel& kernel, const Vertex& vertex, size_t read, int axis);

}  // namespace quiltsim
