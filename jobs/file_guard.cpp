#include "jobs/file_guard.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "target/atomic_file.h"
#include "target/error.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path result = fs::weakly_canonical(fs::absolute(path) / "", error).parent_path();
  return error ? fs::absolute(path) : result;
}

bool is_present(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

/// Devices and pipes keep nothing that could be lost.
bool is_device(const fs::path& path) {
  std::error_code error;
  return fs::is_other(path, error);
}

bool is_same_file(const fs::path& one, const fs::path& other) {
  if (is_device(one) || is_device(other)) return false;
  std::error_code error;
  if (is_present(one) || is_present(other)) return fs::equivalent(one, other, error);
  return resolved(one) == resolved(other);
}

bool contains(const fs::path& folder, const fs::path& path) {
  const fs::path outer = resolved(folder);
  return std::ranges::mismatch(outer, resolved(path)).in1 == outer.end();
}

bool matches(const std::string& pattern, const fs::path& file) {
  return fnmatch(pattern.c_str(), file.filename().c_str(), 0) == 0;
}

void require_access(const fs::path& path, const fs::path& output) {
  const bool allowed = access(path.c_str(), W_OK) == 0;
  const int cause = errno;
  require(allowed, "cannot write {}: {}", output.string(), std::strerror(cause));
}

}  // namespace

void FileGuard::reads(const fs::path& file, std::string what) {
  if (!file.empty()) inputs_.push_back({file, std::move(what)});
}

void FileGuard::writes(const fs::path& file, std::string option) {
  if (!file.empty()) outputs_.push_back({file, std::move(option)});
}

void FileGuard::writes_folder(const fs::path& folder, std::string pattern, std::string option) {
  require(folder != "-", "{} takes a folder, so it cannot go to standard output", option);
  if (!folder.empty()) folders_.push_back({folder, std::move(option), std::move(pattern)});
}

bool FileGuard::writes_standard_output() const {
  return std::ranges::count(outputs_, fs::path(kStandardOutput), &Use::path) > 0;
}

void FileGuard::check() const {
  for (const Use& folder : folders_) check_folder(folder);
  for (auto output = outputs_.begin(); output != outputs_.end(); ++output) {
    for (auto other = outputs_.begin(); other != output; ++other) {
      const bool both_print = output->path == kStandardOutput && other->path == kStandardOutput;
      require(!both_print && !is_same_file(output->path, other->path),
              "{} and {} would both write {}", other->label, output->label, output->path.string());
    }
    check_file(*output);
  }
}

void FileGuard::check_file(const Use& output) const {
  for (const Use& input : inputs_) {
    require(!is_same_file(output.path, input.path), "{} would overwrite {}, {}", output.label,
            input.label, input.path.string());
  }
  require(!is_folder(output.path), "cannot write {}: it is a folder", output.path.string());
  // Opening a pipe and closing it again would end its reader's input.
  if (is_device(output.path)) return require_access(output.path, output.path);
  const fs::path home = fs::absolute(output.path).parent_path();
  const bool home_is_made =
      !is_present(home) &&
      std::ranges::any_of(folders_, [&](const Use& folder) { return contains(home, folder.path); });
  if (!home_is_made) const AtomicFile trial(output.path);
}

void FileGuard::check_folder(const Use& folder) const {
  fs::path existing = fs::absolute(folder.path);
  while (!is_present(existing) && existing.has_relative_path()) existing = existing.parent_path();
  require(is_folder(existing), "cannot make the folder {}: {} is a file", folder.path.string(),
          existing.string());
  require_access(existing, folder.path);
  for (const Use& output : outputs_) {
    const bool is_member =
        matches(folder.pattern, output.path) &&
        resolved(fs::absolute(output.path).parent_path()) == resolved(folder.path);
    require(!is_member && !contains(output.path, folder.path), "{} and {} would both write {}",
            folder.label, output.label, output.path.string());
  }
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder.path, error)) {
    if (matches(folder.pattern, entry.path())) check_file({entry.path(), folder.label});
  }
}

}  // namespace quiltsim
