#include "target/machine_keys.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "target/error.h"
#include "target/fabric.h"
#include "target/quantity.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

constexpr int64_t kMaxTilesInAll = int64_t{1} << 20;

struct Range {
  Dimension dimension = Dimension::Count;
  double least = 0;
  double most = 0;
};

struct Key {
  std::string name;
  std::variant<int64_t*, double*, bool*, DType*, const Topology**, std::string*> field;
  Range range;
  /// What a file with no base means by leaving the key out: a value, or the key that it equals.
  /// It keeps the machine of a file that was written before the key existed.
  std::string otherwise;
};

constexpr Range kUnits = {Dimension::Count, 1, 1024};
constexpr Range kDelay = {Dimension::Count, 0, 1e6};
constexpr Range kRoutine = {Dimension::Count, 1, 1e6};

constexpr Range kCoefficient = {Dimension::Count, 0, 1e6};

void add_mode_keys(std::vector<Key>& keys, MatrixMode& mode) {
  constexpr Range kIfPresent = {Dimension::Count, 0, kUnits.most};
  const auto key = [&](std::string_view name) {
    return fmt::format("tile.matrix.{}.{}", mode.name, name);
  };
  // A multiplier's area grows with the square of its width.
  const double size = std::pow(bits_of(mode.types.operands) / 16.0, 2);
  keys.insert(keys.end(), {{key("inputs"), &mode.inputs, kIfPresent, "0"},
                           {key("outputs"), &mode.outputs, kIfPresent, "0"},
                           {key("cycles"), &mode.cycles, kIfPresent, "0"},
                           {key("passes"), &mode.passes, kUnits, "1"},
                           {key("positions"), &mode.positions, kUnits, "1"},
                           {key("multiplier_size"), &mode.multiplier_size, kCoefficient,
                            fmt::format("{}", size)}});
  if (is_narrow(mode.types.operands) && is_float(mode.types.sums))
    keys.push_back({key("sums"), &mode.types.sums, {}, "fp32"});
}

void add_product_keys(std::vector<Key>& keys, Machine::Energy& energy) {
  std::vector<Key> added;
  for (size_t k = 0; k < kProductTypes.size(); ++k) {
    const DType type = kProductTypes[k];
    const bool is_needed = type == DType::F16 || type == DType::F32;
    added.push_back({fmt::format("energy.{}_product_pj", name_of(type)), &energy.product_pj[k],
                     kCoefficient, is_needed ? "" : "energy.fp16_product_pj"});
  }
  keys.insert(std::ranges::find(keys, "energy.sram_pj_per_byte", &Key::name), added.begin(),
              added.end());
}

void add_table_keys(std::vector<Key>& keys, Machine::Tile& tile) {
  std::vector<Key> added;
  for (int fn = 0; fn < kFunctions; ++fn) {
    const FnInfo& function = info(static_cast<Fn>(fn));
    if (!function.in_library) continue;
    added.push_back({fmt::format("tile.library.{}", function.name), &tile.library[fn], kRoutine,
                     std::to_string(function.plain)});
  }
  for (MatrixMode& mode : tile.matrix.modes) add_mode_keys(added, mode);
  keys.insert(std::ranges::find(keys, "tile.matrix.weight_bytes_per_cycle", &Key::name),
              added.begin(), added.end());
}

