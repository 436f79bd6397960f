#pragma once

#include <filesystem>

#include "jobs/results/results.h"

namespace quiltsim {

/// Reads an earlier run's --json file, and keeps what a comparison shows, as JSON.
std::string read_baseline(const std::filesystem::path& path);

/// The page of one run. `baseline` is empty, or comes from `read_baseline`.
std::string to_html(const Results& results, const std::string& baseline);

/// The Trace Event Format, which Perfetto opens. The run must have kept its timeline.
std::string to_trace(const Results& results);

}  // namespace quiltsim
