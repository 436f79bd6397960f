#include <fmt/format.h>

#include "jobs/results/op_table.h"
#include "jobs/results/writers.h"

namespace quiltsim {

std::string csv_text(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  const bool formula =
      first != text.npos && std::string_view("=+-@").find(text[first]) != text.npos;
  std::string field = formula ? "\"'" : "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

std::string to_csv(const Results& results) {
  const Overloaded format = {[](const std::string& text) { return csv_text(text); },
                             [](const std::vector<std::string>& list) {
                               return csv_text(fmt::format("{}", fmt::join(list, " ")));
                             },
                             [](auto number) { return fmt::format("{}", number); }};
  std::vector<std::vector<std::string>> lines(results.program.rows.size() + 1);
  for (const auto& [name, cells] : op_table(results).columns) {
    lines[0].push_back(name);
    for (size_t k = 0; k < cells.size(); ++k) lines[k + 1].push_back(std::visit(format, cells[k]));
  }
  std::string text;
  for (const auto& line : lines) text += fmt::format("{}\n", fmt::join(line, ","));
  return text;
}

}  // namespace quiltsim
