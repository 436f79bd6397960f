// Concatenations and updates of part of a tensor, which share storage where they can.

#include "compiler/alias/nesting.h"
#include "compiler/graph/builder.h"
#include "compiler/passes/passes.h"
#include "end_to_end/running.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

class Joins : public testing::Test {
 protected:
  /// A computed tensor, which no op can absorb.
  TensorId made(int64_t channels) {
    const std::string name = fmt::format("x{}", feed.size());
    builder.begin(name, "Op");
    feed[name] = random_tensor(random, DType::F32, {kRows, channels});
    return builder.map(Fn::Neg, {builder.input(name, DType::F32, {kRows, channels})});
  }
  TensorId join(const std::vector<TensorId>& parts) {
    builder.begin(fmt::format("join{}", graph.ops.size()), "Concat");
    return builder.concat(parts, 1);
  }
  TensorId updated(TensorId x, int64_t first, TensorId part) {
    const int64_t end = first + builder.shape(part)[1];
    return join(
        {builder.slice(x, 1, 0, first), part, builder.slice(x, 1, end, builder.shape(x)[1] - end)});
  }
  void output(TensorId x) {
    builder.begin(fmt::format("exact{}", graph.ops.size()), "Op");
    builder.output(builder.origin.name, builder.map(Fn::Abs, {x}));
  }
  AxisSet last_nestable() const {
    Graph prepared = graph;
    prepare(prepared, load_machine("mk2", {"tiles=4"}), DType::F32);
    std::vector<AxisSet> reads = nestable_reads(prepared);
    while (prepared.ops[reads.size() - 1].origin.kind != "Concat") reads.pop_back();
    return reads.back();
  }
  /// Checks the values, and gives the cycles of the joins.
  Cycles join_cycles(const CompileOptions& options = {}, int64_t tiles = 4) {
    const Program program = compile(graph, machine_with({fmt::format("tiles={}", tiles)}), options);
    const Timing timing = expect_reference(graph, program, {feed}).timing;
    Cycles cycles = 0;
    for (RowId row(0); program.rows.contains(row); ++row.value) {
      if (program.rows[row].kind == "Concat") cycles += timing.rows[row].total();
    }
    return cycles;
  }

  static constexpr int64_t kRows = 64;
  Graph graph;
  Builder builder{graph};
  NamedTensors feed;
  std::mt19937 random{1};
};

TEST_F(Joins, ProducersWriteStraightIntoAConcatenation) {
  const TensorId first = made(16), second = made(8);
  output(join({join({first, second}), made(8)}));
  output(first);
  EXPECT_EQ(join_cycles({}, 1), 0);
  EXPECT_GT(join_cycles({.inplace = false}, 1), 1000);
}

TEST_F(Joins, AnUpdateOfPartOfATensorMovesOnlyThatPart) {
  output(updated(made(128), 8, made(8)));
  EXPECT_LT(2 * join_cycles({}, 1), join_cycles({.inplace = false}, 1));
}

TEST_F(Joins, ALaterReaderOfOtherElementsDoesNotPreventAnUpdate) {
  const TensorId x = made(64);
  const TensorId y = updated(x, 8, made(8));
  output(builder.map(Fn::Add, {builder.slice(y, 1, 0, 48), builder.slice(x, 1, 16, 48)}));
  EXPECT_EQ(last_nestable(), AxisSet::of(0) | AxisSet::of(2));
  join_cycles();
}

TEST_F(Joins, ALaterReaderOfTheOldElementsDoesEvenThroughAnAlias) {
  const TensorId part = made(32);
  const TensorId y = updated(join({part, made(32)}), 8, made(8));
  output(builder.map(Fn::Add, {builder.slice(y, 1, 0, 32), part}));
  EXPECT_EQ(last_nestable(), AxisSet::of(1));
  join_cycles();
}

TEST_F(Joins, RandomChainsKeepTheirValues) {
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    graph = {};
    feed.clear();
    std::vector<TensorId> tensors = {made(32), made(16)};
    const auto any = [&] { return tensors[random() % tensors.size()]; };
    for (int step = 0; step < 6; ++step) {
      const TensorId x = any();
      const int64_t first = 4 + 4 * static_cast<int64_t>(random() % 2);
      const auto kind = random() % 4;
      tensors.push_back(kind == 0   ? updated(x, first, made(first == 8 ? 4 : 8))
                        : kind == 1 ? builder.map(Fn::Neg, {x})
                        : kind == 2 ? join({x, made(8)})
                                    : join({builder.slice(x, 1, 0, 16), any()}));
      if (random() % 3 == 0) output(builder.slice(any(), 1, random() % 8, 8));
    }
    output(tensors.back());
    join_cycles({}, 1 + trial % 5);
  }
}

}  // namespace
}  // namespace quiltsim
