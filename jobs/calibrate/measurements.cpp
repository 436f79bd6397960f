#include "jobs/calibrate/measurements.h"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <boost/tokenizer.hpp>
#include <cmath>
#include <fstream>
#include <map>
#include <regex>
#include <set>

#include "target/error.h"
#include "target/types.h"

namespace quiltsim {
namespace {

constexpr std::uintmax_t kMostBytes = 1 << 20;
constexpr size_t kLongestNumber = 64;

using Cells = std::vector<std::string>;

std::vector<std::string> lines_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  require(file && std::filesystem::is_regular_file(path), "cannot read {}", path.string());
  require(std::filesystem::file_size(path) <= kMostBytes, "{} is above the limit of 1 MiB",
          path.string());
  std::string text(std::istreambuf_iterator<char>(file), {});
  require(text.find('\0') == std::string::npos, "{} is not UTF-8 text: save it as CSV UTF-8",
          path.string());
  boost::erase_all(text, "\xEF\xBB\xBF");
  for (const char* space : {"\xC2\xA0", "\xE2\x80\xAF"}) boost::replace_all(text, space, " ");
  boost::replace_all(text, "\r\n", "\n");
  std::vector<std::string> lines;
  return boost::split(lines, text, boost::is_any_of("\r\n"));
}

Cells cells_of(const std::string& line, char separator) {
  using Separator = boost::escaped_list_separator<char>;
  Cells cells;
  for (const std::string& cell : boost::tokenizer(line, Separator('\0', separator, '"'))) {
    cells.push_back(boost::trim_copy(cell));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

struct Header {
  size_t line = 0;
  char separator = ',';
  Cells names;

  bool has(const std::string& name) const { return std::ranges::count(names, name) > 0; }
  std::string cell(const Cells& row, const std::string& name) const {
    const size_t column = std::ranges::find(names, name) - names.begin();
    return column < std::min(row.size(), names.size()) ? row[column] : "";
  }
};

std::optional<Header> find_header(const std::vector<std::string>& lines) {
  for (size_t line = 0; line < lines.size(); ++line) {
    for (const char separator : {',', ';', '\t'}) {
      const Header header{line, separator, cells_of(boost::to_lower_copy(lines[line]), separator)};
      if ((header.has("benchmark") || header.has("model")) &&
          (header.has("cycles") || header.has("seconds"))) {
        return header;
      }
    }
  }
  return {};
}

/// The other mark, a space or an apostrophe may separate thousands.
std::optional<double> number_with(std::string text, char mark) {
  static const std::regex pattern(
      R"(\+?((\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?|[1-9]\d{0,2}([, '])\d{3}(\4\d{3})*(\.\d*)?))");
  for (char& letter : text) {
    if (mark == ',' && (letter == ',' || letter == '.')) letter = letter == ',' ? '.' : ',';
  }
  if (text.size() > kLongestNumber || !std::regex_match(text, pattern)) return {};
  std::erase_if(text, boost::is_any_of(", '"));
  return std::stod(text);
}

/// Reads numbers by the one decimal mark that the whole file allows.
class Numbers {
 public:
  explicit Numbers(std::optional<char> mark) : given_(mark) {}

  void observe(const std::string& text) {
    const bool point = number_with(text, '.').has_value();
    if (point != number_with(text, ',').has_value()) marks_.insert(point ? '.' : ',');
  }

  double read(const std::string& text, char separator) const {
    std::optional<char> mark = given_;
    if (!mark && marks_.size() == 1) mark = *marks_.begin();
    if (!mark && marks_.empty() && separator == ',' && !boost::contains(text, ",")) mark = '.';
    const auto point = number_with(text, mark.value_or('.'));
    const auto comma = number_with(text, mark.value_or(','));
    require(!point || !comma || point == comma,
            "'{}' could be {} or {}: give --decimal point or --decimal comma", text,
            point.value_or(0), comma.value_or(0));
    const double value = point.value_or(comma.value_or(0));
    require(value > 0, "'{}' is not a positive number", text);
    return value;
  }

 private:
  std::optional<char> given_;
  std::set<char> marks_;
};

Measurement measurement_of(const Cells& row, const Header& header, const Numbers& numbers) {
  require(row.size() <= header.names.size(),
          "the row has more cells than the header; quote any that holds '{}'", header.separator);
  const auto either = [&](const char* first, const char* second) {
    require(header.cell(row, first).empty() != header.cell(row, second).empty(),
            "a row needs either {} or {}", first, second);
    return header.cell(row, first) + header.cell(row, second);
  };
  Measurement measurement{.subject = either("benchmark", "model"),
                          .options = header.cell(row, "options"),
                          .in_seconds = header.cell(row, "cycles").empty()};
  measurement.value = numbers.read(either("cycles", "seconds"), header.separator);
  if (const std::string text = header.cell(row, "size"); !text.empty()) {
    const double size = numbers.read(text, header.separator);
    require(size == std::floor(size) && size <= kMaxElements,
            "the size '{}' is not a whole number up to 2^40", text);
    measurement.size = static_cast<int64_t>(size);
  }
  return measurement;
}

}  // namespace

std::vector<Measurement> read_measurements(const std::filesystem::path& path,
                                           std::optional<char> decimal_mark) {
  const std::vector<std::string> lines = lines_of(path);
  const std::optional<Header> header = find_header(lines);
  require(header.has_value(), "{} has no header with benchmark or model, and cycles or seconds",
          path.string());
  for (const char* name : {"benchmark", "model", "size", "options", "cycles", "seconds"}) {
    require(std::ranges::count(header->names, name) <= 1, "{} has two columns named {}",
            path.string(), name);
  }
  std::map<size_t, Cells> rows;
  Numbers numbers(decimal_mark);
  for (size_t line = header->line + 1; line < lines.size(); ++line) {
    const Cells row = cells_of(lines[line], header->separator);
    if (row.empty() || row[0].starts_with('#')) continue;
    for (const char* name : {"size", "cycles", "seconds"}) numbers.observe(header->cell(row, name));
    rows[line + 1] = row;
  }
  require(!rows.empty(), "{} has no rows below its header", path.string());
  std::vector<Measurement> measurements;
  for (const auto& [line, row] : rows) {
    const std::string place = fmt::format("{}:{}", path.string(), line);
    try {
      measurements.emplace_back(measurement_of(row, *header, numbers)).place = place;
    } catch (const InputError& error) {
      refuse("{}: {}", place, error.what());
    }
  }
  return measurements;
}

}  // namespace quiltsim