/// The one list of keys: it drives reading, writing, overrides, JSON and error messages.
std::vector<Key> keys_of(Machine& machine) {
  constexpr Range kWidth = {Dimension::Size, 1, 4096};
  constexpr Range kOverhead = {Dimension::Size, 0, 0x1p20};
  constexpr Range kMemory = {Dimension::Size, 1024, 0x1p30};
  constexpr Range kRate = {Dimension::Rate, 1e3, 1e18};
  constexpr Range kClock = {Dimension::Frequency, 1e6, 1e11};
  constexpr Range kLatency = {Dimension::Time, 0, 1};
  constexpr Range kShare = {Dimension::Count, 0.01, 1};
  constexpr Range kSide = {Dimension::Count, 0, 1024};
  auto& floor = machine.floor;
  auto& area = machine.area;
  auto& energy = machine.energy;
  auto& tile = machine.tile;
  auto& matrix = tile.matrix;
  auto& exchange = machine.exchange;
  std::vector<Key> keys = {
      {"name", &machine.name},
      {"chips", &machine.chips, kUnits},
      {"tiles", &machine.tiles, {Dimension::Count, 1, 0x1p17}},
      {"clock_hz", &machine.clock_hz, kClock},
      {"tile.sram_bytes", &tile.sram_bytes, kMemory},
      {"tile.bank_bytes", &tile.bank_bytes, kMemory},
      {"tile.executable_bytes", &tile.executable_bytes, kMemory},
      {"tile.workers", &tile.workers, {Dimension::Count, 1, 64}},
      {"tile.vector_bytes", &tile.vector_bytes, {Dimension::Size, 4, 256}},
      {"tile.vector_registers", &tile.vector_registers, {Dimension::Count, 3, 1024}, "1024"},
      {"tile.integer_vectors", &tile.integer_vectors, {}, "true"},
      {"tile.launch_cycles", &tile.launch_cycles, kDelay},
      {"tile.pipeline_cycles", &tile.pipeline_cycles, kUnits, "6"},
      {"tile.slots.words", &tile.slots.words, kUnits, "1"},
      {"tile.slots.divide", &tile.slots.divide, kUnits},
      {"tile.slots.exp", &tile.slots.exp, kUnits},
      {"tile.slots.exp_fp16", &tile.slots.exp_fp16, kUnits},
      {"tile.slots.root", &tile.slots.root, kUnits},
      {"tile.slots.tanh", &tile.slots.tanh, kUnits},
      {"tile.slots.divide_fp16", &tile.slots.divide_fp16, kUnits, "tile.slots.divide"},
      {"tile.slots.root_fp16", &tile.slots.root_fp16, kUnits, "tile.slots.root"},
      {"tile.slots.tanh_fp16", &tile.slots.tanh_fp16, kUnits, "tile.slots.tanh"},
      {"tile.slots.sigmoid_fp16", &tile.slots.sigmoid_fp16, kUnits, "tile.slots.tanh"},
      {"tile.slots.integer_divide", &tile.slots.integer_divide, kRoutine, "tile.slots.divide"},
      {"tile.slots.integer_remainder", &tile.slots.integer_remainder, kRoutine,
       "tile.slots.divide"},
      {"tile.slots.unpack", &tile.slots.unpack, kDelay, "1"},
      {"tile.slots.fp64", &tile.slots.fp64, kUnits, "50"},
      {"tile.matrix.weight_bytes_per_cycle", &matrix.weight_bytes_per_cycle, kWidth},
      {"tile.matrix.operand_bytes_per_cycle", &matrix.operand_bytes_per_cycle, kWidth, "4096"},
      {"tile.narrow.groups", &tile.narrow.groups, {Dimension::Count, 0, kUnits.most}, "0"},
      {"tile.narrow.window", &tile.narrow.window, kUnits, "1"},
      {"tile.narrow.cycles", &tile.narrow.cycles, kUnits, "1"},
      {"tile.narrow.fp16_partials_cycles", &tile.narrow.fp16_partials_cycles, kUnits, "1"},
      {"tile.descriptor_bytes", &tile.descriptor_bytes, kOverhead},
      {"tile.kernel_bytes", &tile.kernel_bytes, kOverhead},
      {"exchange.topology", &exchange.topology},
      {"exchange.bytes_per_cycle", &exchange.bytes_per_cycle, kWidth},
      {"exchange.paired", &exchange.paired},
      {"exchange.run_cycles", &exchange.run_cycles, kDelay},
      {"exchange.instruction_cycles", &exchange.instruction_cycles, kDelay, "0"},
      {"exchange.send_words", &exchange.send_words, {Dimension::Count, 1, 0x1p30}, "1073741824"},
      {"exchange.run_code_bytes", &exchange.run_code_bytes, kOverhead},
      {"exchange.message_code_bytes", &exchange.message_code_bytes, kOverhead, "0"},
      {"exchange.min_latency_cycles", &exchange.min_latency_cycles, kDelay},
      {"exchange.max_latency_cycles", &exchange.max_latency_cycles, kDelay},
      {"exchange.overlaps", &exchange.overlaps, {}, "false"},
      {"exchange.packet_bytes", &exchange.packet_bytes, kOverhead, "0"},
      {"exchange.buffer_bytes", &exchange.buffer_bytes, kOverhead, "0"},
      {"exchange.send_share", &exchange.send_share, kShare, "1"},
      {"exchange.reply_share", &exchange.reply_share, kShare, "1"},
      {"exchange.request_cycles", &exchange.request_cycles, kDelay, "exchange.instruction_cycles"},
      {"exchange.retarget_cycles", &exchange.retarget_cycles, kDelay, "0"},
      {"exchange.multicasts_rectangles", &exchange.multicasts_rectangles, {}, "false"},
      {"exchange.reserves_multicasts", &exchange.reserves_multicasts, {}, "false"},
      {"floor.width", &floor.width, kSide, "0"},
      {"floor.height", &floor.height, kSide, "0"},
      {"floor.tiles_per_row", &floor.tiles_per_row, kSide, "0"},
      {"floor.columns", &floor.columns, {}, "auto"},
      {"floor.rows", &floor.rows, {}, "auto"},
      {"floor.host", &floor.host, {}, "auto"},
      {"floor.links", &floor.links, {}, "auto"},
      {"floor.remote", &floor.remote, {}, "auto"},
      {"sync.cycles", &machine.sync.cycles, kDelay},
      {"host.bytes_per_second", &machine.host.bytes_per_second, kRate},
      {"host.latency_seconds", &machine.host.latency_seconds, kLatency},
      {"host.launch_seconds", &machine.host.launch_seconds, kLatency, "0"},
      {"remote.capacity_bytes", &machine.remote.capacity_bytes, {Dimension::Size, 0, 0x1p50}},
      {"remote.bytes_per_second", &machine.remote.bytes_per_second, kRate},
      {"remote.latency_seconds", &machine.remote.latency_seconds, kLatency},
      {"remote.burst_bytes", &machine.remote.burst_bytes, kWidth, "1"},
      {"link.bytes_per_second", &machine.link.bytes_per_second, kRate},
      {"link.latency_seconds", &machine.link.latency_seconds, kLatency},
      {"link.hop_seconds", &machine.link.hop_seconds, kLatency},
      {"link.count", &machine.link.count, kUnits, "1"},
      {"link.count_in_card", &machine.link.count_in_card, kUnits, "link.count"},
      {"link.chips_per_card", &machine.link.chips_per_card, kUnits, "1"},
      {"area.sram_mm2_per_mib", &area.sram_mm2_per_mib, kCoefficient},
      {"area.tile_mm2", &area.tile_mm2, kCoefficient},
      {"area.worker_mm2", &area.worker_mm2, kCoefficient},
      {"area.vector_mm2_per_byte", &area.vector_mm2_per_byte, kCoefficient},
      {"area.matrix_mm2_per_product", &area.matrix_mm2_per_product, kCoefficient},
      {"area.port_mm2_per_byte", &area.port_mm2_per_byte, kCoefficient},
      {"area.crosspoint_mm2_per_byte", &area.crosspoint_mm2_per_byte, kCoefficient},
      {"area.router_mm2_per_byte", &area.router_mm2_per_byte, kCoefficient},
      {"area.chip_mm2", &area.chip_mm2, kCoefficient},
      {"area.off_chip_mm2_per_gb_per_second", &area.off_chip_mm2_per_gb_per_second, kCoefficient},
      {"area.link_mm2_per_gb_per_second", &area.link_mm2_per_gb_per_second, kCoefficient, "0"},
      {"area.remote_mm2_per_gb", &area.remote_mm2_per_gb, kCoefficient, "0"},
      {"area.included_link_bytes_per_second",
       &area.included_link_bytes_per_second,
       {Dimension::Rate, 0, 1e18},
       "0"},
      {"area.included_remote_bytes",
       &area.included_remote_bytes,
       {Dimension::Size, 0, 0x1p50},
       "0"},
      {"energy.instruction_pj", &energy.instruction_pj, kCoefficient},
      {"energy.vector_pj_per_byte", &energy.vector_pj_per_byte, kCoefficient},
      {"energy.slow_instruction_pj", &energy.slow_instruction_pj, kCoefficient},
      {"energy.sram_pj_per_byte", &energy.sram_pj_per_byte, kCoefficient},
      {"energy.wire_pj_per_byte_mm", &energy.wire_pj_per_byte_mm, kCoefficient},
      {"energy.router_pj_per_byte", &energy.router_pj_per_byte, kCoefficient},
      {"energy.sync_pj", &energy.sync_pj, kCoefficient},
      {"energy.host_pj_per_byte", &energy.host_pj_per_byte, kCoefficient},
      {"energy.remote_pj_per_byte", &energy.remote_pj_per_byte, kCoefficient},
      {"energy.link_pj_per_byte", &energy.link_pj_per_byte, kCoefficient},
      {"energy.clock_pj", &energy.clock_pj, kCoefficient},
      {"energy.leakage_watts_per_mm2", &energy.leakage_watts_per_mm2, kCoefficient},
      {"energy.link_watts_per_gb_per_second", &energy.link_watts_per_gb_per_second, kCoefficient,
       "0"},
      {"energy.remote_watts_per_gb", &energy.remote_watts_per_gb, kCoefficient, "0"},
      {"energy.nominal_clock_hz", &energy.nominal_clock_hz, kClock, "clock_hz"},
      {"energy.voltage_slope", &energy.voltage_slope, {Dimension::Count, 0, 10}, "0.5"},
      {"energy.least_voltage", &energy.least_voltage, {Dimension::Count, 0.1, 1}, "0.75"},
  };
  add_table_keys(keys, tile);
  add_product_keys(keys, energy);
  return keys;
}

