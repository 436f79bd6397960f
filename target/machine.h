#pragma once

#include "target/types.h"

namespace quiltsim {

/// One mode of the matrix unit. A pass holds `inputs` x `outputs` weights.
struct MatrixMode {
  int64_t inputs = 0;
  int64_t outputs = 0;
  Cycles cycles = 0;  ///< For each position that streams through a pass.

  double products_per_cycle() const { return static_cast<double>(inputs * outputs) / cycles; }
  bool operator==(const MatrixMode&) const = default;
};

/// Operand type, then type of the partial sums.
enum class MatrixTypes : std::uint8_t { HalfToFloat, HalfToHalf, FloatToFloat };

enum class Topology : std::uint8_t { AllToAll, Mesh };

/// Fields are named and nested as the keys of a machine file.
struct Machine {
  struct Tile {
    Bytes sram_bytes = 0;
    Bytes bank_bytes = 0;
    Bytes executable_bytes = 0;
    int64_t workers = 0;
    Bytes vector_bytes = 0;  ///< Also the width of a worker's loads and stores.
    Cycles launch_cycles = 0;
    /// Slots for one 32-bit word of elements. Other instructions take one slot a vector.
    struct Slots {
      int64_t divide = 0, exp = 0, exp_fp16 = 0, root = 0, tanh = 0;
    } slots;
    struct Matrix {
      MatrixMode fp16, fp16_partials, fp32;
      Bytes weight_bytes_per_cycle = 0;
    } matrix;
    /// The narrow-group unit: fp16, `groups` single-channel groups, `window` taps a pass.
    struct Narrow {
      int64_t groups = 0, window = 0;
      Cycles cycles = 0, fp16_partials_cycles = 0;
    } narrow;
    Bytes descriptor_bytes = 0;  ///< For each vertex on a tile.
    Bytes kernel_bytes = 0;      ///< For each kernel that a tile uses.
  };
  struct Exchange {
    Topology topology = Topology::AllToAll;
    Bytes bytes_per_cycle = 0;
    bool paired = false;            ///< Whether tiles 2k and 2k + 1 can pool their ports.
    Cycles run_cycles = 0;          ///< For each contiguous run, beyond its words.
    Bytes run_code_bytes = 0;       ///< For each contiguous run, at each end.
    Cycles min_latency_cycles = 0;  ///< Between the nearest tiles.
    Cycles max_latency_cycles = 0;  ///< Between the farthest.
  };
  struct Port {
    double bytes_per_second = 0;
    double latency_seconds = 0;
  };

  std::string name;
  int64_t chips = 0;
  int64_t tiles = 0;
  double clock_hz = 0;
  Tile tile;
  Exchange exchange;
  struct Sync {
    Cycles cycles = 0;
  } sync;
  Port host;
  struct Remote : Port {
    Bytes capacity_bytes = 0;
  } remote;
  struct Link : Port {
    double hop_seconds = 0;
  } link;
  struct Area {
    double sram_mm2_per_mib = 0, tile_mm2 = 0, worker_mm2 = 0, vector_mm2_per_byte = 0;
    double matrix_mm2_per_product = 0;
    double port_mm2_per_byte = 0, crosspoint_mm2_per_byte = 0, router_mm2_per_byte = 0;
    double chip_mm2 = 0, off_chip_mm2_per_gb_per_second = 0;
  } area;
  struct Energy {
    double instruction_pj = 0, vector_pj_per_byte = 0, slow_instruction_pj = 0;
    double fp16_product_pj = 0, fp32_product_pj = 0, sram_pj_per_byte = 0;
    double wire_pj_per_byte_mm = 0, router_pj_per_byte = 0, sync_pj = 0;
    double host_pj_per_byte = 0, remote_pj_per_byte = 0, link_pj_per_byte = 0;
    double clock_pj = 0, leakage_watts_per_mm2 = 0;
  } energy;

  const MatrixMode& matrix_mode(MatrixTypes types) const {
    return types == MatrixTypes::HalfToFloat  ? tile.matrix.fp16
           : types == MatrixTypes::HalfToHalf ? tile.matrix.fp16_partials
                                              : tile.matrix.fp32;
  }
};

/// Exchanges move whole words of this size.
inline constexpr Bytes kWordBytes = 4;

}  // namespace quiltsim
