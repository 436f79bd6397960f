#include "jobs/sweep/fingerprint.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <set>

#include "compiler/decoders/decoder.h"
#include "compiler/onnx/mapped_file.h"
#include "target/machine_keys.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// Changes whenever the file is written or replaced.
std::string stamp_of(const fs::path& file) {
  struct stat facts = {};
  if (stat(file.c_str(), &facts) != 0) return "absent";
  return fmt::format("{} {} {}.{}", facts.st_ino, facts.st_size, facts.st_ctim.tv_sec,
                     facts.st_ctim.tv_nsec);
}

std::vector<fs::path> data_files_of(const fs::path& model) {
  try {
    return OnnxModel(model).data_files();
  } catch (const InputError&) {
    return {};  // A stored program, or a broken model that its points will report.
  }
}

/// The shared library that holds this function, or else the program.
fs::path file_of_this_code() {
  Dl_info symbol = {};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&file_of_this_code), &symbol, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  return object != nullptr && *object->l_name != '\0' ? object->l_name : "/proc/self/exe";
}

}  // namespace

Fingerprints::Fingerprints(const fs::path& command) {
  build_ = content_of(command.empty() ? file_of_this_code() : command);
}

const std::string& Fingerprints::content_of(const fs::path& file) {
  std::string& known = digests_[file.string() + stamp_of(file)];
  if (known.empty()) known = about(file.string(), [&] { return digest(MappedFile(file).bytes()); });
  return known;
}

std::string Fingerprints::content_of_input(const fs::path& path) {
  if (!fs::is_directory(path)) return content_of(path);
  std::string text;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(path), {})) {
    if (fs::is_regular_file(file)) text += file.filename().string() + '/' + content_of(file);
  }
  return text;
}

std::string Fingerprints::content_of_model(const fs::path& path) {
  const bool is_folder = fs::is_directory(path);
  const fs::path description = is_folder ? path / "config.json" : path;
  std::string text = fs::exists(description) ? content_of(description) : "";
  const auto [entry, is_new] = data_files_.try_emplace(path.string() + text);
  if (is_new) entry->second = is_folder ? weight_files(path) : data_files_of(path);
  // Weights can be too large for every task on a cluster to read.
  for (const fs::path& file : entry->second) text += stamp_of(file);
  return text;
}

std::string Fingerprints::of(const Point& point, const Machine& machine) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> parts = {build_, name_of(point.model->command),
                                    content_of_model(point.model->path)};
  for (const MachineSetting& setting : settings_of(machine)) parts.push_back(value_text(setting));
  for (const auto& [key, setting] : point.settings) {
    if (setting->is_machine_key || setting->is_machine()) continue;
    if (setting->file.empty()) {
      std::ranges::copy(setting->arguments(), std::back_inserter(parts));
    } else {
      parts.insert(parts.end(), {key, content_of_input(setting->file)});
    }
  }
  return digest(fmt::format("{}", fmt::join(parts, std::string_view("\0", 1))));
}

}  // namespace quiltsim
