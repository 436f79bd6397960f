// Where a TensorProto keeps its values: in raw bytes, in a typed list, or in another file.

#include <algorithm>
#include <charconv>
#include <cstring>

#include "compiler/onnx/proto.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;

/// ONNX's names for the types that have no entry in the table of number types.
const std::map<int64_t, std::string_view> kOtherTypes = {
    {0, "undefined"}, {8, "string"}, {14, "complex64"}, {15, "complex128"}};

std::optional<DType> find_type(int64_t code) {
  return code < 0 ? std::nullopt : quiltsim::find_type(code, &NumberType::onnx_code);
}

/// ONNX packs elements across the whole tensor, and not row by row.
Tensor from_packed(const Tensor& bytes, DType type, const Shape& shape) {
  Tensor tensor = unpacked(bytes, 0, type, {element_count(shape)});
  tensor.shape = shape;
  return tensor;
}

Tensor from_bytes(DType type, const Shape& shape, std::string_view bytes) {
  Tensor tensor;
  tensor.type = type;
  tensor.shape = shape;
  const auto* const first = reinterpret_cast<const std::byte*>(bytes.data());
  tensor.bytes.assign(first, first + bytes.size());
  if (is_packed(type)) return from_packed(tensor, type, shape);
  return tensor;
}

/// Narrow types, fp16 among them, lie in the low bytes of wider items.
template <typename Item>
Tensor from_list(DType type, const Shape& shape,
                 const google::protobuf::RepeatedField<Item>& list) {
  require(list.size() == element_count(shape), "it holds {} values, but shape {} needs {}",
          list.size(), to_string(shape), element_count(shape));
  Tensor tensor(type, shape);
  for (int i = 0; i < list.size(); ++i) {
    std::memcpy(&tensor.bytes[i * size_of(type)], &list[i], size_of(type));
  }
  return tensor;
}

Tensor from_lists(DType type, const Shape& shape, const onnx::TensorProto& proto) {
  if (is_packed(type)) {
    const Bytes count = bytes_of(type, element_count(shape));
    return from_packed(from_list(DType::U8, {count}, proto.int32_data()), type, shape);
  }
  switch (type) {
    case DType::F32:
      return from_list(type, shape, proto.float_data());
    case DType::F64:
      return from_list(type, shape, proto.double_data());
    case DType::I64:
      return from_list(type, shape, proto.int64_data());
    case DType::U32:
    case DType::U64:
      return from_list(type, shape, proto.uint64_data());
    default:
      return from_list(type, shape, proto.int32_data());
  }
}

bool has_values(const onnx::TensorProto& proto, std::optional<std::string_view> raw) {
  return !raw.value_or(proto.raw_data()).empty() || !proto.float_data().empty() ||
         !proto.double_data().empty() || !proto.int32_data().empty() ||
         !proto.int64_data().empty() || !proto.uint64_data().empty();
}

void require_size(Bytes size, DType type, const Shape& shape) {
  const Bytes needed = bytes_of(type, element_count(shape));
  require(size == needed, "it holds {} bytes, but {}{} needs {}", size, name_of(type),
          to_string(shape), needed);
}

Bytes parse_count(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  Bytes count = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(end == text.data() + text.size() && count >= 0, "its {} '{}' is no count of bytes",
          entry.key(), text);
  return count;
}

bool stays_inside(const fs::path& relative) {
  const fs::path normal = relative.lexically_normal();
  return !normal.empty() && normal.is_relative() && *normal.begin() != "..";
}

/// Download caches link a model and its weights into another folder, so the folder of a linked
/// model counts as its own too.
void require_beside(const fs::path& file, const fs::path& model) {
  std::error_code error;
  const fs::path target = fs::canonical(file, error);
  const auto is_in = [&](const fs::path& folder) {
    return stays_inside(target.lexically_relative(folder));
  };
  require(is_in(fs::canonical(model.parent_path(), error)) ||
              is_in(fs::canonical(model, error).parent_path()),
          "it links to a file outside the model's folder");
}

TensorSource external_source(const onnx::TensorProto& proto, DType type, const Shape& shape,
                             const ModelFile& owner) {
  const fs::path& model = owner.path;
  std::string location;
  Bytes offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_count(entry);
    if (entry.key() == "length") require_size(parse_count(entry), type, shape);
  }
  require(stays_inside(location), "its file '{}' is outside the model's folder", location);
  const fs::path path = model.parent_path() / location;
  owner.data_files.insert(path);
  return [=, subject = fmt::format("tensor '{}' in {}", proto.name(), path.string())] {
    return about(subject, [&] {
      if (std::error_code error; !fs::exists(path, error)) throw AbsentWeights("no such file");
      require_beside(path, model);
      const MappedFile file(path);
      const Bytes size = bytes_of(type, element_count(shape));
      require(offset <= std::ssize(file.bytes()) - size,
              "the file has {} bytes, too few for {} at offset {}", file.bytes().size(), size,
              offset);
      return from_bytes(type, shape, file.bytes().substr(offset, size));
    });
  };
}

}  // namespace

DType type_of_code(int64_t code) {
  if (const std::optional<DType> type = find_type(code)) return *type;
  require(kOtherTypes.contains(code), "the type numbered {} is not supported", code);
  refuse("the type {} is not supported", kOtherTypes.at(code));
}

TensorDef read_tensor_def(const onnx::TensorProto& proto, const ModelFile& model,
                          std::optional<std::string_view> raw) {
  TensorDef def{proto.name(), proto.data_type(), {proto.dims().begin(), proto.dims().end()}};
  def.external = proto.data_location() == onnx::TensorProto::EXTERNAL;
  if (!find_type(def.type_code)) return def;
  const DType type = type_of_code(def.type_code);
  def.source = about(fmt::format("tensor '{}'", def.name), [&]() -> TensorSource {
    const int64_t count = element_count(def.shape);  // Enforces the size limits.
    if (def.external) return external_source(proto, type, def.shape, model);
    if (count > 0 && !has_values(proto, raw)) {
      def.external = true;
      return [name = def.name]() -> Tensor {
        throw AbsentWeights(fmt::format("tensor '{}' has a shape, but no data", name));
      };
    }
    if (!raw && !proto.has_raw_data()) return source_of(from_lists(type, def.shape, proto));
    require_size(std::ssize(raw.value_or(proto.raw_data())), type, def.shape);
    if (!raw) return source_of(from_bytes(type, def.shape, proto.raw_data()));
    return [type, shape = def.shape, bytes = *raw, mapping = model.mapping] {
      Tensor tensor = from_bytes(type, shape, bytes);
      mapping->release(bytes);
      return tensor;
    };
  });
  return def;
}

}  // namespace quiltsim
