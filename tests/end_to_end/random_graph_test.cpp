// QUILTSIM_SEEDS="FIRST COUNT" tries other seeds than the usual ones.

#include "end_to_end/random_graph.h"

#include <tbb/global_control.h>

#include <regex>

#include "compiler/driver/compile_training.h"
#include "end_to_end/running.h"

namespace quiltsim {
namespace {

std::vector<std::string> random_overrides(Dice& dice) {
  std::vector<std::string> overrides = {
      "chips=4",
      fmt::format("tiles={}", dice.pick<int>({1, 2, 3, 4, 6, 7, 16, 16, 30, 64, 101, 256}))};
  const auto vary = [&](const char* key, const std::vector<const char*>& values) {
    if (dice.one_in(4)) overrides.push_back(fmt::format("{}={}", key, dice.pick(values)));
  };
  vary("tile.workers", {"1", "2", "5", "8"});
  vary("tile.vector_bytes", {"4", "16", "32", "64"});
  vary("tile.matrix.fp16.inputs", {"1", "4", "6", "8", "32"});
  vary("tile.matrix.fp16.outputs", {"1", "3", "4", "32"});
  vary("tile.matrix.fp16_partials.inputs", {"4", "32"});
  vary("tile.matrix.fp32.inputs", {"1", "3", "4", "16"});
  vary("tile.matrix.fp32.outputs", {"2", "5", "8"});
  vary("tile.narrow.groups", {"1", "3", "8"});
  vary("tile.narrow.window", {"1", "3", "9"});
  vary("exchange.paired", {"false"});
  vary("exchange.topology", {"mesh", "torus", "one-way-tori"});
  vary("exchange.overlaps", {"true"});
  vary("exchange.multicasts_rectangles", {"true"});
  vary("exchange.buffer_bytes", {"64"});
  vary("exchange.packet_bytes", {"64"});
  vary("tile.matrix.fp16.positions", {"4"});
  vary("exchange.bytes_per_cycle", {"1", "8", "64"});
  // Small tensors spread over many tiles only if steps are cheap.
  if (dice.one_in(2)) {
    overrides.insert(overrides.end(),
                     {"sync.cycles=0", "tile.launch_cycles=0", "exchange.min_latency_cycles=1",
                      "exchange.max_latency_cycles=2", "exchange.run_cycles=0"});
  }
  if (dice.one_in(3)) {
    overrides.push_back(fmt::format("tile.sram_bytes={}", 1024 << dice.between(0, 5)));
    overrides.emplace_back("tile.kernel_bytes=0");
  }
  return overrides;
}

CompileOptions random_options(Dice& dice) {
  CompileOptions options;
  if (dice.one_in(3)) options.partials = DType::F16;
  if (dice.one_in(6)) options.memory_budget = 1024;
  options.inplace = !dice.one_in(4);
  options.merge_exchanges = !dice.one_in(4);
  options.whole_graph = !dice.one_in(4);
  if (dice.one_in(6)) options.scale.phases = kAutoPhases;
  if (dice.one_in(4))
    options.scale.places = {{"*", dice.pick<Place>({Place::Sram, Place::Remote})}};
  options.fuse = !dice.one_in(6);
  return options;
}

/// The refusal of an unknown form lists those that the step has.
std::vector<std::string> forms_of(const PinnedStep& step, const Graph& graph,
                                  const Machine& machine, CompileOptions options) {
  options.pins[step] = {"?", {1}};
  std::vector<std::string> forms;
  try {
    compile(graph, machine, options);
  } catch (const InputError& error) {
    const std::string text = error.what();
    const std::regex quoted("[:,] '([^'?]+)'");
    for (std::sregex_iterator it(text.begin(), text.end(), quoted), end; it != end; ++it)
      forms.push_back((*it)[1]);
  }
  return forms;
}

Shape random_chunks(Dice& dice, Shape chunks, int64_t tiles) {
  for (int64_t& chunk : chunks) {
    const int64_t extent = chunk;
    if (dice.one_in(2)) continue;
    chunk = round_up(ceil_div(extent, dice.between(1, std::min(tiles, extent))),
                     dice.pick<int64_t>({1, 2, 4}));
    tiles /= ceil_div(extent, chunk);
  }
  return chunks;
}

/// Pins random forms and cuts, and keeps those that are allowed.
void pin_at_random(Dice& dice, const Graph& graph, CompileOptions options, Program& program) {
  const Machine machine = program.machine;
  options.cache = make_plan_cache();
  for (int attempt = 0; attempt < 6; ++attempt) {
    const Row row = dice.pick(program.rows);
    if (row.plans.empty()) continue;
    const PinnedStep step{row.name, row.pass, dice.between(0, std::ssize(row.plans) - 1)};
    const std::vector<std::string> forms = forms_of(step, graph, machine, options);
    if (forms.empty()) continue;
    CompileOptions pinned = options;
    pinned.pins[step] = {
        dice.pick(forms), {}, random_chunks(dice, row.plans[step.step].extents, machine.tiles)};
    try {
      program = compile(graph, machine, pinned);
      options = pinned;
    } catch (const InputError&) {
      continue;
    }
  }
}

void expect_consistent(const Graph& graph, Program program, const Feeds& feeds) {
  // A program that is too large for a small SRAM still has to be right.
  Bytes& sram = program.machine.tile.sram_bytes;
  for (const ChipProgram& chip : program.chips)
    sram = std::max(sram, round_up(chip.memory.peak(), 1024));
  const Timing timing = expect_reference(graph, program, feeds).timing;
  EXPECT_EQ(simulate(program, program.machine, {}).timing.cycles, timing.cycles);
  if (program.chip_count() > 1) return;
  Cycles sum = timing.idle[0];
  for (const CycleSplit& row : timing.rows) sum += row.total();
  EXPECT_EQ(sum, timing.cycles);
  double ideal = 0;
  for (const Row& row : program.rows) ideal += row.ideal_cycles;
  EXPECT_LE(ideal, static_cast<double>(timing.cycles));
}

Feeds feeds_of(RandomGraph& random, int64_t count) {
  Feeds feeds;
  while (std::ssize(feeds) < count) feeds.push_back(random.feed());
  return feeds;
}

/// A pipeline needs a node for each stage.
bool can_cut(const Graph& graph) {
  std::set<std::string> nodes;
  for (const Op& op : graph.ops) {
    if (op.as<op::Compute>()) nodes.insert(op.origin.name);
  }
  return nodes.size() > 1;
}

using enum RandomGraph::Kind;
using Property = std::function<void(Dice&, RandomGraph&, const Machine&)>;

void for_random_graphs(unsigned count, RandomGraph::Kind kind, const Property& property) {
  unsigned first = 0;
  if (const char* seeds = std::getenv("QUILTSIM_SEEDS"))
    std::istringstream(seeds) >> first >> count;
  for (unsigned seed = first; seed < first + count; ++seed) {
    Dice dice{std::mt19937(seed)};
    const std::vector<std::string> overrides = random_overrides(dice);
    RandomGraph random(dice, kind);
    SCOPED_TRACE(fmt::format("seed {} on {}{}", seed, testing::PrintToString(overrides),
                             count == 1 ? "\n" + to_string(random.graph) : ""));
    EXPECT_NO_THROW(property(dice, random, machine_with(overrides)));
  }
}

TEST(RandomGraphs, MatchTheReference) {
  for_random_graphs(80, Exact, [](Dice& dice, RandomGraph& random, const Machine& machine) {
    Graph& graph = random.graph;
    CompileOptions options = random_options(dice);
    const bool assigns = graph.ops.back().as<op::Assign>() != nullptr;
    if (assigns) graph.steps = 3;
    if (!assigns && dice.one_in(6)) options.scale.micro_batches = 2;
    if (!assigns && dice.one_in(8)) options.scale.replicas = 2;
    if (!assigns && dice.one_in(8) && can_cut(graph)) options.scale.stages = 2;
    if (machine.tiles > 4 && dice.one_in(6)) options.scale.overlap = true;
    expect_consistent(graph, compile(graph, machine, options),
                      feeds_of(random, graph.steps * options.scale.batches()));
  });
}

TEST(RandomGraphs, MatchTheReferenceInSlabs) {
  int64_t looped = 0;
  for_random_graphs(12, Exact, [&](Dice& dice, RandomGraph& random, const Machine& machine) {
    Graph graph = random.graph;
    const bool assigns = graph.ops.back().as<op::Assign>() != nullptr;
    if (assigns) graph.steps = 2;
    const Machine tiny = with_overrides(machine, {dice.one_in(3) ? "tiles=4" : "tiles=1",
                                                  "tile.sram_bytes=1024", "tile.kernel_bytes=0"});
    const CompileOptions options{
        .scale = {.overlap = dice.one_in(2), .places = {{"*", Place::Remote}}}};
    const Program program = compile(graph, tiny, options);
    looped += program.functions.size() > 2 ? 1 : 0;
    expect_consistent(graph, program, feeds_of(random, graph.steps));
  });
  EXPECT_GT(looped, 0);
}

TEST(RandomGraphs, MatchTheReferenceWithAnyPinnedPlan) {
  for_random_graphs(25, Exact, [](Dice& dice, RandomGraph& random, const Machine& machine) {
    const CompileOptions options{.partials = dice.pick<DType>({DType::F16, DType::F32})};
    Program program = compile(random.graph, machine, options);
    pin_at_random(dice, random.graph, options, program);
    expect_consistent(random.graph, program, feeds_of(random, 1));
  });
}

TEST(RandomGraphs, ConvolveRightlyInEveryForm) {
  std::set<std::string> methods;
  for_random_graphs(
      30, OneConvolution, [&](Dice& dice, RandomGraph& random, const Machine& machine) {
        CompileOptions options{.partials = dice.pick<DType>({DType::F16, DType::F32})};
        const Program free = compile(random.graph, machine, options);
        const auto row = std::ranges::find(free.rows, "conv", &Row::name);
        if (row == free.rows.end() || row->plans.empty()) return;
        const PinnedStep step{"conv", Pass::Forward,
                              std::ranges::max_element(row->plans, {}, [](const PlanRecord& plan) {
                                return element_count(plan.extents);
                              }) - row->plans.begin()};
        const Feeds feeds = feeds_of(random, 1);
        std::vector<std::string> forms = forms_of(step, random.graph, machine, options);
        std::ranges::shuffle(forms, dice.engine);
        std::set<char> tried;  // One form of each method, by its initial.
        for (const std::string& form : forms) {
          if (tried.contains(form[0])) continue;
          options.pins[step] = {
              form, {}, random_chunks(dice, row->plans[step.step].extents, machine.tiles)};
          Program program;
          try {
            program = compile(random.graph, machine, options);
          } catch (const InputError&) {
            continue;
          }
          tried.insert(form[0]);
          for (const ComputePattern& pattern : program.compute_patterns) {
            if (pattern.kernel.types) methods.insert(pattern.kernel.family);
          }
          expect_consistent(random.graph, program, feeds);
        }
      });
  EXPECT_EQ(methods.size(), 4);
}

TEST(RandomGraphs, TrainAsTheReferenceDoes) {
  for_random_graphs(25, Smooth, [](Dice& dice, RandomGraph& random, const Machine& machine) {
    const TrainingOptions options{
        .loss = dice.one_in(3) ? LossKind::MeanSquare : LossKind::External,
        .optimizer = {.momentum = dice.pick<double>({0, 0.9})},
        .steps = 2,
        .gradients = true,
        .input_gradients = true};
    std::optional<TrainingGraph> training;
    try {
      training = grow_training(random.graph, options);
    } catch (const InputError&) {
      return;  // The loss depends on no weight.
    }
    using enum RecomputeMode;
    const RecomputeOptions recompute{dice.pick<RecomputeMode>({None, Standard, All, Auto})};
    const Graph& graph = training->graph;
    Feeds feeds = feeds_of(random, options.steps);
    for (NamedTensors& feed : feeds) {
      for (const Op& op : graph.ops) {
        if (const auto* input = op.as<op::Input>())
          feed.try_emplace(input->name,
                           random_tensor(dice.engine, DType::F32, graph.shape(op.outputs[0])));
      }
    }
    expect_consistent(graph, compile_training(*training, machine, random_options(dice), recompute),
                      feeds);
  });
}

TEST(RandomGraphs, GiveTheSameBytesWithAnyNumberOfThreads) {
  for_random_graphs(10, Smooth, [](Dice&, RandomGraph& random, Machine machine) {
    machine.tile.sram_bytes = 1 << 20;
    const Feeds feeds = feeds_of(random, 1);
    const auto run_with = [&](size_t threads) {
      const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
      const Program program = compile(random.graph, machine, {});
      const Simulation simulation = run_checked(program, feeds);
      return std::tuple(plans_to_yaml(program), simulation.timing.cycles, simulation.values.stored);
    };
    EXPECT_TRUE(run_with(1) == run_with(4));
  });
}

}  // namespace
}  // namespace quiltsim
