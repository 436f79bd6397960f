#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace quiltsim {

/// A table as people and spreadsheets save it: with commas, semicolons or tabs, any line ends, a
/// byte-order mark, lines above the header, and either decimal mark.
class CsvTable {
 public:
  using Cells = std::vector<std::string>;

  struct Format {
    /// The header is the first line that has a name from each of these lists, in any case.
    std::vector<Cells> needed;
    std::string_view header;  ///< In words, for a file that has none.
    Cells text_columns, number_columns;
    int most_mebibytes = 1;
  };

  class Row {
   public:
    /// Empty if the column is absent.
    const std::string& cell(std::string_view column) const;
    /// Empty if the cell holds no number from 0 up. Throws InputError if it could be two.
    std::optional<double> number(std::string_view column) const;

    std::string place;  ///< FILE:LINE.

   private:
    friend CsvTable;
    const CsvTable* table_ = nullptr;
    Cells cells_;
  };

  /// Throws InputError. Without `decimal_mark`, takes the one that the whole file allows.
  CsvTable(const std::filesystem::path& path, const Format& format,
           std::optional<char> decimal_mark);

  /// Puts the row's place in front of an InputError that `visit` throws.
  void for_each_row(const std::function<void(const Row&)>& visit) const;

 private:
  bool find_header(const Format& format);
  Row row_at(size_t line) const;

  std::string path_;
  std::vector<std::string> lines_;
  size_t header_line_ = 0;
  char separator_ = ',';
  Cells names_;
  std::set<char> marks_;  ///< The decimal marks that the user gave, or that some number needs.
};

}  // namespace quiltsim