/// Listing the keys takes far longer than copying a machine, so each thread lists them once.
struct KeyTable {
  Machine machine;
  const std::vector<Key> keys = keys_of(machine);

  static KeyTable& holding(const Machine& machine) {
    thread_local KeyTable table;
    table.machine = machine;
    return table;
  }
};

std::vector<std::string> key_names() {
  std::vector<std::string> names;
  for (const Key& key : KeyTable::holding({}).keys) names.emplace_back(key.name);
  return names;
}

double parse_number(std::string_view text, const Range& range) {
  const double value = parse_quantity(text, range.dimension);
  require(value >= range.least && value <= range.most, "{} is outside the range {} to {}", text,
          range.least, range.most);
  return value;
}

int64_t parse_whole_number(std::string_view text, const Range& range) {
  const double value = parse_number(text, range);
  require(std::abs(value - std::round(value)) <= 1e-15 * value, "{} is not a whole number", text);
  return std::llround(value);
}

std::string lower_case(std::string_view text) {
  std::string word(text);
  for (char& letter : word) letter = static_cast<char>(std::tolower(letter & 0xff));
  return word;
}

DType parse_sums(std::string_view text) {
  const std::string word = lower_case(text);
  require(word == "fp32" || word == "fp16", "'{}' is not fp32 or fp16", text);
  return word == "fp32" ? DType::F32 : DType::F16;
}

