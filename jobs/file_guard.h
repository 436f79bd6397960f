#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace quiltsim {

/// The path that an output named `-` goes to.
inline constexpr std::string_view kStandardOutput = "/dev/stdout";

/// The files of one command. Empty paths are ignored.
class FileGuard {
 public:
  /// `what` names it in a refusal, such as "the model".
  void reads(const std::filesystem::path& file, std::string what);
  void writes(const std::filesystem::path& file, std::string option);
  /// A folder that the command makes if need be. It may replace any file that matches `pattern`.
  void writes_folder(const std::filesystem::path& folder, std::string pattern, std::string option);

  /// Refuses an output that is an input or another output, by any link, or cannot be written.
  void check() const;
  bool writes_anything() const { return !outputs_.empty() || !folders_.empty(); }
  bool writes_standard_output() const;

 private:
  struct Use {
    std::filesystem::path path;
    std::string label;
    std::string pattern;  ///< For a folder.
  };

  void check_file(const Use& output) const;
  void check_folder(const Use& folder) const;

  std::vector<Use> inputs_, outputs_, folders_;
};

}  // namespace quiltsim
