#include "jobs/results/text.h"

#include <fmt/core.h>

#include <array>

#include "target/spelling.h"

namespace quiltsim {

std::string grouped(std::int64_t number) {
  std::string text = std::to_string(number);
  const int sign = number < 0 ? 1 : 0;
  for (auto at = std::ssize(text) - 3; at > sign; at -= 3) text.insert(at, 1, ',');
  return text;
}

std::string with_prefix(double value, std::string_view unit) {
  constexpr std::array kPrefixes = {"n", "u", "m", "", "k", "M", "G", "T", "P"};
  size_t prefix = 3;
  for (; value >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  for (; value > 0 && value < 0.9995 && prefix > 0; --prefix) value *= 1000;
  return fmt::format("{:.3g} {}{}", value, kPrefixes[prefix], unit);
}

std::string percent(double part, double whole) {
  return whole == 0 ? "-" : fmt::format("{:.1f}%", 100 * part / whole);
}

std::string shortened(std::string_view text, std::size_t width) {
  if (text.size() <= width) return printable(text);
  text.remove_prefix(text.size() - (width - 3));
  while (!text.empty() && (text[0] & 0xc0) == 0x80) text.remove_prefix(1);  // Half a character.
  return "..." + printable(text);
}

}  // namespace quiltsim
