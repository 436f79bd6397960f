#pragma once

#include <mutex>

#include "jobs/sweep/points.h"

namespace quiltsim {

/// Names a point by all that decides its result: this build of quiltsim, the model, the machine,
/// the options, and the content of the files that they name. Safe to share between threads.
class Fingerprints {
 public:
  /// The build is known by its `quiltsim` command, or without one by the file of this code.
  explicit Fingerprints(const std::filesystem::path& command);

  std::string of(const Point& point, const Machine& machine);

 private:
  const std::string& content_of(const std::filesystem::path& file);
  std::string content_of_input(const std::filesystem::path& path);
  std::string content_of_model(const std::filesystem::path& path);

  std::mutex mutex_;
  // By path, size and time of change, so that a file is read again only if it has changed.
  std::map<std::string, std::string> digests_;
  std::map<std::string, std::vector<std::filesystem::path>> data_files_;
  std::string build_;
};

}  // namespace quiltsim
