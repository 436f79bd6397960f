#include "target/atomic_file.h"

#include <unistd.h>

#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "target/error.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;

std::mutex unfinished_mutex;
std::set<fs::path> unfinished;
unsigned temporaries_made = 0;

}  // namespace

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  const bool is_descriptor = path.parent_path() == "/dev" || path.parent_path() == "/dev/fd";
  if (fs::exists(status) && (is_descriptor || !fs::is_regular_file(status))) {
    file_ = std::fopen(path.c_str(), "ab");
    require_success(file_ != nullptr);
    return;
  }
  if (fs::is_symlink(path, error) && fs::exists(status)) path_ = fs::canonical(path);
  const std::scoped_lock lock(unfinished_mutex);
  temporary_ = path_.parent_path() / fmt::format(".quiltsim-{}-{}", getpid(), temporaries_made++);
  file_ = std::fopen(temporary_.c_str(), "wbx");
  require_success(file_ != nullptr);
  unfinished.insert(temporary_);
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  const std::scoped_lock lock(unfinished_mutex);
  if (unfinished.erase(temporary_) > 0) std::remove(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  require_success(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_) == 1);
}

void AtomicFile::close() {
  require_success(file_ == nullptr || std::fclose(std::exchange(file_, nullptr)) == 0);
}

void AtomicFile::commit() {
  close();
  if (temporary_.empty()) return;
  const std::scoped_lock lock(unfinished_mutex);
  require_success(std::rename(temporary_.c_str(), path_.c_str()) == 0);
  unfinished.erase(temporary_);
}

void AtomicFile::require_success(bool success) const {
  const int cause = errno;
  if (!success) refuse("cannot write {}: {}", path_.string(), std::strerror(cause));
}

void write_file(const fs::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

void abandon_unfinished_files() {
  unfinished_mutex.lock();  // Never released: other threads stop before their next file.
  for (const fs::path& path : unfinished) std::remove(path.c_str());
}

}  // namespace quiltsim
