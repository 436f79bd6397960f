#include "jobs/sweep/outcome.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "jobs/results/writers.h"
#include "target/atomic_file.h"

namespace quiltsim {
namespace {

using Json = nlohmann::json;

/// Each figure, and its place in a run's JSON.
constexpr std::pair<const char*, const char*> kFigures[] = {
    {"simulated_cycles", "/cycles/simulated"},
    {"estimated_cycles", "/cycles/estimated"},
    {"seconds", "/seconds"},
    {"samples", "/samples"},
    {"samples_per_second", "/samples_per_second"},
    {"energy_joules", "/energy_joules/total"},
    {"power_watts", "/power_watts"},
    {"area_mm2", "/area_mm2/total"},
    {"utilisation", "/utilisation"},
    {"peak_tile_bytes", "/memory/peak_tile_bytes"},
    {"compute_cycles", "/cycles/compute"},
    {"exchange_cycles", "/cycles/exchange"},
    {"sync_cycles", "/cycles/sync"},
    {"off_chip_cycles", "/cycles/off_chip"},
    {"recomputed_ops", "/recompute/ops"},
};

}  // namespace

std::string_view name_of(Status status) {
  constexpr std::array kNames = {"ok", "does-not-fit", "error", "over-limit", "screened"};
  return kNames.at(static_cast<size_t>(status));
}

std::vector<std::string> figure_names() {
  std::vector<std::string> names;
  for (const auto& [name, place] : kFigures) names.emplace_back(name);
  return names;
}

Outcome outcome_of(const Results& results) {
  Json run = Json::parse(to_json(results, false));
  Outcome outcome = {.status = Status::Ok, .bottleneck = run.value("bottleneck", "")};
  for (const auto& [name, place] : kFigures) {
    const Json& figure = run[Json::json_pointer(place)];
    if (figure.is_number()) outcome.figures[name] = figure;
  }
  return outcome;
}

std::string to_json(const Outcome& outcome) {
  const Json json = {{"status", name_of(outcome.status)},
                     {"message", outcome.message},
                     {"bottleneck", outcome.bottleneck},
                     {"figures", outcome.figures}};
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::optional<Outcome> parse_outcome(const std::string& text) {
  try {
    const Json json = Json::parse(text);
    for (const Status status : {Status::Ok, Status::DoesNotFit, Status::Error}) {
      if (json.at("status") != name_of(status)) continue;
      return Outcome{status, json.at("message"), json.at("bottleneck"), json.at("figures")};
    }
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

OutcomeStore::OutcomeStore(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  require(!error, "cannot make the folder {}: {}", folder_.string(), error.message());
}

std::optional<Outcome> OutcomeStore::find(const std::string& key) const {
  std::ifstream stream(file_of(key));
  if (!stream) return std::nullopt;
  return parse_outcome({std::istreambuf_iterator<char>(stream), {}});
}

std::set<std::string> OutcomeStore::keys() const {
  std::set<std::string> keys;
  for (const auto& file : std::filesystem::directory_iterator(folder_))
    keys.insert(file.path().stem());
  return keys;
}

void OutcomeStore::save(const std::string& key, const Outcome& outcome) const {
  write_file(file_of(key), to_json(outcome));
}

void OutcomeStore::forget(const std::string& key) const { std::filesystem::remove(file_of(key)); }

}  // namespace quiltsim
