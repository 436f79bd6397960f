#pragma once

#include <filesystem>

#include "jobs/results/results.h"

namespace quiltsim {

/// docs/metrics.md defines every key. `files` lists the tensors only if they are being written.
std::string to_json(const Results& results, bool with_files);

std::string to_json(const Invocation& invocation);
std::string to_json(const Machine& machine);

/// Quotes a JSON string.
std::string json_text(std::string_view text);

/// The per-op table.
std::string to_csv(const Results& results);

/// Quotes a CSV field, and keeps a spreadsheet from taking it for a formula.
std::string csv_text(std::string_view text);

/// One screen.
std::string summary(const Results& results);

/// A checked program's memory, streams, plans and steps.
std::string listing(const Program& program);

/// Where results go. An empty path is not written.
struct ResultPaths {
  std::filesystem::path json;
  std::filesystem::path csv;
  std::filesystem::path plans;
  std::filesystem::path report;
  std::filesystem::path trace;
  std::filesystem::path outputs;  ///< A folder.
};

/// Other outputs may lie in it.
void make_outputs_folder(const ResultPaths& paths);

/// Writes every file in full before it replaces any earlier one. The report compares the run with
/// `baseline`, unless that is empty.
void write_results(const Results& results, const ResultPaths& paths, const std::string& baseline);

}  // namespace quiltsim
