#include "target/program_file.h"

#include <program.pb.h>
#include <unistd.h>
#include <xxhash.h>

#include <bit>
#include <cstring>
#include <fstream>
#include <utility>

#include "target/atomic_file.h"
#include "target/machine_file.h"
#include "target/program_fields.h"
#include "target/program_migration.h"
#include "target/proto_field.h"

// A file holds kMagic, the large arrays in the order that the description mentions them, the
// description (program.proto), a checksum of all that, and a Trailer. Format 2 has no checksum.

namespace quiltsim {
namespace {

using Proto = ProtoField::Proto;

constexpr std::string_view kMagic = "\x89quiltsim program\r\n";
constexpr int64_t kFormatVersion = 4;
constexpr int64_t kOldestFormat = 2;
constexpr Bytes kMaxDescriptionBytes = Bytes{1} << 28;
static_assert(std::endian::native == std::endian::little && sizeof(Message) == 20);

struct Trailer {
  Bytes array_bytes = 0;
  Bytes description_bytes = 0;
  int64_t version = kFormatVersion;
};

class Checksum {
 public:
  Checksum() { XXH3_64bits_reset(state_.get()); }
  void add(std::span<const std::byte> bytes) {
    XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
  }
  std::uint64_t value() const { return XXH3_64bits_digest(state_.get()); }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

/// Protobuf has no lists of lists, so a function's steps are the one field of a message.
constexpr const char* kInnerList = "steps";

template <typename T>
concept List = requires(T list) { list.resize(0); } && !std::is_same_v<T, std::string>;
template <typename T>
concept Identifier = requires(T id) { id.valid(), id.value; };

class Writer {
 public:
  explicit Writer(const std::filesystem::path& path) : file_(path) {}

  void write(const Program& program) {
    put_bytes(std::as_bytes(std::span(kMagic)));
    google::protobuf::Arena arena;
    auto& description = *google::protobuf::Arena::CreateMessage<stored::Program>(&arena);
    put_members(program, description);
    trailer_.description_bytes = description.ByteSizeLong();
    require(trailer_.description_bytes <= kMaxDescriptionBytes,
            "the program's description is above the limit of 256 MiB");
    const std::string text = description.SerializeAsString();
    put_bytes(std::as_bytes(std::span(text)));
    const std::uint64_t checksum = checksum_.value();
    file_.write(std::as_bytes(std::span(&checksum, 1)));
    file_.write(std::as_bytes(std::span(&trailer_, 1)));
    file_.commit();
  }

 private:
  void put_bytes(std::span<const std::byte> bytes) {
    file_.write(bytes);
    checksum_.add(bytes);
  }

  void put_array(std::span<const std::byte> bytes) {
    put_bytes(bytes);
    trailer_.array_bytes += std::ssize(bytes);
  }

  template <typename Struct>
  void put_members(const Struct& object, Proto& message) {
    for_each_field(object, [&](const char* name, const auto& member) {
      this->put(member, ProtoField(message, name));
    });
  }

  template <typename T>
  void put(const T& value, ProtoField to) {
    if constexpr (std::is_integral_v<T>) {
      to.put_integer(value);
    } else if constexpr (std::is_enum_v<T>) {
      to.put_choice(static_cast<int>(value));
    } else if constexpr (Identifier<T>) {
      to.put_integer(value.value);
    } else if constexpr (std::ranges::range<T>) {
      for (const typename T::value_type& item : value) {
        put(item, List<typename T::value_type> ? ProtoField(to.put_message(), kInnerList) : to);
      }
    } else {
      put_members(value, to.put_message());
    }
  }
  void put(bool value, ProtoField to) { to.put_flag(value); }
  void put(double value, ProtoField to) { to.put_real(value); }
  void put(const std::string& value, ProtoField to) { to.put_text(value); }
  void put(DType type, ProtoField to) { to.put_code(static_cast<int32_t>(type)); }
  void put(Fn fn, ProtoField to) { to.put_text(std::string(info(fn).name)); }
  void put(const Machine& machine, ProtoField to) { to.put_text(to_yaml(machine)); }

  template <typename T>
  void put(const std::optional<T>& value, ProtoField to) {
    if (value) put(*value, to);
  }

