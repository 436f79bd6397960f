#include "jobs/csv_table.h"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <boost/tokenizer.hpp>
#include <fstream>
#include <regex>

#include "target/error.h"

namespace quiltsim {
namespace {

constexpr size_t kLongestNumber = 64;

using Cells = CsvTable::Cells;

std::vector<std::string> lines_of(const std::filesystem::path& path, int most_mebibytes) {
  std::ifstream file(path, std::ios::binary);
  require(file && std::filesystem::is_regular_file(path), "cannot read {}", path.string());
  require(std::filesystem::file_size(path) <= std::uintmax_t{1 << 20} * most_mebibytes,
          "{} is above the limit of {} MiB", path.string(), most_mebibytes);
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

/// The other mark, a space or an apostrophe may separate thousands.
std::optional<double> number_with(std::string text, char mark) {
  static const std::regex pattern(
      R"(\+?((\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?|[1-9]\d{0,2}([, '])\d{3}(\4\d{3})*(\.\d*)?))");
  if (!text.empty() && text.size() <= kLongestNumber && boost::all(text, boost::is_digit()))
    return std::stod(text);
  for (char& letter : text) {
    if (mark == ',' && (letter == ',' || letter == '.')) letter = letter == ',' ? '.' : ',';
  }
  if (text.size() > kLongestNumber || !std::regex_match(text, pattern)) return {};
  std::erase_if(text, boost::is_any_of(", '"));
  return std::stod(text);
}

/// A spreadsheet's error, such as #DIV/0! or #N/A, begins as a comment does.
bool is_blank(const Cells& row) {
  static const std::regex error("#([A-Z/0]{1,16}[!?]|N/?[ADV])");
  return row.empty() || (row[0].starts_with('#') && !std::regex_match(row[0], error));
}

}  // namespace

const std::string& CsvTable::Row::cell(std::string_view column) const {
  static const std::string absent;
  const Cells& names = table_->names_;
  const size_t k = std::ranges::find(names, column) - names.begin();
  return k < std::min(cells_.size(), names.size()) ? cells_[k] : absent;
}

std::optional<double> CsvTable::Row::number(std::string_view column) const {
  const std::string& text = cell(column);
  const std::set<char>& marks = table_->marks_;
  std::optional<char> mark;
  if (marks.size() == 1) mark = *marks.begin();
  if (marks.empty() && table_->separator_ == ',' && !boost::contains(text, ",")) mark = '.';
  const auto point = number_with(text, mark.value_or('.'));
  const auto comma = number_with(text, mark.value_or(','));
  require(!point || !comma || point == comma,
          "'{}' could be {} or {}: give --decimal point or --decimal comma", text,
          point.value_or(0), comma.value_or(0));
  return point ? point : comma;
}

CsvTable::CsvTable(const std::filesystem::path& path, const Format& format,
                   std::optional<char> decimal_mark)
    : path_(path.string()), lines_(lines_of(path, format.most_mebibytes)) {
  require(find_header(format), "{} has no header with {}", path_, format.header);
  for (const Cells* columns : {&format.text_columns, &format.number_columns}) {
    for (const std::string& name : *columns)
      require(std::ranges::count(names_, name) <= 1, "{} has two columns named {}", path_, name);
  }
  bool has_rows = false;
  for (size_t line = header_line_ + 1; line < lines_.size(); ++line) {
    // Only a number with a mark in it can tell which is the decimal one.
    if (has_rows &&
        lines_[line].find_first_of(separator_ == ',' ? ".\"" : ".,") == std::string::npos)
      continue;
    const Row row = row_at(line);
    if (is_blank(row.cells_)) continue;
    has_rows = true;
    for (const std::string& name : format.number_columns) {
      const bool point = number_with(row.cell(name), '.').has_value();
      if (point != number_with(row.cell(name), ',').has_value()) marks_.insert(point ? '.' : ',');
    }
  }
  require(has_rows, "{} has no rows below its header", path_);
  if (decimal_mark) marks_ = {*decimal_mark};
}

bool CsvTable::find_header(const Format& format) {
  const auto has_one_of = [&](const Cells& names) {
    return std::ranges::find_first_of(names_, names) != names_.end();
  };
  for (; header_line_ < lines_.size(); ++header_line_) {
    for (const char separator : {',', ';', '\t'}) {
      names_ = cells_of(boost::to_lower_copy(lines_[header_line_]), separator_ = separator);
      if (std::ranges::all_of(format.needed, has_one_of)) return true;
    }
  }
  return false;
}

CsvTable::Row CsvTable::row_at(size_t line) const {
  Row row;
  row.place = fmt::format("{}:{}", path_, line + 1);
  row.table_ = this;
  row.cells_ = cells_of(lines_[line], separator_);
  return row;
}

void CsvTable::for_each_row(const std::function<void(const Row&)>& visit) const {
  for (size_t line = header_line_ + 1; line < lines_.size(); ++line) {
    const Row row = row_at(line);
    if (is_blank(row.cells_)) continue;
    try {
      require(row.cells_.size() <= names_.size(),
              "the row has more cells than the header; quote any that holds '{}'", separator_);
      visit(row);
    } catch (const InputError& error) {
      refuse("{}: {}", row.place, error.what());
    }
  }
}

}  // namespace quiltsim
