#pragma once

#include <numeric>

#include "simulator/simulate.h"
#include "support/scratch.h"
#include "target/machine_file.h"

namespace quiltsim {

/// Mk2's constants on a few tiles, at 1 GHz so that a cycle is a nanosecond. Runs take time, so
/// that tests see them, and chips have one link.
inline Machine small_machine(const std::vector<std::string>& overrides = {}) {
  return with_overrides(load_machine("mk2", {"tiles=4", "clock_hz=1e9", "exchange.run_cycles=2",
                                             "link.count=1", "link.count_in_card=1"}),
                        overrides);
}

/// A vector of fp32 with `chunk` elements on each tile.
inline Layout spread(int64_t size, int64_t chunk, int64_t first_tile = 0) {
  return {.shape = {size},
          .chunks = {chunk},
          .tile_strides = {size > chunk ? 1 : 0},
          .first_tile = first_tile,
          .group = chunk};
}

inline Tensor counting(const Shape& shape, double first = 1) {
  std::vector<double> values(element_count(shape));
  std::iota(values.begin(), values.end(), first);
  return Tensor::of_reals(DType::F32, shape, values);
}

/// Writes a program step by step. Each step has a row of its own.
struct HandMade {
  Program program;

  explicit HandMade(const Machine& machine = small_machine()) {
    program.machine = machine;
    program.chips.push_back({.main = program.functions.add({})});
  }

  Step& add(decltype(Step::action) action) {
    const RowId row = program.rows.add({.name = fmt::format("step{}", program.rows.size())});
    return program.functions.back().emplace_back(Step{std::move(action), row});
  }

  OffChipCopy host_copy(Direction direction, const Layout& layout, Address address) {
    const StreamId stream = program.streams.add({"s", direction, DType::F32, layout.shape});
    return {stream, direction, layout, address};
  }

  StreamId host(Direction direction, const Layout& layout, Address address) {
    const OffChipCopy copy = host_copy(direction, layout, address);
    add(OffChipStep{{copy}});
    return std::get<StreamId>(copy.endpoint);
  }

  Step& exchange(Transfer transfer, Address source = 0, Address destination = 4096) {
    return add(
        ExchangeStep{{{program.transfers.add(std::move(transfer)), 0, source, destination}}});
  }

  /// Tile k copies `sizes[k]` fp32 elements.
  Step& copy(const std::vector<int64_t>& sizes, Address from = 0, Address to = 8192) {
    ComputePattern pattern = {.kernel = {.family = "copy", .staged = {false}}};
    for (const int64_t size : sizes) {
      const Operand operand = {.access = {.dims = {{}, Index::of(0)}}, .group = size};
      pattern.vertex_of_tile.push_back(size == 0 ? -1 : std::ssize(pattern.vertices));
      if (size > 0) pattern.vertices.push_back({{size}, {operand}, {operand}});
    }
    return add(ComputeStep{program.compute_patterns.add(pattern), {from, to}});
  }

  /// Makes the steps so far the body of a loop.
  void repeat(int64_t count) {
    const CallStep call = {program.chips[0].main, count};
    program.chips[0].main = program.functions.add({{call}});
  }

  Timing time(const SimulateOptions& options = {}) const {
    return simulate(program, program.machine, options).timing;
  }
  Values run(const StreamTensors& inputs = {}) const {
    return simulate(program, program.machine, {.values = true, .check_memory = true}, inputs)
        .values;
  }
};

/// Loads 8 elements on two tiles, gathers them on tiles 2 and 3, copies them, and stores both.
inline HandMade gather_and_copy() {
  HandMade made;
  made.host(Direction::Load, spread(8, 4), 0);
  made.exchange(
      {.replicas = {{2, 1}}, .shapes = {{.bytes = 16}}, .messages = {{0, 2}, {1, 2, 0, 16}}});
  made.copy({0, 0, 8, 8}, 4096, 8192);
  made.host(Direction::Store, spread(16, 8, 2), 8192);
  return made;
}

}  // namespace quiltsim
