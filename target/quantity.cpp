#include "target/quantity.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <vector>

#include "target/error.h"

namespace quiltsim {
namespace {

/// Small units divide, so that `8.81 us` rounds as `8.81e-6` does.
struct UnitName {
  std::string name;
  double multiplier = 1;
  double divisor = 1;
};

std::vector<UnitName> byte_units(const std::string& suffix) {
  std::vector<UnitName> units = {{"B", 1},         {"kB", 1e3},         {"MB", 1e6},
                                 {"GB", 1e9},      {"TB", 1e12},        {"KiB", 0x1p10},
                                 {"MiB", 0x1p20},  {"GiB", 0x1p30},     {"TiB", 0x1p40},
                                 {"Gbit", 1e9, 8}, {"Gibit", 0x1p30, 8}};
  for (UnitName& unit : units) unit.name += suffix;
  return units;
}

std::vector<UnitName> units_of(Dimension dimension) {
  switch (dimension) {
    case Dimension::Size:
      return byte_units("");
    case Dimension::Rate:
      return byte_units("/s");
    case Dimension::Frequency:
      return {{"Hz", 1}, {"kHz", 1e3}, {"MHz", 1e6}, {"GHz", 1e9}};
    case Dimension::Time:
      // The micro sign and the Greek letter look alike.
      return {
          {"s", 1},      {"ms", 1, 1e3}, {"us", 1, 1e6}, {"\u00b5s", 1, 1e6}, {"\u03bcs", 1, 1e6},
          {"ns", 1, 1e9}};
    case Dimension::Count:
      break;
  }
  return {};
}

std::string_view trim(std::string_view text) {
  for (bool trimmed = true; trimmed;) {
    const size_t before = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\u00a0", "\u202f"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
    trimmed = text.size() < before;
  }
  return text;
}

}  // namespace

double parse_quantity(std::string_view text, Dimension dimension) {
  std::string plain(trim(text));
  std::erase(plain, '_');
  if (plain.starts_with('+')) plain.erase(0, 1);
  require(plain.find(',') == std::string::npos,
          "the comma in '{}' is ambiguous; write decimals with a point, and no separators", text);
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  require(error == std::errc{} && std::isfinite(value), "'{}' is not a number", text);
  const std::string_view name = trim(std::string_view(plain).substr(end - plain.data()));
  if (name.empty()) return value;

  std::vector<std::string> names;
  for (const UnitName& unit : units_of(dimension)) {
    if (unit.name == name) return value * unit.multiplier / unit.divisor;
    names.push_back(unit.name);
  }
  require(!names.empty(), "'{}' is not a plain number", text);
  refuse("'{}' has an unknown unit; use {}", text, fmt::join(names, ", "));
}

}  // namespace quiltsim