  template <typename... Cases>
  void put(const std::variant<Cases...>& value, ProtoField to) {
    std::visit([&]<typename Case>(
                   const Case& held) { put(held, ProtoField(to.put_message(), kCaseName<Case>)); },
               value);
  }

  void put(const std::vector<Message>& messages, ProtoField to) {
    to.put_integer(std::ssize(messages));
    put_array(std::as_bytes(std::span(messages)));
  }

  void put(const Tensor& tensor, ProtoField to) {
    put(StoredTensor{tensor.type, tensor.shape}, to);
    put_array(tensor.bytes);
  }

  void put(const TensorSource& source, ProtoField to) {
    try {
      if (source) put(source(), to);
    } catch (const AbsentWeights& absent) {
      put(StoredTensor{.absence = absent.what()}, to);
    }
  }

  void put(Resident resident, ProtoField to) {
    if (resident.source) {
      resident.source = [source = resident.source, type = resident.layout.type] {
        return convert(source(), type);
      };
    }
    put_members(resident, to.put_message());
  }

  AtomicFile file_;
  Checksum checksum_;
  Trailer trailer_;
};

/// Stays open for as long as some weight may be asked for.
class OpenFile {
 public:
  explicit OpenFile(const std::filesystem::path& path) : file_(std::fopen(path.c_str(), "rb")) {
    require(file_ != nullptr, "{}", std::strerror(errno));
  }
  OpenFile(const OpenFile&) = delete;
  ~OpenFile() { std::fclose(file_); }

  void read(Bytes offset, std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t got = pread(fileno(file_), bytes.data(), bytes.size(), offset);
      require(got > 0, "the program file is cut short");
      bytes = bytes.subspan(got);
      offset += got;
    }
  }

 private:
  std::FILE* file_;
};

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : file_(std::make_shared<OpenFile>(path)) {
    require(is_program_file(path), "not a quiltsim program");
    const Bytes end = static_cast<Bytes>(std::filesystem::file_size(path) - sizeof(Trailer));
    file_->read(end, std::as_writable_bytes(std::span(&trailer_, 1)));
    const auto& [arrays, description, version] = trailer_;
    const Bytes checksum_bytes = version > kOldestFormat ? sizeof(std::uint64_t) : 0;
    require(description >= 0 && description <= kMaxDescriptionBytes && arrays >= 0 &&
                arrays == end - checksum_bytes - next_array_ - description,
            "the program file is cut short or damaged");
    require(version >= kOldestFormat && version <= kFormatVersion,
            "the program has format {}, but this quiltsim reads formats {} to {}; compile it again",
            version, kOldestFormat, kFormatVersion);
    if (checksum_bytes > 0) verify_checksum(end - checksum_bytes);
    arrays_end_ = next_array_ + arrays;
  }

  Program read() {
    std::vector<std::byte> bytes(trailer_.description_bytes);
    file_->read(arrays_end_, bytes);
    google::protobuf::Arena arena;
    auto& description = *google::protobuf::Arena::CreateMessage<stored::Program>(&arena);
    require(description.ParseFromArray(bytes.data(), bytes.size()), "the program file is damaged");
    if (trailer_.version == 2) migrate_format_2(description);
    Program program;
    get_members(program, description);
    if (trailer_.version == 2) migrate_format_2(program);
    require(next_array_ == arrays_end_, "the program file has arrays that nothing uses");
    return program;
  }

 private:
  void verify_checksum(Bytes end) const {
    constexpr Bytes kBlockBytes = 1 << 20;
    Checksum checksum;
    std::vector<std::byte> block;
    for (Bytes offset = 0; offset < end; offset += kBlockBytes) {
      block.resize(std::min(kBlockBytes, end - offset));
      file_->read(offset, block);
      checksum.add(block);
    }
    std::uint64_t stored = 0;
    file_->read(end, std::as_writable_bytes(std::span(&stored, 1)));
    require(stored == checksum.value(), "the program file is damaged: its checksum is wrong");
  }

  /// Returns the offset of the next array. Arrays cannot overlap, so the file's size bounds them.
  Bytes take_array(int64_t count, Bytes item_bytes) {
    require(count >= 0 && count <= (arrays_end_ - next_array_) / item_bytes,
            "an array is longer than the program file");
    return std::exchange(next_array_, next_array_ + count * item_bytes);
  }

