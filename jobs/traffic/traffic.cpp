#include "jobs/traffic/traffic.h"

#include <algorithm>

#include "jobs/job_files.h"
#include "jobs/prepare.h"
#include "jobs/report/floor_plan.h"
#include "jobs/report/page.h"
#include "jobs/report/trace_events.h"
#include "jobs/results/file_batch.h"
#include "jobs/results/text.h"
#include "jobs/traffic/rows.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

using Json = nlohmann::ordered_json;

FabricLoad load_of(std::span<const TrafficRow> rows, const Network& network,
                   const Machine& machine) {
  FabricLoad load(network, machine);
  for (const TrafficRow& row : rows) {
    const auto flits = static_cast<double>(flits_of({row.bytes}, machine));
    row.reads ? load.add(row.peers[0], network.only(row.issuer), row.network, flits)
              : load.add(row.issuer, row.peers, row.network, flits);
    if (row.channel >= 0) load.channel_bytes[row.channel] += static_cast<double>(row.bytes);
  }
  return load;
}

/// Rows overlap, so an engine has as many tracks as it has rows under way.
std::string trace_of(std::span<const TrafficRow> rows, std::span<const Cycles> ends,
                     const Network& network, const Machine& machine) {
  TraceEvents trace(machine.clock_hz);
  std::map<int64_t, std::multimap<Cycles, int64_t>> tracks;  // By engine and by when they are free.
  for (size_t k = 0; k < rows.size(); ++k) {
    const TrafficRow& row = rows[k];
    const int64_t engine = network.send_port(row.issuer, row.network);
    const auto [x, y] = network.position_of(row.issuer);
    auto& free = tracks[engine];
    if (free.empty())
      trace.name_process(engine, fmt::format("Tile {},{}, network {}", x, y, row.network));
    int64_t track = std::ssize(free) + 1;
    if (!free.empty() && free.begin()->first <= row.cycle)
      track = free.extract(free.begin()).mapped();
    free.emplace(ends[k], track);
    const Position peer = network.position_of(row.peers[0]);
    trace.slice(engine, track,
                fmt::format(R"("{} {},{}")", row.reads ? "read" : "write", peer.x, peer.y),
                row.cycle, ends[k], fmt::format(R"("bytes":{})", row.bytes));
  }
  return trace.finish();
}

}  // namespace

TrafficResult traffic(const Job& job) {
  check_files(job);
  const Machine machine = machine_of(job);
  const auto network = network_of(machine);
  const std::vector<TrafficRow> rows = read_traffic(job.model, job.decimal_mark, *network);
  const std::vector<Cycles> ends = time_traffic(rows, *network, machine, job.simulate);
  const Cycles cycles = std::ranges::max(ends);
  Bytes bytes = 0;
  for (const TrafficRow& row : rows) bytes += row.bytes;
  const double seconds = static_cast<double>(cycles) / machine.clock_hz;
  const FabricLoad load = load_of(rows, *network, machine);
  const double busiest = std::ranges::max(load.flits()) / static_cast<double>(cycles);

  Json json = {{"format", 1},
               {"file", job.model.filename().string()},
               {"machine", Json::parse(to_json(machine))},
               {"invocation", Json::parse(to_json(invocation_of(Command::Traffic, job, machine)))},
               {"transfers", rows.size()},
               {"bytes", bytes},
               {"cycles", {{"simulated", cycles}}},
               {"seconds", seconds},
               {"busiest_link_share", busiest},
               {"ends", ends},
               {"floor", floor_json(*network, machine, load, cycles)}};
  TrafficResult result = {
      cycles, json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n',
      fmt::format("{} transfers of {} in all, on {}\nCycles        {} ({})\nRate          {}\n"
                  "Busiest link  {} of the time\n",
                  grouped(std::ssize(rows)), with_prefix(static_cast<double>(bytes), "B"),
                  printable(machine.name), grouped(cycles), with_prefix(seconds, "s"),
                  with_prefix(static_cast<double>(bytes) / seconds, "B/s"), percent(busiest, 1))};
  const ResultPaths& paths = job.reporting.paths;
  FileBatch files;
  if (!paths.json.empty()) files.stage(paths.json, result.json);
  if (!paths.report.empty())
    files.stage(paths.report, web_page({"floor.js", "traffic.js"}, result.json));
  if (!paths.trace.empty()) files.stage(paths.trace, trace_of(rows, ends, *network, machine));
  files.commit();
  return result;
}

}  // namespace quiltsim
