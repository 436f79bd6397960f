#pragma once

#include <map>
#include <string>

namespace quiltsim {

/// A page that needs no other file. `script` names a file in web/, which draws `json`.
std::string web_page(const std::string& script, std::string_view json);

/// The text of the files in web/, and of the chart library, by name.
const std::map<std::string, std::string_view>& web_files();

}  // namespace quiltsim
