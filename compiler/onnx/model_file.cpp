#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

#include "compiler/onnx/proto.h"

namespace quiltsim {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

constexpr int kMaxMessageDepth = 100;
constexpr int64_t kMaxParts = 3'000'000;

// Fields that ONNX added after the version whose message classes are used here.
constexpr int kNodeOverload = 8;
constexpr int kNodeMetadata = 9;
constexpr int kGraphMetadata = 16;
constexpr int kValueMetadata = 4;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;
/// In a TensorProto this number is a segment, which nothing writes.
constexpr int kOptionalTensor = 3;

CodedInputStream stream_of(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

void require_intact(bool holds) { require(holds, "the file is truncated, or is not ONNX"); }

void merge(google::protobuf::Message& message, std::string_view bytes) {
  CodedInputStream stream = stream_of(bytes);
  require_intact(message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage());
}

/// Calls `visit` with the number, the first byte's position and the payload of each field that
/// holds a message, a string or a packed list.
template <typename Visit>
void for_each_payload(std::string_view bytes, Visit visit) {
  CodedInputStream stream = stream_of(bytes);
  while (stream.CurrentPosition() < std::ssize(bytes)) {
    const size_t start = stream.CurrentPosition();
    const auto tag = stream.ReadTag();
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      require_intact(WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_START_GROUP &&
                     WireFormatLite::SkipField(&stream, tag));
      continue;
    }
    int size = 0;
    require_intact(stream.ReadVarintSizeAsInt(&size) && stream.Skip(size));
    visit(WireFormatLite::GetTagFieldNumber(tag), start,
          bytes.substr(stream.CurrentPosition() - size, size));
  }
}

/// Two bytes of a file can become hundreds in memory, so parts are counted before they are parsed.
int64_t count_parts(std::string_view bytes, const Descriptor& type, int depth = 0) {
  require(depth <= kMaxMessageDepth, "its messages nest more than {} deep", kMaxMessageDepth);
  int64_t count = 0;
  for_each_payload(bytes, [&](int number, size_t /*start*/, std::string_view payload) {
    const auto* field = type.FindFieldByNumber(number);
    const Descriptor* inner = field ? field->message_type() : nullptr;
    if (&type == onnx::FunctionProto::descriptor() && number == kFunctionDefaults) {
      inner = onnx::AttributeProto::descriptor();
    }
    count += 1 + (inner ? count_parts(payload, *inner, depth + 1) : 0);
    require(count <= kMaxParts, "it has more than {} names, nodes and other parts", kMaxParts);
  });
  return count;
}

/// Parses `bytes` into `message`, except for the field `wanted`, whose payloads are returned
/// uncopied.
std::vector<std::string_view> parse_except(google::protobuf::Message& message,
                                           std::string_view bytes, int wanted) {
  std::vector<std::string_view> payloads;
  size_t parsed = 0;
  for_each_payload(bytes, [&](int number, size_t start, std::string_view payload) {
    if (number != wanted) return;
    merge(message, bytes.substr(parsed, start - parsed));
    parsed = payload.end() - bytes.begin();
    payloads.push_back(payload);
  });
  merge(message, bytes.substr(parsed));
  return payloads;
}

template <typename Proto>
std::vector<std::string> newer_fields(const Proto& proto, int number) {
  std::vector<std::string> payloads;
  for (int k = 0; k < proto.unknown_fields().field_count(); ++k) {
    const auto& field = proto.unknown_fields().field(k);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED) {
      payloads.push_back(field.length_delimited());
    }
  }
  return payloads;
}

template <typename Proto>
std::string metadata_of(const Proto& proto, int number, std::string_view key) {
  for (const std::string& bytes : newer_fields(proto, number)) {
    onnx::StringStringEntryProto entry;
    merge(entry, bytes);
    if (entry.key() == key) return entry.value();
  }
  return "";
}

