#pragma once

#include <filesystem>

#include "jobs/results/results.h"

namespace quiltsim {

/// The slices of a page's timeline, which make about 2 MB of it.
inline constexpr size_t kReportSlices = 100'000;

/// Reads an earlier run's --json file, and keeps what a comparison shows, as JSON.
std::string read_baseline(const std::filesystem::path& path);

/// The page of one run. `baseline` is empty, or comes from `read_baseline`.
std::string to_html(const Results& results, const std::string& baseline);

/// The Trace Event Format, which Perfetto opens. The run must have kept every span.
std::string to_trace(const Results& results);

}  // namespace quiltsim
