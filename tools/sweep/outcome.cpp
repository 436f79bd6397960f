#include "tools/sweep/outcome.h"

#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "target/atomic_file.h"
#include "tools/cli/commands.h"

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

std::string cause_of(const Exit& exit) {
  if (exit.status > 128) return fmt::format("ended by a signal: {}", strsignal(exit.status - 128));
  constexpr std::string_view kPrefix = "quiltsim: ";
  const std::string line = exit.errors.substr(0, exit.errors.find('\n'));
  if (line.empty()) return fmt::format("ended with status {}", exit.status);
  return line.substr(line.starts_with(kPrefix) ? kPrefix.size() : 0);
}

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

Outcome outcome_of(const Exit& exit) {
  const auto status = static_cast<ExitStatus>(exit.status);
  Outcome outcome = {Status::Ok};
  if (status != ExitStatus::Done) {
    outcome = {status == ExitStatus::DoesNotFit ? Status::DoesNotFit : Status::Error,
               cause_of(exit)};
  }
  if (outcome.status == Status::Error || exit.output.empty()) return outcome;
  Json run;
  std::istringstream(exit.output) >> run;  // The summary follows it.
  outcome.bottleneck = run.value("bottleneck", "");
  for (const auto& [name, place] : kFigures) {
    const Json& figure = run[Json::json_pointer(place)];
    if (figure.is_number()) outcome.figures[name] = figure;
  }
  return outcome;
}

OutcomeStore::OutcomeStore(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  require(!error, "cannot make the folder {}: {}", folder_.string(), error.message());
}

std::optional<Outcome> OutcomeStore::find(const std::string& key) const {
  std::ifstream stream(file_of(key));
  if (!stream) return std::nullopt;
  try {
    const Json json = Json::parse(stream);
    for (const Status status : {Status::Ok, Status::DoesNotFit, Status::Error}) {
      if (json.at("status") != name_of(status)) continue;
      return Outcome{status, json.at("message"), json.at("bottleneck"), json.at("figures")};
    }
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::set<std::string> OutcomeStore::keys() const {
  std::set<std::string> keys;
  for (const auto& file : std::filesystem::directory_iterator(folder_))
    keys.insert(file.path().stem());
  return keys;
}

void OutcomeStore::save(const std::string& key, const Outcome& outcome) const {
  const Json json = {{"status", name_of(outcome.status)},
                     {"message", outcome.message},
                     {"bottleneck", outcome.bottleneck},
                     {"figures", outcome.figures}};
  write_file(file_of(key), json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n');
}

void OutcomeStore::forget(const std::string& key) const { std::filesystem::remove(file_of(key)); }

}  // namespace quiltsim
