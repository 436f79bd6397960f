#include "tools/results/energy.h"

#include <cmath>

namespace quiltsim {
namespace {

constexpr double kPico = 1e-12;
/// A multiplier's area grows with the square of its width.
constexpr double kFp32ProductSize = 4;

/// Every mode counts as hardware of its own, so that widening any of them has a price.
double products_per_cycle(const Machine::Tile& tile) {
  const auto& [fp16, fp16_partials, fp32, weight_rate] = tile.matrix;
  const auto& narrow = tile.narrow;
  const MatrixMode fastest_narrow = {narrow.window, narrow.groups,
                                     std::min(narrow.cycles, narrow.fp16_partials_cycles)};
  return fp16.products_per_cycle() + fp16_partials.products_per_cycle() +
         kFp32ProductSize * fp32.products_per_cycle() + fastest_narrow.products_per_cycle();
}

bool is_mesh(const Machine& machine) { return machine.exchange.topology == Topology::Mesh; }

/// One tile, with its share of the fabric.
Breakdown tile_area(const Machine& machine) {
  const Machine::Area& area = machine.area;
  const Machine::Tile& tile = machine.tile;
  const double fabric =
      is_mesh(machine) ? area.router_mm2_per_byte : area.crosspoint_mm2_per_byte * machine.tiles;
  return {{{"sram", area.sram_mm2_per_mib * tile.sram_bytes / 0x1p20},
           {"cores", area.tile_mm2 + area.worker_mm2 * tile.workers +
                         area.vector_mm2_per_byte * tile.vector_bytes},
           {"matrix", area.matrix_mm2_per_product * products_per_cycle(tile)},
           {"exchange", (area.port_mm2_per_byte + fabric) * machine.exchange.bytes_per_cycle}}};
}

double core_picojoules(const Machine& machine, const Activity& did) {
  const Machine::Energy& energy = machine.energy;
  const double instructions = static_cast<double>(did.launches) * machine.tile.launch_cycles +
                              did.control_instructions + did.loads + did.stores +
                              did.vector_instructions + did.slow_instructions + did.unit_positions;
  return energy.instruction_pj * instructions +
         energy.vector_pj_per_byte * did.vector_instructions * machine.tile.vector_bytes +
         energy.slow_instruction_pj * did.slow_instructions;
}

double sram_bytes(const Machine& machine, const Activity& did) {
  return (static_cast<double>(did.loads) + did.stores) * machine.tile.vector_bytes +
         did.unit_bytes + did.weight_bytes + did.sent_bytes + did.received_bytes + did.host_bytes +
         did.remote_bytes + 2.0 * did.link_bytes;
}

double exchange_picojoules(const Machine& machine, const Activity& did) {
  const Machine::Energy& energy = machine.energy;
  const double mean_hops = 2 * std::sqrt(machine.tiles) / 3;
  const double byte_hops = mean_hops * did.sent_bytes + (did.received_bytes - did.sent_bytes);
  const double hop = energy.wire_pj_per_byte_mm * std::sqrt(tile_area(machine).total()) +
                     (is_mesh(machine) ? energy.router_pj_per_byte : 0);
  return hop * byte_hops + energy.sync_pj * did.syncs * machine.tiles;
}

}  // namespace

double Breakdown::total() const {
  double sum = 0;
  for (const auto& [name, amount] : parts) sum += amount;
  return sum;
}

Breakdown area_mm2(const Machine& machine) {
  Breakdown area = tile_area(machine);
  for (auto& [name, amount] : area.parts) amount *= machine.tiles * machine.chips;
  const double rate = machine.host.bytes_per_second + machine.remote.bytes_per_second +
                      machine.link.bytes_per_second;
  const double edge =
      machine.area.chip_mm2 + machine.area.off_chip_mm2_per_gb_per_second * rate / 1e9;
  area.parts.emplace_back("off_chip", edge * machine.chips);
  return area;
}

Breakdown energy_joules(const Machine& machine, const Timing& timing) {
  const Machine::Energy& energy = machine.energy;
  const Activity& did = timing.activity;
  const double products =
      energy.fp16_product_pj * did.fp16_products + energy.fp32_product_pj * did.fp32_products;
  const double off_chip = energy.host_pj_per_byte * did.host_bytes +
                          energy.remote_pj_per_byte * did.remote_bytes +
                          energy.link_pj_per_byte * did.link_bytes;
  const double leaked_watts = energy.leakage_watts_per_mm2 * area_mm2(machine).total();
  return {{{"sram", kPico * energy.sram_pj_per_byte * sram_bytes(machine, did)},
           {"cores", kPico * core_picojoules(machine, did)},
           {"matrix", kPico * products},
           {"exchange", kPico * exchange_picojoules(machine, did)},
           {"off_chip", kPico * off_chip},
           {"clock", kPico * energy.clock_pj * timing.cycles * machine.tiles * machine.chips},
           {"leakage", leaked_watts * timing.cycles / machine.clock_hz}}};
}

}  // namespace quiltsim
