#pragma once

#include <cstdint>

namespace quiltsim {

/// A way off a chip: to the host, to its remote memory, or to another chip.
enum class Port : std::uint8_t { Host, Remote, Link };

}  // namespace quiltsim
