#pragma once

#include <cstdint>
#include <string_view>

namespace quiltsim {

enum class Dimension : std::uint8_t { Count, Size, Rate, Frequency, Time };

/// Reads a number with an optional unit, such as `624 KiB`, `5.5 GB/s`, `1.33e9` or `2 us`, as
/// bytes, bytes a second, hertz or seconds. Throws InputError.
double parse_quantity(std::string_view text, Dimension dimension);

}  // namespace quiltsim
