#pragma once

#include <fnmatch.h>

#include <string>
#include <vector>

#include "target/error.h"

namespace quiltsim {

/// An option's shell patterns. It remembers which have matched, so that a misspelt one is noticed.
class Patterns {
 public:
  Patterns(std::string_view option, std::vector<std::string> patterns)
      : option_(option), patterns_(std::move(patterns)), used_(patterns_.size()) {}

  bool match(const std::string& name) {
    bool any = false;
    for (size_t k = 0; k < patterns_.size(); ++k) {
      if (patterns_[k] == name || fnmatch(patterns_[k].c_str(), name.c_str(), 0) == 0) {
        used_[k] = any = true;
      }
    }
    return any;
  }

  /// `names` says what they were tried on.
  void require_all_used(std::string_view names) const {
    for (size_t k = 0; k < patterns_.size(); ++k) {
      require(used_[k], "{} '{}' matches none of the model's {}", option_, patterns_[k], names);
    }
  }

 private:
  std::string_view option_;
  std::vector<std::string> patterns_;
  std::vector<bool> used_;
};

}  // namespace quiltsim
