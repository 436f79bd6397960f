#pragma once

#include "target/expression.h"

namespace quiltsim {

/// The types of a sum of products.
struct ProductTypes {
  DType operands = DType::F32;
  DType sums = DType::F32;

  bool operator==(const ProductTypes&) const = default;
};

/// One mode of the matrix unit. A pass holds `inputs` x `outputs` weights. A mode of 8 bits or
/// fewer applies its operands' zero points and scales itself.
struct MatrixMode {
  std::string_view name;
  ProductTypes types;
  int64_t inputs = 0;  ///< Zero if the machine lacks the mode.
  int64_t outputs = 0;
  Cycles cycles = 0;
  int64_t passes = 1;          ///< How often a position goes through, for all its bits.
  double multiplier_size = 0;  ///< Its area, where an fp16 multiplier's is 1.
  /// Those that go through together. If more than one, the unit keeps no weights between trips.
  int64_t positions = 1;

  bool present() const { return inputs > 0; }
  /// For one trip through the unit, which takes `positions`.
  Cycles trip_cycles() const { return cycles * passes; }
  double products_per_cycle() const {
    return present() ? static_cast<double>(positions * inputs * outputs) / trip_cycles() : 0;
  }
  /// Integer sums may leave the unit as fp32.
  bool serves(ProductTypes asked) const {
    return present() && asked.operands == types.operands &&
           (asked.sums == types.sums || (!is_float(types.sums) && asked.sums == DType::F32));
  }
};

/// The modes that a machine file may list, under `tile.matrix`.
inline constexpr std::array kMatrixModes = {
    MatrixMode{"fp16", {DType::F16, DType::F32}},
    MatrixMode{"fp16_partials", {DType::F16, DType::F16}},
    MatrixMode{"bf16", {DType::BF16, DType::F32}},
    MatrixMode{"fp32", {DType::F32, DType::F32}},
    MatrixMode{"fp8", {DType::E4M3, DType::F32}},
    MatrixMode{"int8", {DType::I8, DType::I32}},
    MatrixMode{"bfp8", {DType::Bfp8, DType::F32}},
    MatrixMode{"bfp4", {DType::Bfp4, DType::F32}},
};

/// The operand types of those modes. Products are counted, and their energy priced, by these.
inline constexpr std::array kProductTypes = {DType::F16, DType::F32,  DType::BF16, DType::E4M3,
                                             DType::I8,  DType::Bfp8, DType::Bfp4};

struct Topology;
extern const Topology kAllToAll;

/// Fields are named and nested as the keys of a machine file.
struct Machine {
  struct Tile {
    Bytes sram_bytes = 0;
    Bytes bank_bytes = 0;
    Bytes executable_bytes = 0;
    int64_t workers = 0;
    Bytes vector_bytes = 0;  ///< Also the width of a worker's loads and stores.
    int64_t vector_registers = 0;
    bool integer_vectors = false;  ///< Otherwise integers go one at a time.
    Cycles launch_cycles = 0;
    Cycles pipeline_cycles = 0;  ///< From an instruction's issue until control can use its result.
    /// Slots for `words` 32-bit words of elements. Other instructions take one slot a vector.
    struct Slots {
      int64_t words = 1;
      int64_t divide = 0, exp = 0, root = 0, tanh = 0;
      int64_t divide_fp16 = 0, exp_fp16 = 0, root_fp16 = 0, tanh_fp16 = 0, sigmoid_fp16 = 0;
      int64_t integer_divide = 0, integer_remainder = 0;
      int64_t unpack = 0;  ///< For a vector, beyond its cast, to or from a type of up to 8 bits.
      int64_t fp64 = 0;    ///< What software takes for each slot of fp32 work on one element.
    } slots;
    /// By Fn: the ordinary vector instructions of a function that is `in_library`.
    std::array<int64_t, kFunctions> library{};
    struct Matrix {
      std::array<MatrixMode, kMatrixModes.size()> modes = kMatrixModes;
      Bytes weight_bytes_per_cycle = 0;
      Bytes operand_bytes_per_cycle = 0;  ///< For both operands of a trip of several positions.
    } matrix;
    /// The narrow-group unit: fp16, `groups` single-channel groups, if any, `window` taps a pass.
    struct Narrow {
      int64_t groups = 0, window = 0;
      Cycles cycles = 0, fp16_partials_cycles = 0;

