#pragma once

#include <cstdint>
#include <string>

namespace quiltsim {

/// Such as 1,472.
std::string grouped(std::int64_t number);

/// Three digits and an SI prefix, such as 1.33 GHz.
std::string with_prefix(double value, std::string_view unit);

/// `part` over `whole`, such as 12.5%; a dash if `whole` is zero.
std::string percent(double part, double whole);

/// Printable text of at most `width` bytes. The end of a node's name says most, so that is kept.
std::string shortened(std::string_view text, std::size_t width);

}  // namespace quiltsim
