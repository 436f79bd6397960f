#include "compiler/plan/cost_file.h"

#include <algorithm>

#include "target/machine_keys.h"
#include "target/quantity.h"
#include "target/yaml_file.h"

namespace quiltsim {
namespace {

constexpr int kFormat = 2;
constexpr double kLargestCoefficient = 1e6;

std::map<std::string, std::string> timing_keys(const Machine& machine) {
  std::map<std::string, std::string> keys;
  for (const MachineSetting& setting : settings_of(machine)) {
    const std::string& key = setting.key;
    if (key == "name" || key == "chips" || key.starts_with("area.") || key.starts_with("energy.")) {
      continue;
    }
    keys[key] = value_text(setting);
  }
  return keys;
}

CostModel coefficients_in(const YAML::Node& map) {
  require(map.size() == kFeatures, "it has {} coefficients, and this release has {}", map.size(),
          kFeatures);
  CostModel costs;
  for (size_t k = 0; k < kFeatures; ++k) {
    const std::string name(name_of(static_cast<Feature>(k)));
    require(map[name].IsDefined(), "it has no coefficient '{}'", name);
    const double value = parse_quantity(map[name].as<std::string>(), Dimension::Count);
    require(value >= 0 && value <= kLargestCoefficient, "{} is {}, but must be from 0 to {}", name,
            value, kLargestCoefficient);
    costs.coefficients.values[k] = value;
  }
  return costs;
}

/// The bundled machines of its time had other values for these keys. Features are scaled by the
/// machine's keys, so the coefficients still hold.
void migrate_format_1(CostFile& file) {
  for (const char* key :
       {"exchange.run_cycles", "host.bytes_per_second", "remote.capacity_bytes"}) {
    file.machine.erase(key);
  }
}

}  // namespace

CostFile read_costs(const std::filesystem::path& path) {
  const YamlFile file = YamlFile::read(path);
  const YAML::Node& root = file.root;
  try {
    require(root["format"] && root["coefficients"] && root["machine"],
            "a cost file has the keys format, coefficients and machine");
    const int format = root["format"].as<int>();
    require(format >= 1 && format <= kFormat, "this release reads cost files of formats 1 to {}",
            kFormat);
    CostFile costs = {file.name, coefficients_in(root["coefficients"]),
                      root["machine"].as<std::map<std::string, std::string>>()};
    require(costs.machine.contains("tiles"), "it does not describe its machine");
    if (format == 1) migrate_format_1(costs);
    return costs;
  } catch (const InputError& error) {
    refuse("{}: {}. 'quiltsim calibrate' writes a new one", file.name, error.what());
  } catch (const YAML::Exception&) {
    refuse("{}: format takes a whole number; coefficients and machine take keys with one value",
           file.name);
  }
}

std::string costs_to_yaml(const CostModel& costs, const Machine& machine) {
  YAML::Emitter out;
  out << YAML::BeginMap << "format" << kFormat << "coefficients" << YAML::BeginMap;
  for (size_t k = 0; k < kFeatures; ++k) {
    out << std::string(name_of(static_cast<Feature>(k)))
        << fmt::format("{}", costs.coefficients.values[k]);
  }
  out << YAML::EndMap << "machine" << timing_keys(machine) << YAML::EndMap;
  return std::string(out.c_str()) + '\n';
}

void require_made_for(const CostFile& file, const Machine& machine) {
  for (const auto& [key, value] : timing_keys(machine)) {
    const auto found = file.machine.find(key);
    // A key that is younger than the file says nothing against it.
    const std::string& theirs = found == file.machine.end() ? value : found->second;
    require(theirs == value,
            "{} was made for another machine: {} is {} there, and {} here. Run 'quiltsim "
            "calibrate' with this --machine and --set",
            file.path, key, theirs, value);
  }
}

}  // namespace quiltsim
