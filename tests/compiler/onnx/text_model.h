#pragma once

#include "compiler/onnx/import.h"
#include "support/reference.h"
#include "support/scratch.h"

namespace quiltsim {

/// The bytes of a model in ONNX's text syntax: a graph without its name, and then any functions.
/// An input named _ is left out.
std::string model_bytes(const std::string& text, int opset = 17);

/// The bytes of the model y = x + w on two floats, with these external_data entries for w.
std::string external_model_bytes(const std::map<std::string, std::string>& entries);

/// What one of PyTorch's exporters records. The older one has only the nodes' names.
struct ExportRecord {
  std::string signature;
  std::vector<std::string> nodes;  ///< With a signature, their fx texts, and otherwise their names.
  std::map<std::string, std::string> folded_from;
};

/// A model as PyTorch would export it. In its text, __ stands for a dot, and onnx_ for onnx::.
std::string exported_bytes(const std::string& text, const ExportRecord& record);

inline OnnxModel open_bytes(const std::string& bytes) {
  return OnnxModel(Scratch().write("model.onnx", bytes));
}

inline ImportedModel import_text(const std::string& text, const ImportOptions& options = {},
                                 int opset = 17) {
  return open_bytes(model_bytes(text, opset)).import(options);
}

/// The output y.
inline Tensor run_text(const std::string& text, const NamedTensors& feed = {}, int opset = 17) {
  return Reference(import_text(text, {.given = feed}, opset).graph).step(feed).at("y");
}

inline Tensor floats(Shape shape, const std::vector<double>& values) {
  return Tensor::of_reals(DType::F32, std::move(shape), values);
}

/// Holds `first`, `first` + 1, ...
inline Tensor counting(const Shape& shape, double first = 0) {
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = first++;
  return floats(shape, values);
}

inline auto Holds(const Shape& shape, const std::vector<double>& values, double slack = 1e-6) {
  using namespace testing;
  return AllOf(Field(&Tensor::shape, shape),
               Property(&Tensor::reals, Pointwise(DoubleNear(slack), values)));
}

inline void PrintTo(const Tensor& tensor, std::ostream* stream) {
  *stream << to_string(tensor.shape) << testing::PrintToString(tensor.reals());
}

}  // namespace quiltsim
