#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace quiltsim {

/// One row of a user's timings.
struct Measurement {
  std::string place;    ///< File and line, to begin a message.
  std::string subject;  ///< A microbenchmark's name, or the path of a model or program.
  std::optional<std::int64_t> size;
  std::string options;
  double value = 0;
  bool in_seconds = false;  ///< Otherwise in cycles.
};

/// Reads CSV as spreadsheets save it. Without a `decimal_mark`, the file's own numbers must settle
/// what 1,234 means. Throws InputError.
std::vector<Measurement> read_measurements(const std::filesystem::path& path,
                                           std::optional<char> decimal_mark = {});

}  // namespace quiltsim
