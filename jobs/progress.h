#pragma once

#include <functional>
#include <string_view>

namespace quiltsim {

/// Told what is being done, and the share of that work that is done. Any thread may call it. It may
/// throw to stop the job.
using Progress = std::function<void(std::string_view activity, double done)>;

}  // namespace quiltsim
