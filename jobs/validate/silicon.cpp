#include "jobs/validate/silicon.h"

#include <algorithm>
#include <cmath>

#include "jobs/prepare.h"
#include "jobs/results/text.h"
#include "jobs/validate/benchmarks.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

/// By Evidence: its name, and the error that we aim to stay within.
constexpr std::pair<std::string_view, double> kAims[] = {
    {"primary", 0.03}, {"second-hand", 0.15}, {"tuned kernel", 0.1}};

constexpr std::string_view kSources =
    "- TS: saved notebook runs in github.com/graphcore-research/tessellate-ipu at 3ab241f3, less "
    "the\n  45 cycles of reading the counter.\n"
    "- CI: arXiv:1912.03413, by section or table.\n"
    "- BM: the IPU report in github.com/bytedance/ByteMLPerf at 80b7ce9f.\n"
    "- TM: github.com/tenstorrent/tt-metal: noc_latencies.yaml at 1bf49110, and the report\n  "
    "GEMM_FLOPS at a950cbd0 and 773541af.\n";

struct Published {
  const char* what;
  const char* benchmark;
  int64_t size;
  double value;
  const char* source;
  const char* sets = "";
};

constexpr double kCounterCycles = 45;

constexpr Published kBowCycles[] = {
    {"[16, 16] x [16, 16], fp16", "matrix", 16, 402, "TS", "tile.launch_cycles"},
    {"[128, 16] x [16, 16], fp16", "matrix", 128, 845, "TS", "tile.launch_cycles"},
    {"[2048, 16] x [16, 16], fp16", "matrix", 2048, 8525, "TS", "tile.launch_cycles"},
    {"Add 10 fp32", "add", 10, 330 - kCounterCycles, "TS", "the vector kernel's set-up"},
    {"Add 1,024 fp32", "add", 1024, 1860 - kCounterCycles, "TS", "the vector kernel's set-up"},
};

constexpr Published kMk1Nanoseconds[] = {
    {"Nearest tiles, no sync", "wire", 1, 37, "CI 4.1.2", "exchange.min_latency_cycles"},
    {"Farthest tiles, no sync", "wire", 1215, 98, "CI 4.1.2", "exchange.max_latency_cycles"},
    {"Tile to tile, idle", "latency", 608, 133, "CI table 4.1"},
    {"Tile to tile, loaded", "loaded", 1216, 165, "CI table 4.2"},
    {"Broadcast to 16 tiles", "broadcast", 16, 94, "CI table 4.8"},
    {"Broadcast to 1,216 tiles", "broadcast", 1216, 194, "CI table 4.8"},
    {"Gather from 1,216 tiles", "gather", 1216, 835, "CI table 4.10"},
    {"All-to-all on 2 tiles", "all-to-all", 2, 131, "CI table 4.15"},
    {"All-to-all on 608 tiles", "all-to-all", 608, 552, "CI table 4.15"},
    {"Sum of 1,216 fp32", "reduce", 1216, 1970, "CI tables 4.16-17"},
    {"Sum of 19,456 fp32", "reduce", 19456, 2100, "CI tables 4.16-17"},
    {"Link, direct", "link", 1, 524, "CI table 4.1", "link.latency_seconds"},
    {"Link, same board", "link", 1, 633, "CI table 4.1"},
    {"Link, indirect: 2 hops", "link", 2, 779, "CI table 4.1"},
    {"Link, worst of 16 chips: 8 hops", "link", 8, 1760, "CI 2.2"},
    {"Host to chip", "host", 1, 8810, "CI 4.7.1", "host.latency_seconds"},
};

SiliconFigure figure_of(const Published& published, const Machine& machine, const char* unit,
                        double units_per_cycle, Evidence evidence) {
  const Cycles cycles = benchmark(published.benchmark, published.size, machine).cycles(machine);
  return {published.what,
          machine.name,
          unit,
          published.value,
          static_cast<double>(cycles) * units_per_cycle,
          evidence,
          published.source,
          published.sets};
}

SiliconFigure resnet50_figure(const std::filesystem::path& model) {
  constexpr int64_t kBatch = 4;
  constexpr double kSamplesPerSecond = 7062;
  const Job job{.model = model,
                .machine = "c600",
                .dims = {{"batch", kBatch}},
                .types = {DType::F16},
                .compile = {.partials = DType::F16}};
  Results results = prepare(job).results;
  simulate(job, {}, results);
  const auto cycles = static_cast<double>(cycles_of(*results.timing, Timed::OnChip));
  return {"ResNet-50, batch 4, fp16",
          job.machine,
          "samples/s",
          kSamplesPerSecond,
          kBatch * results.machine.clock_hz / cycles,
          Evidence::Primary,
          "BM"};
}

}  // namespace

bool SiliconFigure::meets_aim() const {
  return std::abs(error()) <= kAims[static_cast<int>(evidence)].second;
}

std::vector<SiliconFigure> compare_with_silicon(const std::filesystem::path& resnet50) {
  std::vector<SiliconFigure> figures;
  const Machine bow = load_machine("bow");
  const Machine mk1 = load_machine("mk1");
  for (const Published& published : kBowCycles) {
    figures.push_back(figure_of(published, bow, "cycles", 1, Evidence::Primary));
  }
  for (const Published& published : kMk1Nanoseconds) {
    figures.push_back(figure_of(published, mk1, "ns", 1e9 / mk1.clock_hz, Evidence::SecondHand));
  }
  if (!resnet50.empty()) figures.push_back(resnet50_figure(resnet50));
  std::ranges::move(compare_with_tenstorrent(), std::back_inserter(figures));
  return figures;
}

std::string describe(const std::vector<SiliconFigure>& figures) {
  std::string text =
      "| Figure | Chip | Measured | Simulated | Error | Evidence | Used to set |\n"
      "|---|---|--:|--:|--:|---|---|\n";
  for (const SiliconFigure& figure : figures) {
    text += fmt::format("| {} | {} | {} {} | {} | {:+.1f}%{} | {}: {} | {} |\n", figure.what,
                        figure.machine, grouped(std::llround(figure.measured)), figure.unit,
                        grouped(std::llround(figure.simulated)), 100 * figure.error(),
                        figure.meets_aim() ? "" : " **miss**",
                        kAims[static_cast<int>(figure.evidence)].first, figure.source, figure.sets);
  }
  return fmt::format("{}\n{}", text, kSources);
}

}  // namespace quiltsim
