#pragma once

#include <filesystem>

#include "target/tensor.h"

namespace quiltsim {

/// A regular file's bytes, which the system reads only when they are touched.
class MappedFile {
 public:
  struct InMemory {
    std::string bytes;
  };

  explicit MappedFile(const std::filesystem::path& path);
  /// Stands in for a file whose bytes are already in memory.
  explicit MappedFile(InMemory memory) : owned_(std::move(memory.bytes)), bytes_(owned_) {}
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  /// Stops counting the pages of `part` as this process's memory. They stay readable.
  void release(std::string_view part) const;

 private:
  const std::string owned_;  ///< Empty for a real mapping.
  std::string_view bytes_;
};

/// Runs `action`, and puts `subject` before the message of any refusal.
template <typename Action>
auto about(std::string_view subject, Action action) {
  try {
    return action();
  } catch (const AbsentWeights& error) {
    throw AbsentWeights(fmt::format("{}: {}", subject, error.what()));
  } catch (const InputError& error) {
    refuse("{}: {}", subject, error.what());
  }
}

}  // namespace quiltsim
