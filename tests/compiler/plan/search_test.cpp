#include "compiler/plan/search.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "compiler/graph/builder.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/work_cost.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

/// The cost of every solution, cheapest first.
std::vector<double> exhaustive(const CutProblem& problem) {
  Shape options, choice(problem.variables.size());
  for (const auto& variable : problem.variables) options.push_back(std::ssize(variable.chunks));
  std::vector<double> costs;
  do {
    Shape chunks;
    int64_t count = 1;
    for (const auto& variable : problem.variables) {
      chunks.push_back(variable.chunks[choice[chunks.size()]]);
      count *= ceil_div(variable.extent, chunks.back());
    }
    if (count <= problem.limit) costs.push_back(problem.cost(chunks));
  } while (advance(choice, options));
  std::ranges::sort(costs);
  return costs;
}

TEST(Search, FindsTheOptimumAndRunnersUpOfExhaustiveSearch) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  for (int trial = 0; trial < 300; ++trial) {
    CutProblem problem{.limit = up_to(64)};
    std::vector<std::vector<double>> penalties(up_to(4), std::vector<double>(64));
    for (auto& row : penalties) {
      const int64_t extent = up_to(40);
      problem.variables.push_back({extent, useful_chunks(extent, up_to(4), problem.limit)});
      std::ranges::generate(row, [&] { return static_cast<double>(up_to(50)); });
    }
    problem.bound = [&](std::span<const int64_t> chunks, int64_t left) {
      double fixed = 1, open = 1 / static_cast<double>(left), penalty = 0;
      for (size_t k = 0; k < penalties.size(); ++k) {
        if (k >= chunks.size()) {
          open *= static_cast<double>(problem.variables[k].extent);
        } else {
          fixed *= static_cast<double>(chunks[k]);
          penalty += penalties[k][chunks[k]];
        }
      }
      return std::floor(fixed * std::max(1.0, open)) + penalty;
    };
    problem.cost = [&](std::span<const int64_t> chunks) { return problem.bound(chunks, 1) + 0.5; };
    const SearchLimits limits{static_cast<size_t>(up_to(6)),
                              1 + static_cast<double>(up_to(5)) / 7.3};

    std::vector<double> wanted = exhaustive(problem), found;
    std::erase_if(wanted,
                  [best = wanted[0], &limits](double cost) { return cost > best * limits.slack; });
    wanted.resize(std::min(wanted.size(), limits.count));
    for (const Cut& cut : search(problem, limits)) found.push_back(problem.cost(cut.chunks));
    EXPECT_EQ(found, wanted) << trial;
  }
}

TEST(Search, UsefulChunksAreTheSmallestForEachCount) {
  EXPECT_EQ(useful_chunks(10, 1, 4), (Shape{3, 4, 5, 10}));
}

/// An op of any family, as the planner sees it.
Problem random_problem(std::mt19937& random, int64_t tiles) {
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  const DType type = up_to(2) == 1 ? DType::F16 : DType::F32;
  const int64_t rows = 1 + up_to(100), depth = 1 + up_to(200), columns = 1 + up_to(100);
  Graph graph;
  Builder builder(graph);
  const TensorId x = builder.input("x", type, {rows, depth});
  const int64_t kind = up_to(7);
  if (kind == 5)
    builder.output("y", builder.gather(x, builder.input("i", DType::I32, {columns}), 0));
  if (kind == 6) builder.output("y", builder.concat({x, builder.input("z", type, {rows, 32})}, 1));
  if (kind == 7) {
    const Access image{{Index::of(0) * up_to(2) + Index::of(2), Index::of(1)}};
    const op::Compute depthwise{
        {rows, depth, 3}, AxisSet::of(2), {image, {{Index::of(1), Index::of(2)}}}, op::Product{}};
    builder.output("y", builder.compute(depthwise, {x, builder.input("w", type, {depth, 3})})[0]);
  }
  if (kind == 1) builder.output("y", builder.matmul(x, builder.input("w", type, {depth, columns})));
  if (kind == 2) builder.output("y", builder.reduce(Fn::ReduceMax, x, AxisSet::of(1)));
  if (kind == 3) builder.output("y", builder.map(Fn::Add, {x, builder.input("b", type, {depth})}));
  if (kind == 4) {
    const Access image{{Index::of(0) + Index::of(3) + -1, Index::of(2)}};
    const Access filters{{Index::of(1), Index::of(2), Index::of(3)}};
    const op::Compute convolution{{rows, columns, depth, 3},
                                  AxisSet::of(2) | AxisSet::of(3),
                                  {image, filters},
                                  op::Product{}};
    builder.output(
        "y", builder.compute(convolution, {x, builder.input("w", type, {columns, depth, 3})})[0]);
  }
  prepare(graph, load_machine("mk2", {fmt::format("tiles={}", tiles)}), DType::F32);
  Problem problem = problem_of(
      graph, *std::ranges::find_if(graph.ops, [](const Op& op) { return op.as<op::Compute>(); }));
  problem.may_share = !problem.compute.reduced.empty();
  return problem;
}

