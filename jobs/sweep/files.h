#pragma once

#include "jobs/sweep/tables.h"

namespace quiltsim {

/// The files that a sweep of the study writes in its folder.
std::vector<std::string> sweep_file_names(const Study& study);

/// Writes them, and removes the tables that only an earlier form of the study had.
void write_sweep_files(const Study& study, const SweepTables& tables,
                       const std::filesystem::path& folder);

}  // namespace quiltsim
