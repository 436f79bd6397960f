#pragma once

#include <cstdio>
#include <filesystem>
#include <span>
#include <string_view>

namespace quiltsim {

/// A file that appears whole, on `commit`, or not at all. Until then an earlier file stays as it
/// is. Devices and pipes, such as /dev/stdout, are written directly. Failures are InputError.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Ends the writing. Close several files first, and a full disk cannot part their commits.
  void close();
  void commit();

 private:
  void require_success(bool success) const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;  ///< Empty when writing directly.
  std::FILE* file_ = nullptr;
};

void write_file(const std::filesystem::path& path, std::string_view text);

/// Removes the temporary files of all AtomicFiles and allows no new ones, for a process that is
/// about to end on a signal. Not for use inside a signal handler.
void abandon_unfinished_files();

}  // namespace quiltsim
