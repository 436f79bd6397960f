#include "compiler/onnx/tensor_file.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>

#include "compiler/onnx/model_file.h"

// The format is that of NumPy's documentation of numpy.lib.format.

namespace quiltsim {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr Bytes kMaxHeaderBytes = 1 << 16;
/// Deflate packs zeros a thousandfold, so a small archive can claim far more than it takes.
constexpr Bytes kMaxUnpackedBytes = Bytes{1} << 30;
constexpr Bytes kMaxUnpackedRatio = 20;

struct Header {
  DType type = DType::F32;
  Shape shape;
  bool big_endian = false;
  bool column_major = false;
};

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

/// What follows `key` in the header's Python dictionary.
std::string_view after(std::string_view dictionary, std::string_view key) {
  const size_t position = dictionary.find(key);
  require(position != std::string_view::npos, "the .npy header has no '{}'", key);
  dictionary.remove_prefix(position + key.size());
  skip(dictionary, "'\": ");
  return dictionary;
}

Shape parse_shape(std::string_view text) {
  require(text.starts_with('('), "the .npy header has a malformed shape");
  text.remove_prefix(1);
  Shape shape;
  for (skip(text, " "); !text.starts_with(')'); skip(text, "L, ")) {
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    require(error == std::errc{}, "the .npy header has a malformed shape");
    text.remove_prefix(end - text.data());
  }
  return shape;
}

Header parse_header(std::string_view dictionary) {
  std::string_view type = after(dictionary, "descr");
  require(!type.starts_with('['), "structured arrays are not supported");
  type = type.substr(0, type.find_first_of("'\""));
  const bool big_endian = type.starts_with('>');
  skip(type, "<>|=");
  const std::optional<DType> found = find_type(type, &NumberType::numpy_code);
  require(found && traits(*found).in_numpy,
          "the array holds '{}', not floats, integers or booleans", type);
  const std::string_view order = after(dictionary, "fortran_order");
  require(order.starts_with("True") || order.starts_with("False"),
          "the .npy header has a malformed order");
  return {*found, parse_shape(after(dictionary, "shape")), big_endian, order.starts_with("True")};
}

std::string_view take(std::string_view& bytes, Bytes count) {
  require(count <= std::ssize(bytes), "the .npy header is truncated");
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return front;
}

void copy_transposed(std::string_view data, Tensor& tensor) {
  const Bytes item = size_of(tensor.type);
  const Shape reversed(tensor.shape.rbegin(), tensor.shape.rend());
  const Shape strides = row_major_strides(tensor.shape);
  Shape index(reversed.size(), 0);
  for (size_t from = 0; from < data.size(); from += item, advance(index, reversed)) {
    const int64_t to = std::inner_product(index.begin(), index.end(), strides.rbegin(), int64_t{0});
    std::memcpy(&tensor.bytes[to * item], &data[from], item);
  }
}

Tensor parse_npy(std::string_view bytes) {
  require(bytes.starts_with(kMagic), "this is not a .npy file");
  const char version = take(bytes, std::ssize(kMagic) + 2)[kMagic.size()];
  require(version >= 1 && version <= 3, ".npy version {} is not supported", int{version});
  const std::string_view length_bytes = take(bytes, version == 1 ? 2 : 4);
  Bytes length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  require(length <= kMaxHeaderBytes, "the .npy header is above {} bytes", kMaxHeaderBytes);
  const Header header = parse_header(take(bytes, length));

  const Bytes item = size_of(header.type);
  const Bytes size = element_count(header.shape) * item;
  require(std::ssize(bytes) == size, "the array has {} bytes, but {}{} needs {}", bytes.size(),
          name_of(header.type), to_string(header.shape), size);
  Tensor tensor(header.type, header.shape);
  if (header.column_major) {
    copy_transposed(bytes, tensor);
  } else {
    std::ranges::copy(std::as_bytes(std::span(bytes)), tensor.bytes.begin());
  }
  for (auto at = tensor.bytes.begin(); header.big_endian && at != tensor.bytes.end(); at += item) {
    std::reverse(at, at + item);
  }
  return tensor;
}

/// Grows with what really unpacks, not with the size that the archive claims.
std::string unpack(zip_t* archive, int64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
      zip_fopen_index(archive, index, 0), zip_fclose);
  if (!member) refuse("{}", zip_strerror(archive));
  zip_stat_t claimed;
  zip_stat_index(archive, index, 0, &claimed);
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const auto count = zip_fread(member.get(), block.data(), block.size())) {
    if (count < 0) refuse("{}", zip_file_strerror(member.get()));
    bytes.append(block.data(), count);
    require(bytes.size() <= claimed.size, "it is longer than the archive says");
  }
  return bytes;
}

std::map<std::string, Tensor> parse_npz(std::string_view bytes) {
  zip_source_t* const source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (!archive) zip_source_free(source);
  require(archive && !bytes.empty(), "the file is truncated, or is not a .npz archive");

  const Bytes limit = std::max(kMaxUnpackedBytes, kMaxUnpackedRatio * std::ssize(bytes));
  const int64_t count = zip_get_num_entries(archive.get(), 0);
  std::vector<std::string> names;
  zip_uint64_t room = limit;
  for (int64_t index = 0; index < count; ++index) {
    zip_stat_t member;
    require(zip_stat_index(archive.get(), index, 0, &member) == 0, "the archive is damaged");
    require(member.size <= room, "the archive unpacks to more than {} bytes; use numpy.savez",
            limit);
    room -= member.size;
    names.emplace_back(member.name);
  }
  std::map<std::string, Tensor> arrays;
  for (int64_t index = 0; index < count; ++index) {
    std::string& name = names[index];
    Tensor array = about(name, [&] { return parse_npy(unpack(archive.get(), index)); });
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    require(arrays.emplace(name, std::move(array)).second, "two arrays are named '{}'", name);
  }
  return arrays;
}

}  // namespace

Tensor read_tensor(const std::filesystem::path& path) {
  return about(path.string(), [&] {
    const MappedFile file(path);
    if (file.bytes().starts_with("PK") && path.extension() == ".npz") {
      auto arrays = parse_npz(file.bytes());
      require(arrays.size() == 1, "the archive holds {} arrays where one is needed", arrays.size());
      return std::move(arrays.begin()->second);
    }
    const bool is_npy = file.bytes().starts_with(kMagic) || path.extension() == ".npy";
    return is_npy ? parse_npy(file.bytes()) : read_tensor_proto(path);
  });
}

std::map<std::string, Tensor> read_npz(const std::filesystem::path& path) {
  return about(path.string(), [&] { return parse_npz(MappedFile(path).bytes()); });
}

std::string to_npy(const Tensor& tensor) {
  const NumberType& type = traits(tensor.type);
  if (!type.in_numpy) return to_npy(convert(tensor, numpy_type(tensor.type)));
  const std::string dictionary =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(tensor.type) == 1 ? '|' : '<', type.numpy_code,
                  fmt::join(tensor.shape, ", "), tensor.shape.size() == 1 ? "," : "");
  constexpr Bytes kPrefix = 10;
  constexpr Bytes kAlignment = 64;
  const Bytes length = round_up(kPrefix + std::ssize(dictionary) + 1, kAlignment) - kPrefix;
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(length % 256), static_cast<char>(length / 256)};
  bytes += fmt::format("{:<{}}\n", dictionary, length - 1);
  bytes.append(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  return bytes;
}

}  // namespace quiltsim
