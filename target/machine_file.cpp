#include "target/machine_file.h"

#include <set>

#include "target/error.h"
#include "target/machine_keys.h"
#include "target/yaml_file.h"

namespace quiltsim {
namespace {

constexpr int kMaxBases = 16;

/// Runs `action`, and begins its complaint with `place`.
template <typename Action>
void at(const std::string& place, Action action) {
  try {
    action();
  } catch (const InputError& error) {
    refuse("{}: {}", place, error.what());
  }
}

/// Sets the keys below `group`, and adds them to `given`.
void read_keys(const YamlFile& file, const YAML::Node& group, const std::string& prefix,
               Machine& machine, std::set<std::string>& given) {
  for (const auto& entry : group) {
    const std::string key = prefix + entry.first.Scalar();
    const std::string place = file.place_of(entry.first);
    const YAML::Node& value = entry.second;
    require(given.insert(key).second, "{}: '{}' is given twice", place, key);
    if (key == "base") continue;
    if (is_key_group(key)) {
      require(value.IsMap() || value.IsNull(), "{}: '{}' is a group of keys, not a value", place,
              key);
      read_keys(file, value, key + '.', machine, given);
    } else {
      at(place, [&] {
        set_key(machine, key, value.Scalar());
        require(value.IsScalar(), "'{}' takes a single value", key);
      });
    }
  }
}

Machine read_machine(const std::string& name, const std::filesystem::path& folder, int depth);

Machine read_machine(const YamlFile& file, int depth) {
  const std::filesystem::path path = file.name;
  Machine machine;
  const YAML::Node base = file.root["base"];
  if (base) {
    const std::string place = file.place_of(base);
    require(base.IsScalar(), "{}: 'base' takes the name of a machine or a file", place);
    require(depth < kMaxBases, "{}: bases form a cycle, or more than {} levels", place, kMaxBases);
    at(place, [&] { machine = read_machine(base.Scalar(), path.parent_path(), depth + 1); });
  }
  machine.name = path.stem().string();
  std::set<std::string> given;
  read_keys(file, file.root, "", machine, given);
  at(file.name, [&] {
    if (!base) complete_keys(machine, given);
    // A file's clock is its machine's own, while an override departs from it.
    if (given.contains("clock_hz") && !given.contains("energy.nominal_clock_hz")) {
      machine.energy.nominal_clock_hz = machine.clock_hz;
    }
    check(machine);
  });
  return machine;
}

Machine read_machine(const std::string& name, const std::filesystem::path& folder, int depth) {
  std::string names;
  for (const auto& [bundled, text] : bundled_machines()) {
    if (bundled == name) return read_machine(YamlFile::parse(name, std::string(text)), depth);
    names += (names.empty() ? "" : ", ") + bundled;
  }
  std::error_code error;
  require(std::filesystem::exists(folder / name, error),
          "machine '{}' is neither a file nor one of {}", name, names);
  return read_machine(YamlFile::read(folder / name), depth);
}

void insert(YAML::Node group, std::string_view key, const std::string& value) {
  const size_t dot = key.find('.');
  YAML::Node entry = group[std::string(key.substr(0, dot))];
  if (dot == std::string_view::npos) {
    entry = value;
  } else {
    insert(entry, key.substr(dot + 1), value);
  }
}

}  // namespace

Machine load_machine(const std::string& name_or_path, const std::vector<std::string>& overrides) {
  return with_overrides(read_machine(name_or_path, {}, 0), overrides);
}

Machine parse_machine(const std::string& name, const std::string& text) {
  return read_machine(YamlFile::parse(name, text), kMaxBases);
}

Machine with_overrides(Machine machine, const std::vector<std::string>& overrides) {
  for (const std::string& setting : overrides) {
    const size_t equals = setting.find('=');
    require(equals != std::string::npos, "'{}' is not of the form KEY=VALUE", setting);
    set_key(machine, setting.substr(0, equals), setting.substr(equals + 1));
  }
  check(machine);
  return machine;
}

std::string to_yaml(const Machine& machine) {
  YAML::Node root(YAML::NodeType::Map);
  for (const MachineSetting& setting : settings_of(machine)) {
    insert(root, setting.key, value_text(setting));
  }
  return YAML::Dump(root) + '\n';
}

}  // namespace quiltsim
