#include <algorithm>

#include "compiler/onnx/proto.h"
#include "compiler/onnx/recovery/graph_edits.h"
#include "target/atomic_file.h"

namespace quiltsim {
namespace {

using TensorProtos = std::vector<onnx::TensorProto*>;

/// Tensors in nodes' attributes, at any depth.
void collect(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, TensorProtos& tensors) {
  for (auto& node : nodes) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) tensors.push_back(attribute.mutable_t());
      if (!attribute.has_g()) continue;
      for (auto& tensor : *attribute.mutable_g()->mutable_initializer()) tensors.push_back(&tensor);
      collect(*attribute.mutable_g()->mutable_node(), tensors);
    }
  }
}

/// Leaves only the name, type and shape.
void clear_values(onnx::TensorProto& proto) {
  onnx::TensorProto bare;
  bare.set_name(proto.name());
  bare.set_data_type(proto.data_type());
  *bare.mutable_dims() = proto.dims();
  proto = std::move(bare);
}

void set_values(onnx::TensorProto& proto, const Tensor& values) {
  clear_values(proto);
  proto.set_raw_data(values.bytes.data(), values.bytes.size());
}

template <typename Proto, typename Test>
void erase_where(google::protobuf::RepeatedPtrField<Proto>& list, Test test) {
  list.erase(std::remove_if(list.begin(), list.end(), test), list.end());
}

void edit_nodes(onnx::GraphProto& graph, const GraphEdits& edits) {
  google::protobuf::RepeatedPtrField<onnx::NodeProto> old;
  old.Swap(graph.mutable_node());
  for (const auto& [slot, name] : edits.rewired) {
    onnx::NodeProto& node = old[static_cast<int>(slot.node)];
    const auto input = static_cast<int>(slot.input);
    *(input < node.input_size() ? node.mutable_input(input) : node.add_input()) = name;
  }
  for (const auto& [output, input] : edits.transposes) {
    onnx::NodeProto& node = *graph.add_node();
    node.set_name(output);
    node.set_op_type("Transpose");
    node.add_input(input);
    node.add_output(output);
  }
  for (int k = 0; k < old.size(); ++k) {
    if (!edits.dropped_nodes.contains(k)) *graph.add_node() = std::move(old[k]);
  }
}

void edit_initializers(onnx::GraphProto& graph, const GraphEdits& edits) {
  const auto is_dropped = [&](const auto& proto) {
    return edits.dropped_initializers.contains(proto.name());
  };
  erase_where(*graph.mutable_initializer(), is_dropped);
  erase_where(*graph.mutable_value_info(), is_dropped);
  for (const auto& [name, tensor] : edits.added) {
    onnx::TensorProto& proto = *graph.add_initializer();
    proto.set_name(name);
    proto.set_data_type(tensor.type_code);
    for (const int64_t extent : tensor.shape) proto.add_dims(extent);
    set_values(proto, tensor.source());
  }
}

void replace_initializers(onnx::GraphProto& graph, const std::map<std::string, Tensor>& values) {
  size_t replaced = 0;
  for (auto& proto : *graph.mutable_initializer()) {
    const auto found = values.find(proto.name());
    if (found == values.end()) continue;
    ensure(found->second.shape == Shape(proto.dims().begin(), proto.dims().end()),
           "the new value of '{}' has another shape", proto.name());
    set_values(proto, convert(found->second, type_of_code(proto.data_type())));
    ++replaced;
  }
  ensure(replaced == values.size(), "a replacement names no initializer");
}

void move_weights_out(const TensorProtos& tensors, const std::filesystem::path& path) {
  // Runtimes need shapes and other small tensors inside the model.
  constexpr Bytes kLargestKept = 1024;
  AtomicFile file(path);
  Bytes offset = 0;
  for (onnx::TensorProto* proto : tensors) {
    const Bytes size = std::ssize(proto->raw_data());
    if (size <= kLargestKept) continue;
    file.write(proto->raw_data());
    clear_values(*proto);
    proto->set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair{"location", path.filename().string()},
                                     {"offset", std::to_string(offset)},
                                     {"length", std::to_string(size)}}) {
      auto& entry = *proto->add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    offset += size;
  }
  file.commit();
}

}  // namespace

void write_model_file(const ModelFile& model, const GraphEdits& edits,
                      const std::filesystem::path& path,
                      const std::map<std::string, Tensor>& replacements) {
  onnx::ModelProto proto;
  const std::string_view bytes = model.mapping->bytes();
  require(proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "{} is damaged, or has changed since it was opened", model.path.string());
  edit_nodes(*proto.mutable_graph(), edits);
  edit_initializers(*proto.mutable_graph(), edits);
  replace_initializers(*proto.mutable_graph(), replacements);

  TensorProtos tensors;
  for (auto& tensor : *proto.mutable_graph()->mutable_initializer()) tensors.push_back(&tensor);
  collect(*proto.mutable_graph()->mutable_node(), tensors);
  for (auto& function : *proto.mutable_functions()) collect(*function.mutable_node(), tensors);
  for (onnx::TensorProto* tensor : tensors) {
    if (tensor->data_location() != onnx::TensorProto::EXTERNAL) continue;
    type_of_code(tensor->data_type());  // Refuses the types that have no source.
    set_values(*tensor, read_tensor_def(*tensor, model).source());
  }
  if (proto.ByteSizeLong() > kMaxMessageBytes) move_weights_out(tensors, path.string() + ".data");
  write_file(path, proto.SerializeAsString());
}

}  // namespace quiltsim
