#include "compiler/onnx/tensor_file.h"

#include <zip.h>

#include "text_model.h"

namespace quiltsim {
namespace {

using namespace std::string_literals;

Tensor read_bytes(const std::string& bytes, const std::string& name = "x.npy") {
  return read_tensor(Scratch().write(name, bytes));
}

std::string npy(const std::string& type, const std::string& order, const std::string& shape,
                const std::string& data) {
  const std::string header =
      fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", type, order, shape);
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string npz(const std::map<std::string, std::string>& members, int32_t method) {
  const Scratch scratch;
  zip_t* const archive = zip_open(scratch.path("x.npz").c_str(), ZIP_CREATE, nullptr);
  for (const auto& [name, bytes] : members) {
    zip_source_t* const source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    zip_set_file_compression(archive, zip_file_add(archive, name.c_str(), source, 0), method, 0);
  }
  zip_close(archive);
  return scratch.read("x.npz");
}

TEST(Npy, EveryTypeAndRankComesBack) {
  for (int code = 0; code <= static_cast<int>(DType::U64); ++code) {
    const auto type = static_cast<DType>(code);
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{0, 2}, Shape{2, 1, 3}}) {
      const Tensor tensor = convert(counting(shape), type);
      EXPECT_EQ(read_bytes(to_npy(tensor)), type == DType::BF16 ? counting(shape) : tensor);
    }
  }
}

TEST(Npy, ReadsFortranOrderAndBigEndian) {
  EXPECT_THAT(read_bytes(npy("'>i2'", "True", "(2, 3)", "\0\0\0\3\0\1\0\4\0\2\0\5"s)),
              Holds({2, 3}, {0, 1, 2, 3, 4, 5}));
  EXPECT_THAT(read_bytes(npy("'>f8'", "False", "(1L,)", "\x3f\xf8\0\0\0\0\0\0"s)),
              Holds({1}, {1.5}));
}

TEST(Npy, RefusesWhatItCannotHold) {
  const auto reading = [](const std::string& type, const std::string& shape) {
    return [=] { read_bytes(npy(type, "False", shape, "1234")); };
  };
  EXPECT_THAT(reading("'|O'", "(1,)"), RefusesWith("holds 'O'"));
  EXPECT_THAT(reading("[('a', '<f4')]", "(1,)"), RefusesWith("structured"));
  EXPECT_THAT(reading("'<f4'", "(100000000000,)"), RefusesWith("has 4 bytes"));
  EXPECT_THAT(reading("'<f4'", "(-1,)"), RefusesWith("negative"));
  EXPECT_THAT(reading("'<f4'", "(1,"), RefusesWith("malformed"));
}

TEST(TensorFiles, EveryTruncationIsRefused) {
  const std::string array = to_npy(counting({2}));
  const std::map<std::string, std::string> files = {
      {"x.npy", array},
      {"x.npz", npz({{"x.npy", array}}, ZIP_CM_DEFLATE)},
      {"x.pb", "\x08\x02\x10\x01\x4a\x08\0\0\0\0\0\0\x80\x3f"s}};
  for (const auto& [name, bytes] : files) {
    EXPECT_EQ(read_bytes(bytes, name), counting({2})) << name;
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_THROW(read_bytes(bytes.substr(0, size), name), InputError) << name << size;
    }
  }
}

TEST(Npz, ReadsStoredAndCompressedArrays) {
  const NamedTensors arrays = {{"a", counting({2})}, {"../b", counting({30, 30})}};
  for (const int32_t method : {ZIP_CM_STORE, ZIP_CM_DEFLATE}) {
    const std::string bytes =
        npz({{"a.npy", to_npy(arrays.at("a"))}, {"../b.npy", to_npy(arrays.at("../b"))}}, method);
    EXPECT_EQ(read_npz(Scratch().write("x.npz", bytes)), arrays);
  }
}

TEST(Npz, RefusesAHugeClaimBeforeUnpacking) {
  std::string bytes = npz({{"a.npy", to_npy(counting({2}))}}, ZIP_CM_DEFLATE);
  constexpr size_t kTopByteOfSize = 27;
  bytes[bytes.rfind("PK\1\2") + kTopByteOfSize] = 0x7f;
  EXPECT_THAT([&] { read_bytes(bytes, "x.npz"); }, RefusesWith("unpacks to more than"));
}

}  // namespace
}  // namespace quiltsim
