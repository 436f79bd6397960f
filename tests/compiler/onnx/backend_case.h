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

/// The first `length` positions along an axis, as the host trims an open one.
inline Tensor in_use(const Tensor& tensor, int64_t axis, int64_t length) {
  Shape shape = tensor.shape;
  shape[axis] = length;
  Tensor part(tensor.type, shape);
  const int64_t row = element_count(Shape(shape.begin() + axis + 1, shape.end()));
  for (int64_t k = 0; k < part.size(); ++k)
    part.set(k, tensor.at(k / (length * row) * tensor.shape[axis] * row + k % (length * row)));
  return part;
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
  std::map<std::string, int64_t> axes;
  for (const Op& op : graph.ops) {
    if (const auto* output = op.as<op::Output>())
      axes[output->name] = output->batch_axis.value_or(0);
  }
  const NamedTensors results = Reference(std::move(graph)).step(options.given);
  const std::vector<std::string> names = model.output_names();
  for (size_t k = 0; k < names.size(); ++k) {
    Tensor got = results.at(names[k]);
    if (const auto length = results.find(length_output(names[k])); length != results.end())
      got = in_use(got, axes.at(names[k]), length->second.integers()[0]);
    const std::string found = difference(got, read("output", k));
    if (!found.empty()) return names[k] + ": " + found;
  }
  return "";
}

}  // namespace quiltsim