      Cycles cycles_for(ProductTypes types) const {
        return types.sums == DType::F16 ? fp16_partials_cycles : cycles;
      }
    } narrow;
    Bytes descriptor_bytes = 0;  ///< For each vertex on a tile.
    Bytes kernel_bytes = 0;      ///< For each kernel that a tile uses.
  };
  struct Exchange {
    const Topology* topology = &kAllToAll;
    Bytes bytes_per_cycle = 0;
    bool paired = false;            ///< Whether tiles 2k and 2k + 1 can pool their ports.
    Cycles run_cycles = 0;          ///< For each contiguous run, beyond its words.
    Cycles instruction_cycles = 0;  ///< For each of a port's instructions, beside its words.
    int64_t send_words = 0;         ///< The most that one instruction sends.
    Bytes run_code_bytes = 0;       ///< For each of a port's instructions.
    Bytes message_code_bytes = 0;   ///< What a receiver needs besides, to change its source.
    Cycles min_latency_cycles = 0;  ///< Between the nearest tiles.
    Cycles max_latency_cycles = 0;  ///< Between the farthest.
    bool overlaps = false;          ///< Whether tiles can move data while they compute.
    Bytes packet_bytes = 0;         ///< Zero if a message travels whole.
    Bytes buffer_bytes = 0;         ///< What a router holds of one packet. Zero for all of it.
    /// The share of a port's rate at which a tile can feed it: its own data, and what others read.
    double send_share = 1, reply_share = 1;
    Cycles request_cycles = 0;           ///< To issue a read.
    Cycles retarget_cycles = 0;          ///< Before a write that goes elsewhere than the last.
    bool multicasts_rectangles = false;  ///< Otherwise a multicast reaches any set of tiles.
    bool reserves_multicasts = false;    ///< A multicast first waits to hear that its path is free.
  };
  /// As users write them. Floor gives their meaning.
  struct FloorKeys {
    int64_t width = 0, height = 0, tiles_per_row = 0;
    std::string columns = "auto", rows = "auto", host = "auto", links = "auto", remote = "auto";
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
  FloorKeys floor;
  struct Sync {
    Cycles cycles = 0;
  } sync;
  struct Host : Port {
    double launch_seconds = 0;  ///< Before a program's first step.
  } host;
  struct Remote : Port {
    Bytes capacity_bytes = 0;
    Bytes burst_bytes = 1;  ///< A shorter run takes the memory as long.
  } remote;
  struct Link : Port {
    double hop_seconds = 0;
    int64_t count = 0;  ///< Between neighbouring chips, each with the port's rate.
    int64_t count_in_card = 0;
    int64_t chips_per_card = 0;

    /// All the links from one chip to another, as one port.
    Port between(int64_t from, int64_t to) const {
      const int64_t links = from / chips_per_card == to / chips_per_card ? count_in_card : count;
      return {bytes_per_second * static_cast<double>(links), latency_seconds};
    }
  } link;
  struct Area {
    double sram_mm2_per_mib = 0, tile_mm2 = 0, worker_mm2 = 0, vector_mm2_per_byte = 0;
    double matrix_mm2_per_product = 0;
    double port_mm2_per_byte = 0, crosspoint_mm2_per_byte = 0, router_mm2_per_byte = 0;
    double chip_mm2 = 0, off_chip_mm2_per_gb_per_second = 0;
    double link_mm2_per_gb_per_second = 0, remote_mm2_per_gb = 0;
    /// What `chip_mm2` pays for already: links beyond the first, and remote memory.
    double included_link_bytes_per_second = 0;
    Bytes included_remote_bytes = 0;
  } area;
  struct Energy {
    double instruction_pj = 0, vector_pj_per_byte = 0, slow_instruction_pj = 0;
    std::array<double, kProductTypes.size()> product_pj{};
    double sram_pj_per_byte = 0;
    double wire_pj_per_byte_mm = 0, router_pj_per_byte = 0, sync_pj = 0;
    double host_pj_per_byte = 0, remote_pj_per_byte = 0, link_pj_per_byte = 0;
    double clock_pj = 0, leakage_watts_per_mm2 = 0;
    double link_watts_per_gb_per_second = 0, remote_watts_per_gb = 0;
    /// The coefficients hold at this clock. Another one needs another voltage.
    double nominal_clock_hz = 0, voltage_slope = 0, least_voltage = 0;
  } energy;

  /// Null if the matrix unit cannot take these types.
  const MatrixMode* matrix_mode(ProductTypes types) const {
    for (const MatrixMode& mode : tile.matrix.modes) {
      if (mode.serves(types)) return &mode;
    }
    return nullptr;
  }
  /// The mode by which slabs are sized, and times are guessed before any planning.
  const MatrixMode& main_mode() const {
    const MatrixMode* mode = tile.matrix.modes.data();
    while (!mode->present()) ++mode;
    return *mode;
  }
  /// The vector unit computes in bf16 if the matrix unit does. Otherwise it widens to fp32.
  bool has_bf16() const { return matrix_mode({DType::BF16, DType::F32}) != nullptr; }
};

/// Exchanges move whole words of this size.
inline constexpr Bytes kWordBytes = 4;

}  // namespace quiltsim
