#include "compiler/decoders/safetensors.h"

#include <algorithm>
#include <cstring>

#include "compiler/decoders/json_file.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kWholeFile = "model.safetensors";
constexpr std::string_view kIndexFile = "model.safetensors.index.json";

DType type_named(const Json& name) {
  if (name == "F32") return DType::F32;
  if (name == "F16") return DType::F16;
  if (name == "BF16") return DType::BF16;
  require(name == "F64", "its type is {}, not F32, F16, BF16 or F64", name.dump());
  return DType::F64;
}

Shape numbers_in(const Json& entry, const std::string& key) {
  const auto is_count = [](const Json& item) {
    return item.is_number_unsigned() && item <= kMaxElements;
  };
  require(entry.contains(key) && entry[key].is_array() &&
              std::all_of(entry[key].begin(), entry[key].end(), is_count),
          "it has no valid '{}'", key);
  return entry[key].get<Shape>();
}

std::set<std::string> shards_in(const fs::path& index) {
  const Json json = parse_json_object(MappedFile(index).bytes());
  require(json.contains("weight_map") && json["weight_map"].is_object(), "it has no 'weight_map'");
  std::set<std::string> names;
  for (const Json& name : json["weight_map"]) {
    require(
        name.is_string() && fs::path(name.get<std::string>()).filename() == name.get<std::string>(),
        "{} is not the name of a file beside it", name.dump());
    names.insert(name.get<std::string>());
  }
  return names;
}

}  // namespace

Safetensors::Safetensors(const fs::path& folder) : folder_(folder) {
  std::set names = {std::string(kWholeFile)};
  if (!fs::exists(folder / kWholeFile)) {
    const fs::path index = folder / kIndexFile;
    if (!fs::exists(index)) {
      throw AbsentWeights(fmt::format(
          "{} has neither {} nor {}; for timing alone, give --prompt-tokens and no --prompt",
          folder.string(), kWholeFile, kIndexFile));
    }
    names = about(index.string(), [&] { return shards_in(index); });
  }
  for (const std::string& name : names)
    about((folder / name).string(), [&] { add_file(folder / name); });
}

void Safetensors::add_file(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  std::string_view data = file->bytes();
  std::uint64_t header_bytes = 0;
  require(data.size() >= sizeof(header_bytes), "it is too short for a safetensors file");
  std::memcpy(&header_bytes, data.data(), sizeof(header_bytes));
  data.remove_prefix(sizeof(header_bytes));
  require(header_bytes <= data.size(), "it is cut short, or is no safetensors file");
  const Json header = parse_json_object(data.substr(0, header_bytes));
  data.remove_prefix(header_bytes);

  std::vector<Shape> spans;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    about(fmt::format("'{}'", item.key()), [&] {
      const Json& fields = item.value();
      const Shape span = spans.emplace_back(numbers_in(fields, "data_offsets"));
      Entry entry{file,
                  path.filename(),
                  {},
                  type_named(fields.value("dtype", Json())),
                  numbers_in(fields, "shape")};
      require(
          span.size() == 2 && span[1] - span[0] == bytes_of(entry.type, element_count(entry.shape)),
          "its offsets do not suit its shape");
      require(span[1] <= std::ssize(data), "the file ends before its bytes do");
      entry.bytes = data.substr(span[0], span[1] - span[0]);
      require(entries_.emplace(item.key(), entry).second, "another shard has it too");
    });
  }
  std::ranges::sort(spans);
  int64_t end = 0;
  for (const Shape& span : spans) end = span[0] == end ? span[1] : -1;
  require(end == std::ssize(data), "its tensors overlap, or do not fill it");
}

TensorSource Safetensors::source(const std::string& name, const Shape& shape) {
  const auto found = entries_.find(name);
  require(found != entries_.end(), "{}: config.json calls for the weight '{}', which is missing",
          folder_.string(), name);
  const Entry& entry = found->second;
  require(entry.shape == shape, "{}: '{}' has shape {}, but config.json calls for {}",
          (folder_ / entry.file_name).string(), name, to_string(entry.shape), to_string(shape));
  used_.insert(name);
  return [entry] {
    Tensor tensor(entry.type, entry.shape);
    std::memcpy(tensor.bytes.data(), entry.bytes.data(), entry.bytes.size());
    entry.file->release(entry.bytes);
    return tensor;
  };
}

void Safetensors::require_copy(const std::string& copy, const std::string& name) {
  if (!entries_.contains(copy) || !used_.insert(copy).second) return;
  require(entries_.at(copy).bytes == entries_.at(name).bytes,
          "{}: config.json ties '{}' to '{}', but they differ", folder_.string(), copy, name);
}

void Safetensors::require_all_used() const {
  for (const auto& [name, entry] : entries_) {
    // Older files keep the rotary frequencies, which transformers computes afresh too.
    require(used_.contains(name) || name.ends_with("rotary_emb.inv_freq"),
            "{}: config.json has no place for the weight '{}'",
            (folder_ / entry.file_name).string(), name);
  }
}

}  // namespace quiltsim
