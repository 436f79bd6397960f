#include "jobs/report/report.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "jobs/report/floor_plan.h"
#include "jobs/report/page.h"
#include "jobs/results/writers.h"
#include "simulator/step_walk.h"

namespace quiltsim {
namespace {

using Json = nlohmann::json;

constexpr int kMostJsonLevels = 16;

/// Seven numbers for each slice: its gap from the last one, its row, its cycles of each kind, and
/// the gaps within it.
Json json_of(const Lane& whole, size_t most_slices) {
  // A trace of the same run needs every span.
  Lane merged(most_slices);
  const bool too_long = whole.grain() == 0 && whole.slices().size() > most_slices;
  for (size_t k = 0; too_long && k < whole.slices().size(); ++k) merged.add(whole.slices()[k].span);
  const Lane& lane = too_long ? merged : whole;
  std::vector<Cycles> numbers;
  Cycles end = 0;
  for (const auto& [span, longest, cycles] : lane.slices()) {
    numbers.insert(numbers.end(), {span.start - end, span.row.value});
    numbers.insert(numbers.end(), cycles.begin(), cycles.end());
    numbers.push_back(span.end - span.start - std::reduce(cycles.begin(), cycles.end()));
    end = span.end;
  }
  return {{"grain", lane.grain()}, {"slices", numbers}};
}

Json timeline_json(const Timing& timing) {
  const size_t most = kReportSlices / std::max<size_t>(1, timing.timelines.size());
  Json list = Json::array();
  for (const auto& [front, background] : timing.timelines) {
    Json ports = Json::object();
    for (const auto& [port, lane] : background) {
      ports[std::string(name_of(port))] = json_of(lane, most);
    }
    list.push_back({{"front", json_of(front, most)}, {"background", ports}});
  }
  return list;
}

Json splits_json(const Program& program) {
  Json rows = Json::array();
  for (const Row& row : program.rows) {
    Json splits = Json::array();
    for (const Split& split : row.splits) {
      Json axes = Json::array();
      for (const auto& [name, extent, chunk, slab, summed] : split.axes) {
        axes.push_back({name, extent, chunk, slab, summed});
      }
      splits.push_back({{"kernel", split.kernel}, {"tiles", split.tiles}, {"axes", axes}});
    }
    rows.push_back(std::move(splits));
  }
  return rows;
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
                 {"splits", splits_json(results.program)},
                 {"budget", results.memory_budget},
                 {"misfit", results.misfit}};
  if (!results.timing) return detail;
  detail["timeline"] = timeline_json(*results.timing);
  detail["floor"] = floor_json(results.program, results.machine, results.timing->cycles);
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
  part["chips"] = std::max<size_t>(1, run.at("scaling").at("idle_cycles").size());
  if (run.contains("invocation")) {
    const Json& invocation = run.at("invocation");
    part["invocation"] = {{"command", invocation.at("command").get<std::string>()},
                          {"model_path", invocation.at("model_path").get<std::string>()},
                          {"options", invocation.at("options").get<std::vector<std::string>>()}};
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
  return web_page(
      {"op.js", "timeline.js", "memory.js", "comparison.js", "floor.js", "generation.js", "run.js"},
      fmt::format(R"({{"run":{},"detail":{},"baseline":{}}})", to_json(results, false), detail,
                  baseline.empty() ? "null" : baseline));
}

}  // namespace quiltsim
