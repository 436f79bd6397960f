#pragma once

#include <mutex>

#include "tools/sweep/points.h"

namespace quiltsim {

/// The running program, even if its file has since been replaced.
inline constexpr const char* kOwnProgram = "/proc/self/exe";

/// Names a point by all that decides its result: this build of quiltsim, the model, the machine,
/// the options, and the content of the files that they name. Safe to share between threads.
class Fingerprints {
 public:
  std::string of(const Point& point, const Machine& machine);

 private:
  const std::string& content_of(const std::filesystem::path& file);
  std::string content_of_input(const std::filesystem::path& path);
  std::string content_of_model(const std::filesystem::path& path);

  std::mutex mutex_;
  // By path, size and time of change, so that a file is read again only if it has changed.
  std::map<std::string, std::string> digests_;
  std::map<std::string, std::vector<std::filesystem::path>> data_files_;
};

}  // namespace quiltsim