MachineSetting setting_of(const Key& key) {
  using Value = decltype(MachineSetting::value);
  const Overloaded read = {
      [](const Topology** field) -> Value { return std::string((*field)->name); },
      [](DType* field) -> Value { return std::string(name_of(*field)); },
      [](auto* field) -> Value { return *field; }};
  return {key.name, std::visit(read, key.field)};
}

void assign(const Key& key, std::string_view text) {
  std::visit(Overloaded{[&](int64_t* field) { *field = parse_whole_number(text, key.range); },
                        [&](double* field) { *field = parse_number(text, key.range); },
                        [&](bool* field) { *field = parse_switch(text); },
                        [&](DType* field) { *field = parse_sums(text); },
                        [&](const Topology** field) { *field = &topology_named(lower_case(text)); },
                        [&](std::string* field) { *field = text; }},
             key.field);
}

}  // namespace

bool parse_switch(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  require(word == "false" || word == "no" || word == "off", "'{}' is not true or false", text);
  return false;
}

std::vector<MachineSetting> settings_of(const Machine& machine) {
  std::vector<MachineSetting> settings;
  for (const Key& key : KeyTable::holding(machine).keys) settings.push_back(setting_of(key));
  return settings;
}

std::string value_text(const MachineSetting& setting) {
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, setting.value);
}

