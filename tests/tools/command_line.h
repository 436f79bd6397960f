#pragma once

#include <nlohmann/json.hpp>

#include "jobs/job.h"
#include "support/scratch.h"
#include "tools/cli/commands.h"

namespace quiltsim {

/// Runs commands in this process, with a folder for their files.
class CommandLineTest : public testing::Test {
 protected:
  int call(const Arguments& arguments) {
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const ExitStatus status = run_command_line(arguments);
    out_ = testing::internal::GetCapturedStdout();
    error_ = testing::internal::GetCapturedStderr();
    return static_cast<int>(status);
  }

  std::string path(const std::string& name) const { return scratch_.path(name); }
  nlohmann::json json() const { return nlohmann::json::parse(scratch_.read("json")); }

  Scratch scratch_;
  std::string out_;
  std::string error_;
};

}  // namespace quiltsim
