#pragma once

#include <cmath>

#include "compiler/onnx/import.h"
#include "compiler/onnx/tensor_file.h"
#include "compiler/passes/precision.h"
#include "support/reference.h"

namespace quiltsim {

/// Empty if the tensors agree, within the tolerances of ONNX's own test runner.
inline std::string difference(const Tensor& got, const Tensor& want) {
  if (got.type != want.type || got.shape != want.shape) {
    return fmt::format("{}{} instead of {}{}", name_of(got.type), to_string(got.shape),
                       name_of(want.type), to_string(want.shape));
  }
  const bool is_half = want.type == DType::F16;
  const std::vector<double> left = got.reals();
  const std::vector<double> right = want.reals();
  for (size_t k = 0; k < left.size(); ++k) {
    const double slack = (is_half ? 1e-3 : 1e-5) + (is_half ? 1e-2 : 1e-3) * std::abs(right[k]);
    const bool rounds = is_float(want.type) && std::isfinite(right[k]);
    if (left[k] == right[k] || (std::isnan(left[k]) && std::isnan(right[k]))) continue;
    if (rounds && std::abs(left[k] - right[k]) <= slack) continue;
    return fmt::format("element {} is {} instead of {}", k, left[k], right[k]);
  }
  return "";
}

/// Runs a folder in the layout of ONNX's backend tests, and says what differs.
inline std::string run_backend_case(const std::filesystem::path& folder) {
  const OnnxModel model(folder / "model.onnx");
  const auto read = [&](std::string_view kind, size_t k) {
    return read_tensor(folder / "test_data_set_0" / fmt::format("{}_{}.pb", kind, k));
  };
  ImportOptions options;
  for (const ModelInput& input : model.inputs()) {
    if (!input.has_default) options.given.emplace(input.name, read("input", options.given.size()));
  }
  Graph graph = model.import(options).graph;
  set_precision(graph, std::nullopt);
  const NamedTensors results = Reference(std::move(graph)).step(options.given);
  const std::vector<std::string> names = model.output_names();
  for (size_t k = 0; k < names.size(); ++k) {
    const std::string found = difference(results.at(names[k]), read("output", k));
    if (!found.empty()) return names[k] + ": " + found;
  }
  return "";
}

}  // namespace quiltsim
