#include "jobs/results/energy.h"

#include <algorithm>
#include <cmath>

#include "target/fabric.h"

namespace quiltsim {
namespace {

constexpr double kPico = 1e-12;
constexpr double kGiga = 1e9;

/// Every mode counts as hardware of its own, so that widening any of them has a price.
double products_per_cycle(const Machine::Tile& tile) {
  const auto& narrow = tile.narrow;
  double products = static_cast<double>(narrow.window * narrow.groups) /
                    static_cast<double>(std::min(narrow.cycles, narrow.fp16_partials_cycles));
  for (const MatrixMode& mode : tile.matrix.modes) {
    // More passes reuse the same multipliers.
    products += mode.multiplier_size * mode.products_per_cycle() * static_cast<double>(mode.passes);
  }
  return products;
}

/// One tile, with its share of the fabric.
Breakdown tile_area(const Machine& machine) {
  const Machine::Area& area = machine.area;
  const Machine::Tile& tile = machine.tile;
  const double fabric = machine.exchange.topology->has_links()
                            ? area.router_mm2_per_byte
                            : area.crosspoint_mm2_per_byte * machine.tiles;
  return {{{"sram", area.sram_mm2_per_mib * tile.sram_bytes / 0x1p20},
           {"cores", area.tile_mm2 + area.worker_mm2 * tile.workers +
                         area.vector_mm2_per_byte * tile.vector_bytes},
           {"matrix", area.matrix_mm2_per_product * products_per_cycle(tile)},
           {"exchange", (area.port_mm2_per_byte + fabric) * machine.exchange.bytes_per_cycle *
                            machine.exchange.topology->networks}}};
}

/// What a chip's links and remote memory cost beyond those that its other coefficients include.
double cost_beyond(const Machine& machine, double for_a_gb_per_second, double for_a_gb) {
  // Of its two neighbours, one shares its card if any does.
  const Machine::Link& link = machine.link;
  const int64_t links = link.count + (link.chips_per_card > 1 ? link.count_in_card : link.count);
  const double rate =
      link.bytes_per_second * (links - 1) - machine.area.included_link_bytes_per_second;
  const Bytes remote = machine.remote.capacity_bytes - machine.area.included_remote_bytes;
  return (for_a_gb_per_second * rate + for_a_gb * remote) / kGiga;
}

/// One chip's ports and controllers.
double edge_area(const Machine& machine) {
  const Machine::Area& area = machine.area;
  const double rate = machine.host.bytes_per_second + machine.remote.bytes_per_second +
                      machine.link.bytes_per_second;
  const double beyond =
      cost_beyond(machine, area.link_mm2_per_gb_per_second, area.remote_mm2_per_gb);
  return std::max(0.0, area.chip_mm2 + beyond) + area.off_chip_mm2_per_gb_per_second * rate / kGiga;
}

/// What the machine draws, busy or not.
double static_watts(const Machine& machine) {
  const Machine::Energy& energy = machine.energy;
  const double leaked =
      relative_voltage(machine) * energy.leakage_watts_per_mm2 * area_mm2(machine).total();
  const double beyond =
      cost_beyond(machine, energy.link_watts_per_gb_per_second, energy.remote_watts_per_gb);
  return std::max(0.0, leaked + beyond * machine.chips);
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
  const Topology& topology = *machine.exchange.topology;
  // A byte goes the mean distance to its first receiver, and one more link to each of the others.
  const double across = std::sqrt(machine.tiles) * static_cast<double>(did.sent_bytes);
  const auto further = static_cast<double>(did.received_bytes - did.sent_bytes);
  const double wire = topology.mean_wire * across + topology.link_length * further;
  const double routers = topology.has_links() ? topology.mean_hops * across + further : 0;
  return energy.wire_pj_per_byte_mm * std::sqrt(tile_area(machine).total()) * wire +
         energy.router_pj_per_byte * routers + energy.sync_pj * did.syncs * machine.tiles;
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
  area.parts.emplace_back("off_chip", edge_area(machine) * machine.chips);
  return area;
}

double relative_voltage(const Machine& machine) {
  const Machine::Energy& energy = machine.energy;
  const double faster = machine.clock_hz / energy.nominal_clock_hz - 1;
  return std::max(energy.least_voltage, 1 + energy.voltage_slope * faster);
}

Breakdown energy_joules(const Machine& machine, const Timing& timing) {
  const Machine::Energy& energy = machine.energy;
  const Activity& did = timing.activity;
  double products = 0;
  for (size_t k = 0; k < kProductTypes.size(); ++k)
    products += energy.product_pj[k] * static_cast<double>(did.*kProductCounts[k]);
  const double off_chip = energy.host_pj_per_byte * did.host_bytes +
                          energy.remote_pj_per_byte * did.remote_bytes +
                          energy.link_pj_per_byte * did.link_bytes;
  // Switching takes the square of the voltage. Off-chip ports have a supply of their own.
  const double switched = kPico * std::pow(relative_voltage(machine), 2);
  return {{{"sram", switched * energy.sram_pj_per_byte * sram_bytes(machine, did)},
           {"cores", switched * core_picojoules(machine, did)},
           {"matrix", switched * products},
           {"exchange", switched * exchange_picojoules(machine, did)},
           {"off_chip", kPico * off_chip},
           {"clock", switched * energy.clock_pj * timing.cycles * machine.tiles * machine.chips},
           {"leakage", static_watts(machine) * timing.cycles / machine.clock_hz}}};
}

}  // namespace quiltsim
