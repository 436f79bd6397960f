#include "jobs/report/page.h"

#include <fmt/core.h>

namespace quiltsim {

std::string web_page(const std::vector<std::string>& scripts, std::string_view json) {
  // In JSON a '<' can only be inside a string. Without any, no name can end the script element.
  std::string data;
  for (const char& letter : json) data += letter == '<' ? "\\u003c" : std::string_view(&letter, 1);
  const auto& files = web_files();
  std::string code;
  for (const char* shared : {"page.js", "charts.js", "tables.js"}) code += files.at(shared);
  for (const std::string& script : scripts) code += files.at(script);
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>quiltsim</title>
<style>{}</style>
<body>
<noscript>This page draws its charts with JavaScript.</noscript>
<script id="data" type="application/json">{}</script>
<script>{}</script>
<script>{}</script>
</body>
</html>
)",
                     files.at("page.css"), data, files.at("chart.min.js"), code);
}

}  // namespace quiltsim