/// The cheapest cut of a form into whole groups of lanes.
double best_of(const Problem& problem, const Form& form,
               const std::function<double(const Candidate&)>& cost, const Machine& machine) {
  const Shape& extents = problem.compute.extents;
  CutProblem cuts{.limit = machine.tiles};
  for (int axis = 0; axis < problem.axes(); ++axis) {
    int64_t grain = 1;
    if (axis == form.kernel.lane_axis) grain = full_group(problem.outputs[0], machine);
    for (size_t k = 0; k < form.reads.size(); ++k) {
      if (axis_along(problem.compute.reads[k], form.reads[k].dim, extents) == axis)
        grain = std::max(grain, full_group(problem.inputs[k].type, machine));
    }
    cuts.variables.push_back({extents[axis], useful_chunks(extents[axis], grain, machine.tiles)});
  }
  Candidate candidate{std::make_shared<const Form>(form), Grid(extents)};
  cuts.cost = [&](std::span<const int64_t> chunks) {
    for (int axis = 0; axis < problem.axes(); ++axis) candidate.grid.cut(axis, chunks[axis]);
    return cost(candidate);
  };
  return exhaustive(cuts)[0];
}

double price(const WorkFloor& floor, const Box& box, const Machine& machine) {
  auto cycles = static_cast<double>(floor.launches * machine.tile.launch_cycles);
  for (const auto& [phase, share, axes, in_grains] : floor.terms) {
    Features features;
    add_features(features, phase, machine);
    Box blocks;
    for (int axis = 0; axis < kMaxRank; ++axis)
      blocks.extents[axis] = ceil_div(box.extents[axis], in_grains ? floor.grains[axis] : 1);
    cycles += share * CostModel().cycles(features) * static_cast<double>(blocks.points(axes));
  }
  return cycles;
}

TEST(Work, NoBoxOfAnyFormCostsLessThanItsFloor) {
  std::set<std::string> families;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const Machine machine = load_machine("mk2", {fmt::format("tile.workers={}", 1 + random() % 8)});
    const Problem problem = random_problem(random, machine.tiles);
    std::vector<Lanes> lanes(problem.inputs.size());
    if (seed % 2 == 0) lanes[0] = {static_cast<int>(random() % 2), 4};
    for (const Form& form : forms_of({problem, lanes, machine, true})) {
      families.insert(form.kernel.family);
      Box box;
      for (int axis = 0; axis < problem.axes(); ++axis)
        box.extents[axis] = 1 + static_cast<int64_t>(random() % problem.compute.extents[axis]);
      EXPECT_LE(price(form.loops[0].work->floor(), box, machine) * (1 - 1e-12),
                CostModel().cycles(vertex_cost(form, box, machine, {}).features))
          << seed << ": " << to_string(form);
    }
  }
  EXPECT_GE(families.size(), 7);
}

TEST(Search, TheBoundOfARealProblemNeverPrunesItsBestCut) {
  const CostModel model;
  for (unsigned seed = 0; seed < 120; ++seed) {
    std::mt19937 random(seed);
    const Machine machine = load_machine("mk2", {fmt::format("tiles={}", 2 + random() % 200)});
    const Objective objective{machine, model, {.temporary_limit = machine.tile.sram_bytes}};
    const Problem problem = random_problem(random, machine.tiles);
    std::vector<Lanes> lanes(problem.inputs.size());
    std::vector<Source> sources(lanes.size());
    if (seed % 2 == 0) {
      lanes[0] = {1, full_group(problem.inputs[0].type, machine)};
      sources[0].kind = Source::Kind::Spread;
    }
    const auto cost = [&](const Candidate& candidate) {
      return weigh(problem, candidate, sources, objective).total();
    };
    const std::vector<Form> forms = forms_of({problem, lanes, machine});
    double found = std::numeric_limits<double>::infinity();
    for (const Candidate& candidate : search_candidates(problem, forms, lanes, objective))
      found = std::min(found, cost(candidate));
    for (const Form& form : forms)
      EXPECT_LE(found, best_of(problem, form, cost, machine)) << seed << ": " << to_string(form);
  }
}

}  // namespace
}  // namespace quiltsim
