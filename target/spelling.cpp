#include "target/spelling.h"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace quiltsim {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t k = 1; k < row.size(); ++k) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(to[k - 1]));
      const size_t replaced = diagonal + (same ? 0 : 1);
      diagonal = row[k];
      row[k] = std::min({replaced, row[k] + 1, row[k - 1] + 1});
    }
  }
  return row.back();
}

size_t mismatch(std::string_view word, std::string_view candidate) {
  if (word.size() > 2 && word != candidate && candidate.starts_with(word)) return 1;
  const size_t whole = edit_distance(word, candidate);
  const size_t dot = candidate.find('.');
  if (dot == std::string_view::npos) return whole;
  return std::min(whole, 1 + mismatch(word, candidate.substr(dot + 1)));
}

}  // namespace

std::string nearest_word(std::string_view word, const std::vector<std::string>& candidates) {
  constexpr size_t kLongestWord = 100;
  const auto nearest = std::ranges::min_element(candidates, {}, [&](const std::string& candidate) {
    return mismatch(word.substr(0, kLongestWord), candidate);
  });
  return nearest == candidates.end() ? "" : *nearest;
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char byte) { return byte < 32 || byte == 127; }, '?');
  return result;
}

}  // namespace quiltsim
