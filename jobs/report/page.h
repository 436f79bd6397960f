#pragma once

#include <map>
#include <string>
#include <vector>

namespace quiltsim {

/// A page that needs no other file. `scripts` name files in web/, which draw `json`.
std::string web_page(const std::vector<std::string>& scripts, std::string_view json);

/// The text of the files in web/, and of the chart library, by name.
const std::map<std::string, std::string_view>& web_files();

}  // namespace quiltsim
