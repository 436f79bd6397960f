#include "jobs/validate/benchmarks.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/driver/compile.h"
#include "compiler/graph/builder.h"

namespace quiltsim {
namespace {

constexpr int64_t kMostInAllToAll = 4096;
constexpr int64_t kMostHops = 63;

void require_size(int64_t size, int64_t least, int64_t most) {
  require(size >= least && size <= most,
          "its size is {}, but must be from {} to {} on this machine", size, least, most);
}

Program compiled(Machine machine, int64_t tiles, const std::function<TensorId(Builder&)>& body) {
  Graph graph;
  Builder builder(graph);
  builder.origin = {"benchmark", "Benchmark"};
  builder.output("y", body(builder));
  machine.tiles = tiles;
  const CompileOptions options{.partials = DType::F16};
  Program program = compile(std::move(graph), machine, options);
  require_fit(program, options);
  return program;
}

Program product(const Machine& machine, int64_t rows) {
  return compiled(machine, 1, [&](Builder& builder) {
    const TensorId x = builder.input("x", DType::F16, {rows, 16});
    return builder.matmul(x, builder.stored({}, DType::F16, {16, 16}));
  });
}

Program add(const Machine& machine, int64_t elements) {
  return compiled(machine, 1, [&](Builder& builder) {
    return builder.map(Fn::Add, {builder.input("x", DType::F32, {elements}),
                                 builder.input("z", DType::F32, {elements})});
  });
}

/// Appends a chip that runs one step.
void add_chip(Program& program, decltype(Step::action) action) {
  const RowId row = program.rows.add({.name = "benchmark"});
  program.chips.push_back({.main = program.functions.add({Step{std::move(action), row}})});
}

/// Each message carries `words`, from the start of SRAM to just behind them.
Program exchange(const Machine& machine, std::vector<Message> messages, int64_t words = 1,
                 std::vector<TileRange> replicas = {}) {
  Program program{machine};
  const Bytes bytes = words * kWordBytes;
  const TransferId transfer = program.transfers.add({.replicas = std::move(replicas),
                                                     .shapes = {{.bytes = bytes}},
                                                     .messages = std::move(messages)});
  add_chip(program, ExchangeStep{{{transfer, 0, 0, bytes}}});
  return program;
}

Message word(int64_t sender, int64_t receiver, int64_t slot = 0) {
  return {static_cast<int32_t>(sender), static_cast<int32_t>(receiver), 0,
          static_cast<int32_t>(slot * kWordBytes)};
}

Program neighbours(const Machine& machine, int64_t receiver) {
  require_size(receiver, 1, machine.tiles - 1);
  return exchange(machine, {word(receiver - 1, receiver)});
}

Program transfer(const Machine& machine, int64_t words) {
  require(machine.tiles > 1, "it needs two tiles");
  require_size(words, 1, machine.tile.sram_bytes / kWordBytes / 2);
  return exchange(machine, {word(0, 1)}, words);
}

Program loaded(const Machine& machine, int64_t tiles) {
  require_size(tiles, 2, machine.tiles);
  std::vector<Message> messages;
  for (int64_t k = 0; k < tiles; ++k) messages.push_back(word(k, (k + tiles / 2) % tiles));
  return exchange(machine, std::move(messages));
}

Program broadcast(const Machine& machine, int64_t tiles) {
  require_size(tiles, 2, machine.tiles);
  return exchange(machine, {word(0, 1)}, 1, {{tiles - 1, 1}});
}

Program gather(const Machine& machine, int64_t tiles) {
  require_size(tiles, 2, machine.tiles);
  std::vector<Message> messages;
  for (int64_t k = 1; k < tiles; ++k) messages.push_back(word(k, 0, k));
  return exchange(machine, std::move(messages));
}

Program all_to_all(const Machine& machine, int64_t tiles) {
  require_size(tiles, 2, std::min(machine.tiles, kMostInAllToAll));
  std::vector<Message> messages;
  for (int64_t shift = 1; shift < tiles; ++shift) {
    for (int64_t k = 0; k < tiles; ++k) messages.push_back(word(k, (k + shift) % tiles, k));
  }
  return exchange(machine, std::move(messages));
}

/// The first step is pinned, or the planner would have the host put everything on a few tiles.
Program reduce(const Machine& machine, int64_t elements) {
  Graph graph;
  Builder builder(graph);
  builder.origin = {"sum", "ReduceSum"};
  const int64_t tiles = std::min(machine.tiles, elements);
  const TensorId x = builder.input("x", DType::F32, {elements});
  builder.output("y", builder.reduce(Fn::ReduceSum, x, AxisSet::of(0)));
  const CompileOptions options{.pins = {{{"sum"}, {"vector, lanes i0", {tiles}}}}};
  return compile(std::move(graph), machine, options);
}

Layout words_on_one_tile(const Machine& machine, int64_t words) {
  require_size(words, 1, machine.tile.sram_bytes / kWordBytes);
  return {.shape = {words}, .chunks = {words}, .tile_strides = {0}, .group = words};
}

Program host(const Machine& machine, int64_t words) {
  Program program{machine};
  const StreamId stream = program.streams.add({"x", Direction::Load, DType::F32, {words}});
  // One tile's port is slower than most hosts.
  require_size(words, 1, machine.tiles * (machine.tile.sram_bytes / kWordBytes));
  const int64_t each = ceil_div(words, machine.tiles);
  const Layout layout = {
      .shape = {words}, .chunks = {each}, .tile_strides = {words > each ? 1 : 0}, .group = each};
  add_chip(program, OffChipStep{{{stream, Direction::Load, layout}}});
  return program;
}

Program across_links(const Machine& machine, int64_t hops, int64_t words) {
  require_size(hops, 1, kMostHops);
  Program program{machine};
  program.machine.chips = hops + 1;
  const LinkId link = program.links.add({"x", 0, hops});
  const Layout layout = words_on_one_tile(machine, words);
  add_chip(program, OffChipStep{{{link, Direction::Store, layout}}});
  for (int64_t k = 1; k < hops; ++k) program.chips.push_back({.main = program.functions.add({})});
  add_chip(program, OffChipStep{{{link, Direction::Load, layout}}});
  return program;
}

Program link_latency(const Machine& machine, int64_t hops) {
  return across_links(machine, hops, 1);
}
Program link_transfer(const Machine& machine, int64_t words) {
  return across_links(machine, 1, words);
}

struct Benchmark {
  std::string_view name;
  Program (*build)(const Machine&, int64_t size);
  Timed part;
};

constexpr Benchmark kBenchmarks[] = {
    {"matrix", product, Timed::Compute},       {"add", add, Timed::Compute},
    {"sync", neighbours, Timed::Sync},         {"wire", neighbours, Timed::Exchange},
    {"latency", neighbours, Timed::OnChip},    {"transfer", transfer, Timed::OnChip},
    {"loaded", loaded, Timed::OnChip},         {"broadcast", broadcast, Timed::OnChip},
    {"gather", gather, Timed::OnChip},         {"all-to-all", all_to_all, Timed::OnChip},
    {"reduce", reduce, Timed::OnChip},         {"host", host, Timed::Everything},
    {"link", link_latency, Timed::Everything}, {"link-transfer", link_transfer, Timed::Everything},
};

}  // namespace

Cycles cycles_of(const CycleSplit& split, Timed part) {
  switch (part) {
    case Timed::Compute:
      return split.compute;
    case Timed::Exchange:
      return split.exchange;
    case Timed::Sync:
      return split.sync;
    case Timed::OnChip:
      // The sync before an off-chip step belongs to that step.
      return split.off_chip > 0 ? split.compute + split.exchange : split.total();
    default:
      return split.total();
  }
}

Cycles cycles_of(const Timing& timing, Timed part) {
  if (part == Timed::Everything) return timing.cycles;
  Cycles cycles = 0;
  for (const CycleSplit& split : timing.rows) cycles += cycles_of(split, part);
  return cycles;
}

Cycles Probe::cycles(const Machine& machine) const {
  Machine enough = machine;
  enough.chips = std::max(machine.chips, program.machine.chips);
  return cycles_of(simulate(program, enough, {}).timing, part);
}

bool is_benchmark(const std::string& name) {
  return std::ranges::count(kBenchmarks, name, &Benchmark::name) > 0;
}

Probe benchmark(const std::string& name, int64_t size, const Machine& machine) {
  std::vector<std::string_view> names;
  for (const Benchmark& entry : kBenchmarks) {
    if (entry.name == name) return {entry.build(machine, size), entry.part};
    names.push_back(entry.name);
  }
  refuse("'{}' is neither a file nor one of the benchmarks {}", name, fmt::join(names, ", "));
}

}  // namespace quiltsim
