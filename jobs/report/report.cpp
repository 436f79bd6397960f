#include "jobs/report/report.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "jobs/report/page.h"
#include "jobs/results/writers.h"
#include "simulator/step_walk.h"

namespace quiltsim {
namespace {

using Json = nlohmann::json;

/// More than a browser draws smoothly. A run that is longer repeats itself.
constexpr size_t kMostSpans = 12000;
constexpr int kMostJsonLevels = 16;

Json timeline_json(const Timing& timing) {
  std::vector<std::pair<size_t, Span>> spans;
  for (size_t chip = 0; chip < timing.timelines.size(); ++chip) {
    for (const Slice& slice : timing.timelines[chip].front.slices()) {
      spans.emplace_back(chip, slice.span);
    }
  }
  std::ranges::stable_sort(spans, {}, [](const auto& entry) { return entry.second.start; });
  Json list = Json::array();
  for (const auto& [chip, span] : std::span(spans).first(std::min(spans.size(), kMostSpans))) {
    list.push_back({chip, span.row.value, name_of(span.kind), span.start, span.end});
  }
  return {{"spans", list}, {"whole", spans.size() <= kMostSpans}};
}

/// What the tiles receive over the exchange for each row, on all chips.
std::vector<double> received_bytes(const Program& program) {
  Table<TransferId, Bytes> of_transfer;
  for (const Transfer& transfer : program.transfers) {
    of_transfer.push_back(activity_of(transfer).received_bytes);
  }
  Table<RowId, double> bytes(program.rows.size());
  for (const ChipProgram& chip : program.chips) {
    for_each_executed_step(program, chip.main, [&](const Step& step) {
      const auto* exchange = std::get_if<ExchangeStep>(&step.action);
      if (exchange == nullptr) return;
      for (const Move& move : exchange->moves) {
        bytes[step.row] += static_cast<double>(of_transfer[move.transfer]) * program.replicas;
      }
    });
  }
  return bytes;
}

Json tile_times_json(const Timing& timing, Cycles TileUse::* part) {
  Json cycles = Json::array();
  for (const auto& chip : timing.tiles) {
    for (const TileUse& tile : chip) cycles.push_back(tile.*part);
  }
  return cycles;
}

/// What the page shows beyond the result JSON.
Json detail_json(const Results& results) {
  const MemoryUse& memory = fullest_memory(results.program);
  Json live = Json::array();
  for (const auto& [row, bytes] : memory.timeline) live.push_back({row.value, bytes});
  Json detail = {{"tile_bytes", memory.tile_bytes},
                 {"code_bytes", memory.code_bytes},
                 {"live", live},
                 {"budget", results.memory_budget},
                 {"misfit", results.misfit}};
  if (!results.timing) return detail;
  detail["timeline"] = timeline_json(*results.timing);
  detail["received_bytes"] = received_bytes(results.program);
  detail["tile_compute"] = tile_times_json(*results.timing, &TileUse::compute);
  detail["tile_exchange"] = tile_times_json(*results.timing, &TileUse::exchange);
  return detail;
}

Json comparable_part(const Json& run) {
  const auto number = [&](const char* pointer) {
    return run.at(Json::json_pointer(pointer)).get<double>();
  };
  Json ops = Json::array();
  for (const Json& op : run.at("ops")) {
    ops.push_back({{"name", op.at("name").get<std::string>()},
                   {"pass", op.at("pass").get<std::string>()},
                   {"simulated_cycles", op.at("simulated_cycles").get<double>()}});
  }
  Json part = {
      {"model", run.at("model").get<std::string>()}, {"machine", run.at("machine")}, {"ops", ops}};
  for (const char* pointer :
       {"/seconds", "/samples_per_second", "/utilisation", "/cycles/simulated", "/machine/clock_hz",
        "/energy_joules/total", "/area_mm2/total", "/memory/peak_tile_bytes"}) {
    part[Json::json_pointer(pointer)] = number(pointer);
  }
  return part;
}

}  // namespace

std::string read_baseline(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  require(stream.is_open(), "cannot read {}: {}", path.string(), std::strerror(errno));
  require(!std::filesystem::is_directory(path), "{} is a folder", path.string());
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json&) {
    require(depth <= kMostJsonLevels, "{} is nested too deeply for a result", path.string());
    return true;
  };
  try {
    Json part = comparable_part(Json::parse(stream, limit_depth));
    part["file"] = path.filename();
    return part.dump(-1, ' ', false, Json::error_handler_t::replace);
  } catch (const Json::exception& error) {
    refuse("{} is not the --json file of a simulated run: {}", path.string(), error.what());
  }
}

std::string to_html(const Results& results, const std::string& baseline) {
  const std::string detail =
      detail_json(results).dump(-1, ' ', false, Json::error_handler_t::replace);
  return web_page("run.js",
                  fmt::format(R"({{"run":{},"detail":{},"baseline":{}}})", to_json(results, false),
                              detail, baseline.empty() ? "null" : baseline));
}

}  // namespace quiltsim
