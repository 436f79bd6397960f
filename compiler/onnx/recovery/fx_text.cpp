#include "compiler/onnx/recovery/fx_text.h"

#include <algorithm>
#include <cctype>
#include <sstream>

namespace quiltsim {
namespace {

std::string identifier_at(std::string_view text, size_t first) {
  const auto is_part = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return {text.begin() + first, std::find_if_not(text.begin() + first, text.end(), is_part)};
}

}  // namespace

std::vector<StateEntry> parse_signature(const std::string& text) {
  const std::map<std::string, TensorRole> roles = {{"PARAMETER", TensorRole::Parameter},
                                                   {"BUFFER", TensorRole::Buffer},
                                                   {"CONSTANT_TENSOR", TensorRole::Constant}};
  std::vector<StateEntry> entries;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const size_t colon = line.find(": ");
    if (colon == line.npos) continue;
    const auto role = roles.find(identifier_at(line, colon + 2));
    const std::vector<std::string> targets = parse_names(line);
    if (role == roles.end() || targets.empty() || targets[0].empty()) continue;
    entries.push_back({line.substr(0, colon), targets[0], role->second});
  }
  return entries;
}

FxCall parse_fx_call(std::string_view text) {
  constexpr std::string_view kLibrary = "torch.ops.aten.";
  if (!text.starts_with('%')) return {};
  FxCall call{identifier_at(text, 1)};
  if (const size_t at = text.find(kLibrary); at != text.npos) {
    call.function = identifier_at(text, at + kLibrary.size());
  }
  for (size_t at = text.find('%', 1); at != text.npos; at = text.find('%', at + 1)) {
    call.operands.push_back(identifier_at(text, at + 1));
  }
  return call;
}

std::vector<std::string> parse_names(std::string_view text) {
  std::vector<std::string> names;
  for (size_t open = text.find('\''); open != text.npos;) {
    const size_t close = text.find('\'', open + 1);
    if (close == text.npos) break;
    names.emplace_back(text.substr(open + 1, close - open - 1));
    open = text.find('\'', close + 1);
  }
  return names;
}

std::string_view unnumbered(std::string_view name) {
  const size_t last = name.find_last_not_of("0123456789");
  const bool numbered = last != name.npos && last + 1 < name.size() && name[last] == '_';
  return numbered ? name.substr(0, last) : name;
}

}  // namespace quiltsim
