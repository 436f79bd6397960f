#pragma once

#include <map>

#include "target/machine.h"

namespace quiltsim {

/// Reads a bundled machine or a YAML file, then applies overrides of the form KEY=VALUE.
Machine load_machine(const std::string& name_or_path,
                     const std::vector<std::string>& overrides = {});

/// Reads what `to_yaml` wrote. It opens no other file, so `base` is refused.
Machine parse_machine(const std::string& name, const std::string& text);

Machine with_overrides(Machine machine, const std::vector<std::string>& overrides);

/// A machine file with every key, which reads back as the same machine.
std::string to_yaml(const Machine& machine);

/// The text of each file in configs/machines, by name.
const std::map<std::string, std::string_view>& bundled_machines();

}  // namespace quiltsim
