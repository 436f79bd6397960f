#pragma once

#include <yaml-cpp/yaml.h>

#include <filesystem>

namespace quiltsim {

/// A YAML document whose top level is a map, and the name that messages give it.
struct YamlFile {
  std::string name;
  YAML::Node root;

  /// Both throw InputError.
  static YamlFile read(const std::filesystem::path& path, size_t most_mebibytes = 1);
  static YamlFile parse(const std::string& name, const std::string& text);

  /// `name:line`, to begin a message about `node`.
  std::string place_of(const YAML::Node& node) const;
};

}  // namespace quiltsim
