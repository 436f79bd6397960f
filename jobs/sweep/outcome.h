#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace quiltsim {

struct Results;

enum class Status : std::uint8_t { Ok, DoesNotFit, Error, OverLimit, Screened };
std::string_view name_of(Status status);

/// What became of one point.
struct Outcome {
  Status status = Status::Error;
  std::string message;
  std::string bottleneck;
  std::map<std::string, double> figures;  ///< Those of `figure_names` that it reached.

  /// A command that generates text counts its tokens as samples.
  double for_a_sample(const std::string& name) const {
    return figures.at(name) / figures.at("samples");
  }
};

/// The numeric columns of results.csv.
std::vector<std::string> figure_names();

Outcome outcome_of(const Results& results);

std::string to_json(const Outcome& outcome);
/// Nothing if the text is damaged.
std::optional<Outcome> parse_outcome(const std::string& text);

/// A folder with one small file for each finished run, named by its fingerprint. Any number of
/// processes can share it.
class OutcomeStore {
 public:
  explicit OutcomeStore(std::filesystem::path folder);

  /// Nothing if the file is absent or damaged.
  std::optional<Outcome> find(const std::string& key) const;
  /// Listing the folder also makes a network file system notice what other computers wrote.
  std::set<std::string> keys() const;
  void save(const std::string& key, const Outcome& outcome) const;
  void forget(const std::string& key) const;

 private:
  std::filesystem::path file_of(const std::string& key) const { return folder_ / (key + ".json"); }

  std::filesystem::path folder_;
};

}  // namespace quiltsim
