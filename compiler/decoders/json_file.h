#pragma once

#include <nlohmann/json.hpp>

#include "target/error.h"

namespace quiltsim {

/// Throws InputError unless the text is a JSON object of modest depth.
inline nlohmann::json parse_json_object(std::string_view text) {
  using Json = nlohmann::json;
  constexpr int kMostLevels = 16;
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    require(depth <= kMostLevels, "its JSON is nested too deeply");
    return true;
  };
  Json json = Json::parse(text, limit_depth, false);
  require(json.is_object(), "it holds no valid JSON object");
  return json;
}

}  // namespace quiltsim
