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

void respell(std::string& name) {
  if (name.starts_with("onnx_")) name.replace(0, 5, "onnx::");
  for (size_t at = 0; (at = name.find("__")) != name.npos;) name.replace(at, 2, ".");
}

/// The message classes are older than these fields.
template <typename Proto>
void add_metadata(Proto& proto, int field, const std::string& key, const std::string& value) {
  onnx::StringStringEntryProto entry;
  entry.set_key(key);
  entry.set_value(value);
  proto.mutable_unknown_fields()->AddLengthDelimited(field, entry.SerializeAsString());
}

}  // namespace

std::string exported_bytes(const std::string& text, const ExportRecord& record) {
  onnx::ModelProto model = parse(text, 17);
  model.set_producer_name("pytorch");
  onnx::GraphProto& graph = *model.mutable_graph();
  for (auto& tensor : *graph.mutable_initializer()) respell(*tensor.mutable_name());
  for (int k = 0; k < graph.node_size(); ++k) {
    onnx::NodeProto& node = *graph.mutable_node(k);
    for (std::string& name : *node.mutable_input()) respell(name);
    for (std::string& name : *node.mutable_output()) respell(name);
    if (k >= std::ssize(record.nodes)) continue;
    if (record.signature.empty()) node.set_name(record.nodes[k]);
    if (!record.signature.empty()) add_metadata(node, 9, "pkg.torch.onnx.fx_node", record.nodes[k]);
  }
  add_metadata(graph, 16, "pkg.torch.export.ExportedProgram.graph_signature", record.signature);
  for (const auto& [name, sources] : record.folded_from) {
    onnx::ValueInfoProto& value = *graph.add_value_info();
    value.set_name(name);
    add_metadata(value, 4, "pkg.onnxscript.optimizer.folded_from", sources);
  }
  return model.SerializeAsString();
}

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