  template <typename Struct>
  void get_members(Struct& object, Proto& message) {
    require(message.GetReflection()->GetUnknownFields(message).empty(),
            "the program uses features that this quiltsim lacks; compile it again");
    for_each_field(object, [&](const char* name, auto& member) {
      this->get(member, ProtoField(message, name));
    });
  }

  template <typename T>
  void get(T& value, ProtoField from) {
    if constexpr (std::is_integral_v<T>) {
      require(std::in_range<T>(from.integer()), "{} is out of range", from.name());
      value = static_cast<T>(from.integer());
    } else if constexpr (std::is_enum_v<T>) {
      require(from.is_known_choice(), "{} has an unknown value", from.name());
      value = static_cast<T>(from.choice());
    } else if constexpr (Identifier<T>) {
      get(value.value, from);
    } else if constexpr (std::ranges::range<T>) {
      get_list(value, from);
    } else {
      get_members(value, from.message());
    }
  }
  void get(bool& value, ProtoField from) { value = from.flag(); }
  void get(double& value, ProtoField from) { value = from.real(); }
  void get(std::string& value, ProtoField from) { value = from.text(); }
  void get(Machine& machine, ProtoField from) { machine = parse_machine("machine", from.text()); }

  template <typename T>
  void get_list(T& list, ProtoField from) {
    using Item = typename T::value_type;
    if constexpr (List<T>) list.resize(from.size());
    require(std::ssize(list) == from.size(), "{} has the wrong length", from.name());
    for (int k = 0; k < from.size(); ++k) {
      Item item{};
      get(item, List<Item> ? ProtoField(from.element(k).message(), kInnerList) : from.element(k));
      list.begin()[k] = std::move(item);
    }
  }

  void get(DType& type, ProtoField from) {
    require(from.code() >= 0 && from.code() < std::ssize(kNumberTypes), "{} is no number type",
            from.name());
    type = static_cast<DType>(from.code());
  }

  void get(Fn& fn, ProtoField from) {
    const std::string name = from.text();
    for (int k = 0; k < kFunctions; ++k) {
      fn = static_cast<Fn>(k);
      if (info(fn).name == name) return;
    }
    refuse("unknown function '{}'", name);
  }

  template <typename T>
  void get(std::optional<T>& value, ProtoField from) {
    if (from.present()) get(value.emplace(), from);
  }

  template <typename... Cases>
  void get(std::variant<Cases...>& value, ProtoField from) {
    const auto take = [&]<typename Case>(std::type_identity<Case>) {
      const ProtoField field(from.message(), kCaseName<Case>);
      if (field.present()) get(value.template emplace<Case>(), field);
      return field.present();
    };
    require((take(std::type_identity<Cases>{}) || ...), "{} is of an unknown kind", from.name());
  }

  void get(std::vector<Message>& messages, ProtoField from) {
    const Bytes offset = take_array(from.integer(), sizeof(Message));
    messages.resize(from.integer());
    file_->read(offset, std::as_writable_bytes(std::span(messages)));
  }

  void get(TensorSource& source, ProtoField from) {
    if (!from.present()) return;
    StoredTensor stored;
    get(stored, from);
    if (!stored.absence.empty()) {
      source = [absence = stored.absence]() -> Tensor {
        throw AbsentWeights("the program was compiled without weights: " + absence);
      };
      return;
    }
    const Bytes offset = take_array(element_count(stored.shape), size_of(stored.type));
    source = [file = file_, stored, offset] {
      Tensor tensor(stored.type, stored.shape);
      file->read(offset, tensor.bytes);
      return tensor;
    };
  }

  void get(Tensor& tensor, ProtoField from) {
    require(from.present(), "{} is missing", from.name());
    TensorSource source;
    get(source, from);
    tensor = source();
  }

  std::shared_ptr<const OpenFile> file_;
  Trailer trailer_;
  Bytes next_array_ = kMagic.size();
  Bytes arrays_end_ = 0;
};

}  // namespace

void write_program(const Program& program, const std::filesystem::path& path) {
  Writer(path).write(program);
}

Program read_program(const std::filesystem::path& path) {
  try {
    return Reader(path).read();
  } catch (const InputError& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

bool is_program_file(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  std::string start(kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic;
}

}  // namespace quiltsim