bool is_onnx_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string kind_of(const std::string& domain, const std::string& name,
                    const std::vector<std::string>& overload) {
  std::string kind = is_onnx_domain(domain) ? name : domain + "." + name;
  return overload.empty() || overload.back().empty() ? kind : kind + ":" + overload.back();
}

template <typename Proto>
int64_t opset_of(const Proto& proto) {
  for (const auto& opset : proto.opset_import()) {
    if (is_onnx_domain(opset.domain())) return opset.version();
  }
  return 0;
}

ValueDef read_value(const onnx::ValueInfoProto& proto) {
  const bool is_optional = proto.type().has_optional_type();
  const onnx::TypeProto& type =
      is_optional ? proto.type().optional_type().elem_type() : proto.type();
  const auto& tensor = type.tensor_type();
  ValueDef value{proto.name(), type.has_tensor_type() || type.value_case() == 0,
                 tensor.elem_type()};
  value.is_optional = is_optional;
  if (!tensor.has_shape()) return value;
  auto& dims = value.dims.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      dims.emplace_back(dim.dim_value());
    } else if (dim.dim_param().empty() || dim.dim_param() == "?") {
      require(dims.size() < kMaxRank, "'{}' has more than {} axes", value.name, kMaxRank);
      dims.emplace_back(fmt::format("{}.{}", value.name, dims.size()));
    } else {
      dims.emplace_back(dim.dim_param());
    }
  }
  return value;
}

GraphDef read_graph(const onnx::GraphProto& proto, const ModelFile& model);

Attribute read_attribute(const onnx::AttributeProto& proto, const ModelFile& model) {
  using Proto = onnx::AttributeProto;
  if (!proto.ref_attr_name().empty()) return {{}, proto.ref_attr_name()};
  switch (proto.type()) {
    case Proto::INT:
      return {proto.i()};
    case Proto::FLOAT:
      return {double{proto.f()}};
    case Proto::STRING:
      return {proto.s()};
    case Proto::INTS:
      return {Shape(proto.ints().begin(), proto.ints().end())};
    case Proto::FLOATS:
      return {std::vector<double>(proto.floats().begin(), proto.floats().end())};
    case Proto::STRINGS:
      return {std::vector<std::string>(proto.strings().begin(), proto.strings().end())};
    case Proto::TENSOR:
      return {std::make_shared<const TensorDef>(read_tensor_def(proto.t(), model))};
    case Proto::GRAPH:
      return {std::make_shared<const GraphDef>(read_graph(proto.g(), model))};
    default:
      return {};
  }
}

NodeDef read_node(const onnx::NodeProto& proto, const ModelFile& model) {
  NodeDef node{proto.name(),
               kind_of(proto.domain(), proto.op_type(), newer_fields(proto, kNodeOverload)),
               {proto.input().begin(), proto.input().end()},
               {proto.output().begin(), proto.output().end()}};
  node.fx_node = metadata_of(proto, kNodeMetadata, "pkg.torch.onnx.fx_node");
  for (const auto& attribute : proto.attribute()) {
    require(node.attributes.emplace(attribute.name(), read_attribute(attribute, model)).second,
            "node '{}' has the attribute '{}' twice", node.name, attribute.name());
  }
  return node;
}

GraphDef read_graph(const onnx::GraphProto& proto, const ModelFile& model) {
  require(proto.sparse_initializer().empty(), "sparse initializers are not supported");
  GraphDef graph;
  for (const auto& input : proto.input()) graph.inputs.push_back(read_value(input));
  for (const auto& output : proto.output()) graph.outputs.push_back(read_value(output));
  for (const auto& node : proto.node()) graph.nodes.push_back(read_node(node, model));
  for (const auto& tensor : proto.initializer()) {
    graph.initializers.push_back(read_tensor_def(tensor, model));
  }
  graph.signature =
      metadata_of(proto, kGraphMetadata, "pkg.torch.export.ExportedProgram.graph_signature");
  const auto declare = [&](const ValueDef& value) {
    if (value.dims) graph.declared_shapes[value.name] = *value.dims;
  };
  std::ranges::for_each(graph.outputs, declare);
  for (const auto& value : proto.value_info()) {
    declare(read_value(value));
    std::string list = metadata_of(value, kValueMetadata, "pkg.onnxscript.optimizer.folded_from");
    if (!list.empty()) graph.folded_from[value.name()] = std::move(list);
  }
  return graph;
}