void set_key(Machine& machine, std::string_view key, std::string_view text) {
  const KeyTable& table = KeyTable::holding(machine);
  const auto found = std::ranges::find(table.keys, key, &Key::name);
  if (found == table.keys.end()) {
    refuse("unknown machine key '{}'; the nearest is '{}'", key, nearest_word(key, key_names()));
  }
  try {
    assign(*found, text);
  } catch (const InputError& error) {
    refuse("{}: {}", key, error.what());
  }
  machine = table.machine;
}

void complete_keys(Machine& machine, const std::set<std::string>& given) {
  const std::vector<Key> keys = keys_of(machine);
  for (const Key& key : keys) {
    if (key.name == "name" || given.contains(key.name)) continue;
    require(!key.otherwise.empty(), "'{}' is missing; give every key, or start with 'base: mk2'",
            key.name);
    const auto equal = std::ranges::find(keys, key.otherwise, &Key::name);
    assign(key, equal == keys.end() ? key.otherwise : value_text(setting_of(*equal)));
  }
}

bool is_key_group(std::string_view name) {
  const std::string prefix = std::string(name) + '.';
  return std::ranges::any_of(KeyTable::holding({}).keys,
                             [&](const Key& key) { return key.name.starts_with(prefix); });
}

void check(const Machine& machine) {
  require(machine.chips * machine.tiles <= kMaxTilesInAll,
          "{} chips of {} tiles are above the limit of {} tiles in all", machine.chips,
          machine.tiles, kMaxTilesInAll);
  require(std::has_single_bit(static_cast<std::uint64_t>(machine.tile.vector_bytes)),
          "tile.vector_bytes is {}, but must be a power of two", machine.tile.vector_bytes);
  require(machine.exchange.min_latency_cycles <= machine.exchange.max_latency_cycles,
          "exchange.min_latency_cycles ({}) is above exchange.max_latency_cycles ({})",
          machine.exchange.min_latency_cycles, machine.exchange.max_latency_cycles);
  const Bytes packet = machine.exchange.packet_bytes;
  require(packet == 0 || packet >= machine.exchange.bytes_per_cycle,
          "exchange.packet_bytes ({}) is below exchange.bytes_per_cycle ({})", packet,
          machine.exchange.bytes_per_cycle);
  if (machine.exchange.topology->has_links()) static_cast<void>(Floor(machine));
  for (const MatrixMode& mode : machine.tile.matrix.modes) {
    require(!mode.present() || (mode.outputs > 0 && mode.cycles > 0),
            "tile.matrix.{} has inputs, so it needs outputs and cycles too", mode.name);
  }
  require(std::ranges::any_of(machine.tile.matrix.modes, &MatrixMode::present),
          "tile.matrix lists no mode; give one its inputs, outputs and cycles");
}

}  // namespace quiltsim
