#pragma once

#include <deque>

#include "target/atomic_file.h"

namespace quiltsim {

/// Writes several files in full before any of them replaces an earlier one.
class FileBatch {
 public:
  void stage(const std::filesystem::path& path, std::string_view text) {
    files_.emplace_back(path).write(text);
    files_.back().close();
  }
  void commit() {
    for (AtomicFile& file : files_) file.commit();
  }

 private:
  std::deque<AtomicFile> files_;
};

}  // namespace quiltsim