FunctionDef read_function(const onnx::FunctionProto& proto, const ModelFile& model) {
  FunctionDef function{.opset = opset_of(proto)};
  for (const std::string& input : proto.input()) function.body.inputs.push_back({input});
  for (const std::string& output : proto.output()) function.body.outputs.push_back({output});
  for (const auto& node : proto.node()) function.body.nodes.push_back(read_node(node, model));
  for (const std::string& bytes : newer_fields(proto, kFunctionDefaults)) {
    onnx::AttributeProto attribute;
    merge(attribute, bytes);
    function.defaults[attribute.name()] = read_attribute(attribute, model);
  }
  return function;
}

TensorDef read_mapped_tensor(std::string_view bytes, const ModelFile& model) {
  onnx::TensorProto proto;
  const auto raw = parse_except(proto, bytes, onnx::TensorProto::kRawDataFieldNumber);
  return read_tensor_def(proto, model, raw.empty() ? std::nullopt : std::optional(raw.back()));
}

ModelFile open_file(const std::filesystem::path& path, std::shared_ptr<const MappedFile> mapping,
                    const Descriptor& type) {
  require(!mapping->bytes().starts_with("version https://git-lfs"),
          "this is a Git LFS pointer; run 'git lfs pull' to get the file");
  require(!mapping->bytes().starts_with("PK\3\4"),
          "this is a zip archive, such as a PyTorch checkpoint, and not ONNX");
  require(std::ssize(mapping->bytes()) <= kMaxMessageBytes,
          "the file is above Protobuf's limit of 2 GB; save the weights as external data");
  count_parts(mapping->bytes(), type);
  return {std::filesystem::absolute(path), std::move(mapping)};
}

}  // namespace

ModelFile read_model_file(const std::filesystem::path& path,
                          std::shared_ptr<const MappedFile> mapping) {
  ModelFile model = open_file(path, std::move(mapping), *onnx::ModelProto::descriptor());
  onnx::ModelProto proto;
  const auto graphs =
      parse_except(proto, model.mapping->bytes(), onnx::ModelProto::kGraphFieldNumber);
  require(graphs.size() == 1, "the file does not hold one ONNX graph");
  const auto initializers =
      parse_except(*proto.mutable_graph(), graphs[0], onnx::GraphProto::kInitializerFieldNumber);
  model.opset = opset_of(proto);
  model.producer = proto.producer_name();
  model.graph = read_graph(proto.graph(), model);
  for (const std::string_view bytes : initializers) {
    model.graph.initializers.push_back(read_mapped_tensor(bytes, model));
  }
  for (const auto& function : proto.functions()) {
    const auto overload = newer_fields(function, kFunctionOverload);
    model.functions[kind_of(function.domain(), function.name(), overload)] =
        read_function(function, model);
  }
  return model;
}

Tensor read_tensor_proto(const std::filesystem::path& path) {
  const ModelFile file =
      open_file(path, std::make_shared<const MappedFile>(path), *onnx::TensorProto::descriptor());
  std::string_view bytes = file.mapping->bytes();
  for_each_payload(file.mapping->bytes(),
                   [&](int number, size_t /*start*/, std::string_view inner) {
                     if (number == kOptionalTensor) bytes = inner;
                   });
  count_parts(bytes, *onnx::TensorProto::descriptor());
  const TensorDef tensor = read_mapped_tensor(bytes, file);
  require(tensor.type_code != 0, "the file holds no tensor");
  require(!tensor.external || !file.data_files.empty(), "the tensor has a shape, but no data");
  type_of_code(tensor.type_code);  // Refuses the types that have no source.
  return tensor.source();
}

}  // namespace quiltsim
