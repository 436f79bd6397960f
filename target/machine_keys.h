#pragma once

#include <set>
#include <variant>

#include "target/machine.h"

namespace quiltsim {

/// One key of a machine, by its dotted name.
struct MachineSetting {
  std::string key;
  std::variant<int64_t, double, bool, std::string> value;
};

/// Every key with its value, in the order of a machine file.
std::vector<MachineSetting> settings_of(const Machine& machine);

/// The value in a form that `set_key` reads back exactly.
std::string value_text(const MachineSetting& setting);

/// Throws InputError for an unknown key, naming the nearest, and for a value outside its range.
void set_key(Machine& machine, std::string_view key, std::string_view text);

/// Gives each key that a file with no base leaves out the value that keeps an older file's machine
/// the same. Throws InputError for a key that has none.
void complete_keys(Machine& machine, const std::set<std::string>& given);

/// Reads true, yes or on, and their opposites. Throws InputError.
bool parse_switch(std::string_view text);

/// Whether `name` holds keys, as `tile` and `tile.matrix` do.
bool is_key_group(std::string_view name);

/// Throws InputError if keys contradict each other.
void check(const Machine& machine);

}  // namespace quiltsim
