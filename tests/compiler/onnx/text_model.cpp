#include "text_model.h"

#include <onnx/defs/parser.h>

namespace quiltsim {
namespace {

onnx::ModelProto parse(const std::string& text, int opset) {
  const std::string whole =
      fmt::format(R"(<ir_version: 8, opset_import: ["": {}]> graph {})", opset, text);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, whole.c_str());
  ensure(status.IsOK(), "{}", status.ErrorMessage());
  for (auto& node : *model.mutable_graph()->mutable_node()) {
    for (std::string& input : *node.mutable_input()) {
      if (input == "_") input.clear();
    }
  }
  return model;
}

}  // namespace

std::string model_bytes(const std::string& text, int opset) {
  return parse(text, opset).SerializeAsString();
}

std::string external_model_bytes(const std::map<std::string, std::string>& entries) {
  auto model = parse("(float[2] x) => (float[2] y) <float[2] w = {0, 0}> { y = Add(x, w) }", 17);
  onnx::TensorProto& weights = *model.mutable_graph()->mutable_initializer(0);
  weights.clear_float_data();
  weights.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : entries) {
    auto& entry = *weights.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return model.SerializeAsString();
}

}  // namespace quiltsim
