#pragma once

#include <gmock/gmock.h>

#include "compiler/driver/compile.h"
#include "simulator/simulate.h"
#include "support/reference.h"
#include "target/machine_file.h"

namespace quiltsim {

using Feeds = std::vector<NamedTensors>;

inline Machine machine_with(const std::vector<std::string>& overrides) {
  return with_overrides(load_machine("mk2", {"tiles=16"}), overrides);
}

inline Simulation run_checked(const Program& program, const Feeds& feeds) {
  StreamTensors inputs;
  for (StreamId id(0); program.streams.contains(id); ++id.value) {
    if (program.streams[id].direction != Direction::Load) continue;
    for (const NamedTensors& feed : feeds) inputs[id].push_back(feed.at(program.streams[id].name));
  }
  return simulate(program, program.machine, {.values = true, .check_memory = true}, inputs);
}

/// Equal, unless `inexact`: then close, compared with the tensor's largest value.
inline testing::AssertionResult agrees(const Tensor& got, const Tensor& wanted, bool inexact) {
  if (got.shape != wanted.shape || got.type != wanted.type)
    return testing::AssertionFailure() << "the shape or type differs";
  const std::vector<double> left = got.reals(), right = wanted.reals();
  double largest = 1;
  for (const double value : right) largest = std::max(largest, std::abs(value));
  const double tolerance = !inexact ? 0 : largest * (got.type == DType::F16 ? 4e-3 : 2e-4);
  for (int64_t k = 0; k < got.size(); ++k) {
    if (is_float(got.type) ? std::abs(left[k] - right[k]) <= tolerance || left[k] == right[k] ||
                                 (std::isnan(left[k]) && std::isnan(right[k]))
                           : got.at(k).integer == wanted.at(k).integer)
      continue;
    return testing::AssertionFailure() << fmt::format("element {} of {} is {}, not {}", k,
                                                      to_string(got.shape), left[k], right[k]);
  }
  return testing::AssertionSuccess();
}

/// Runs one feed for each step or micro-batch. Outputs named "exact..." must be equal.
inline Simulation expect_reference(const Graph& graph, const Program& program, const Feeds& feeds) {
  const Simulation simulation = run_checked(program, feeds);
  std::map<std::string, std::vector<Tensor>> outputs;
  for (const auto& [id, tensors] : simulation.values.stored)
    outputs[program.streams[id].name] = tensors;
  Reference reference(graph);
  for (size_t k = 0; k < feeds.size(); ++k) {
    for (const auto& [name, wanted] : reference.step(feeds[k])) {
      // An empty tensor never crosses the link, so it does not come once for each step.
      EXPECT_TRUE(agrees(outputs.at(name).at(wanted.size() == 0 ? 0 : k), wanted,
                         !name.starts_with("exact")))
          << name << " in batch " << k;
    }
  }
  return simulation;
}

}  // namespace quiltsim
