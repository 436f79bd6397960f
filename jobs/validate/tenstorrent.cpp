// Measurements of Wormhole and Blackhole, all by Tenstorrent.

#include <algorithm>

#include "compiler/graph/builder.h"
#include "jobs/job.h"
#include "jobs/traffic/rows.h"
#include "jobs/validate/silicon.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

using enum TransferKind;

/// `count` transfers from the first tile: to its diagonal neighbour, or to a grid that it is in.
struct Transfers {
  const char* machine;
  const char* what;
  TransferKind kind;
  int64_t count;
  Bytes bytes;
  int64_t columns, rows;  ///< Zero for the neighbour. A read or a write goes to each tile in turn.
  double cycles;
  const char* sets = "";
};

constexpr Transfers kTransfers[] = {
    {"wormhole", "Read 64 B", Read, 1, 64, 0, 0, 293, "exchange.min_latency_cycles"},
    {"wormhole", "Read 16 KiB", Read, 1, 16384, 0, 0, 880},
    {"wormhole", "256 reads of 64 B", Read, 256, 64, 0, 0, 6674, "exchange.request_cycles"},
    {"wormhole", "256 reads of 4 KiB", Read, 256, 4096, 0, 0, 36994},
    {"wormhole", "256 reads of 64 KiB", Read, 256, 65536, 0, 0, 584620, "exchange.reply_share"},
    {"wormhole", "256 writes of 64 B", Write, 256, 64, 0, 0, 5907, "exchange.instruction_cycles"},
    {"wormhole", "16 writes of 4 KiB", Write, 16, 4096, 0, 0, 2522},
    {"wormhole", "256 writes of 64 KiB", Write, 256, 65536, 0, 0, 538752, "exchange.send_share"},
    {"wormhole", "Scatter 64 B to 55 tiles", Write, 1, 64, 8, 7, 2170, "exchange.retarget_cycles"},
    {"wormhole", "Gather 16 KiB from 55 tiles", Read, 1, 16384, 8, 7, 29429},
    {"wormhole", "Multicast 4 KiB to 9 tiles", Multicast, 1, 4096, 3, 3, 535},
    {"wormhole", "16 multicasts of 64 KiB to 56 tiles", Multicast, 16, 65536, 8, 7, 68546},
    {"blackhole", "Read 64 B", Read, 1, 64, 0, 0, 373, "exchange.min_latency_cycles"},
    {"blackhole", "256 reads of 64 B", Read, 256, 64, 0, 0, 9280, "exchange.request_cycles"},
    {"blackhole", "256 reads of 64 KiB", Read, 256, 65536, 0, 0, 272293, "exchange.reply_share"},
    {"blackhole", "Write 64 KiB", Write, 1, 65536, 0, 0, 1441},
    {"blackhole", "Multicast 64 KiB to 110 tiles", Multicast, 1, 65536, 11, 10, 3016},
};

/// [m, k] x [k, n], with the right operand in remote memory.
struct Product {
  const char* machine;
  DType type;
  int64_t passes, m, k, n;
  Place others;
  double nanoseconds;
  const char* sets = "";
};

constexpr Product kProducts[] = {
    {"wormhole", DType::Bfp4, 1, 512, 512, 512, Place::Sram, 10183, "host.launch_seconds"},
    {"wormhole", DType::BF16, 4, 2048, 2048, 2048, Place::Sram, 326509,
     "tile.matrix.weight_bytes_per_cycle"},
    {"wormhole", DType::BF16, 2, 1024, 2048, 2048, Place::Sram, 120201},
    {"wormhole", DType::Bfp8, 2, 2048, 2048, 3072, Place::Sram, 259032},
    {"wormhole", DType::BF16, 4, 4096, 4096, 4096, Place::Remote, 2719920},
    {"blackhole", DType::BF16, 4, 2560, 2816, 2816, Place::Sram, 289114,
     "tile.matrix.weight_bytes_per_cycle"},
    {"blackhole", DType::BF16, 4, 640, 704, 704, Place::Sram, 11873, "host.launch_seconds"},
    {"blackhole", DType::BF16, 2, 1280, 2816, 2816, Place::Sram, 82865},
};

/// The measured reads took network 1, and the writes network 0.
SiliconFigure figure_of(const Transfers& test) {
  const Machine machine = load_machine(test.machine);
  const auto network = network_of(machine);
  const auto at = [&](int64_t column, int64_t row) {
    return Position{network->floor.columns[column], network->floor.rows[row]};
  };
  std::vector<TrafficRow> rows;
  const auto add = [&](Position peer, Position corner = {}) {
    rows.insert(
        rows.end(), test.count,
        row_of({0, test.kind, test.kind == Read ? 1 : 0, at(0, 0), peer, corner, test.bytes},
               *network));
  };
  if (test.columns == 0) {
    add(at(1, 1));
  } else if (test.kind == Multicast) {
    add(at(0, 0), at(test.columns - 1, test.rows - 1));
  } else {
    for (int64_t k = 1; k < test.columns * test.rows; ++k) add(at(k / test.rows, k % test.rows));
  }
  const Cycles cycles = std::ranges::max(time_traffic(rows, *network, machine, {}));
  return {test.what,         test.machine, "cycles", test.cycles, static_cast<double>(cycles),
          Evidence::Primary, "TM",         test.sets};
}

SiliconFigure figure_of(const Product& test) {
  const Machine machine = load_machine(
      test.machine, {fmt::format("tile.matrix.{}.passes={}", name_of(test.type), test.passes)});
  Graph graph;
  Builder builder(graph);
  builder.origin = {"product", "MatMul"};
  builder.output("y", builder.matmul(builder.input("x", DType::BF16, {test.m, test.k}),
                                     builder.stored({"w"}, DType::BF16, {test.k, test.n})));
  narrow_products(graph, {test.type});
  const Program program =
      compile(std::move(graph), machine,
              {.scale = {.places = {{"[xy]", test.others}, {"w", Place::Remote}}}});
  const auto cycles = static_cast<double>(simulate(program, machine, {}).timing.cycles);
  return {fmt::format("[{}, {}] x [{}, {}], {}, {} passes", test.m, test.k, test.k, test.n,
                      name_of(test.type), test.passes),
          test.machine,
          "ns",
          test.nanoseconds,
          cycles * 1e9 / machine.clock_hz,
          Evidence::HandTuned,
          "TM",
          test.sets};
}

}  // namespace

std::vector<SiliconFigure> compare_with_tenstorrent() {
  std::vector<SiliconFigure> figures;
  for (const Transfers& test : kTransfers) figures.push_back(figure_of(test));
  for (const Product& test : kProducts) figures.push_back(figure_of(test));
  return figures;
}

}  // namespace quiltsim
