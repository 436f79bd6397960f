#include "target/fabric.h"

#include <fmt/format.h>

#include <cmath>

#include "target/error.h"

namespace quiltsim {

constexpr Topology kAllToAll = {"all-to-all"};
extern const Topology kMesh, kTorus;

std::span<const Topology* const> topologies() {
  static constexpr const Topology* kAll[] = {&kAllToAll, &kMesh, &kTorus};
  return kAll;
}

const Topology& topology_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Topology* topology : topologies()) {
    if (topology->name == name) return *topology;
    names.push_back(topology->name);
  }
  refuse("'{}' is not one of {}", name, fmt::join(names, ", "));
}

int64_t floor_width(const Machine& machine) {
  return static_cast<int64_t>(std::ceil(std::sqrt(machine.tiles)));
}

}  // namespace quiltsim
