#pragma once

#include <string_view>

namespace quiltsim {

/// After a quantised weight's name, this names its scales.
inline constexpr std::string_view kScalesSuffix = "#scales";

}  // namespace quiltsim
