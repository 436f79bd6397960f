#include <random>

#include "simulator/hand_made.h"
#include "target/program_file.h"

namespace quiltsim {
namespace {

const StreamTensors kEight = {{StreamId(0), {counting({8})}}};

HandMade sample() {
  HandMade made = gather_and_copy();
  made.program.chips[0].residents = {{"\xff", spread(4, 2), 256, source_of(counting({4})), true},
                                     {"zeros", spread(4, 2), 512}};
  made.program.fixed_inputs = {{"shape", Tensor::of_integers(DType::I64, {2}, {3, 4})}};
  const Operand operand = {.access = {.dims = {{}, Index::of(0)}}, .group = 8};
  const Expr negate = {{{Fn::Load, DType::F32, {0, -1, -1}}, {Fn::Neg, DType::F32, {0, -1, -1}}},
                       {{1}}};
  made.add(ComputeStep{
      made.program.compute_patterns.add({{.family = "vector", .staged = {false}, .expr = negate},
                                         {{{2}, {operand}, {operand}}},
                                         {0}}),
      {256, 256}});
  made.repeat(2);
  return made;
}

auto damaged(const std::function<void(Program&)>& damage) {
  HandMade made = sample();
  damage(made.program);
  return [made] { made.run(kEight); };
}

template <typename Action>
Action& action(Program& program, size_t step) {
  return std::get<Action>(program.functions.front()[step].action);
}

TEST(ProgramFile, AProgramReadsBackAsItWasWritten) {
  const Scratch scratch;
  const HandMade made = sample();
  write_program(made.program, scratch.path("first"));
  HandMade loaded;
  loaded.program = read_program(scratch.path("first"));
  write_program(loaded.program, scratch.path("second"));
  EXPECT_EQ(scratch.read("first"), scratch.read("second"));
  EXPECT_EQ(loaded.time().cycles, made.time().cycles);
  EXPECT_EQ(loaded.run(kEight).stored, made.run(kEight).stored);
  EXPECT_EQ(loaded.run(kEight).variables, made.run(kEight).variables);
  EXPECT_EQ(loaded.program.compute_patterns.back().kernel.expr,
            made.program.compute_patterns.back().kernel.expr);
  EXPECT_EQ(loaded.program.fixed_inputs[0].value, made.program.fixed_inputs[0].value);
}

TEST(ProgramFile, AbsentWeightsLeaveAProgramForTimingOnly) {
  const Scratch scratch;
  HandMade made = sample();
  const Cycles cycles = made.time().cycles;
  made.program.chips[0].residents[0].source = []() -> Tensor { throw AbsentWeights("no w.bin"); };
  write_program(made.program, scratch.path("program"));
  made.program = read_program(scratch.path("program"));
  EXPECT_EQ(made.time().cycles, cycles);
  EXPECT_THAT([&] { made.run(kEight); }, RefusesWith("without weights: no w.bin"));
}

TEST(ProgramFile, AnyChangedBitIsRefused) {
  const Scratch scratch;
  write_program(sample().program, scratch.path("program"));
  const std::string intact = scratch.read("program");
  constexpr size_t kTrailerBits = 32 * 8;
  std::mt19937 random(4);
  for (size_t k = 0; k < intact.size() + kTrailerBits; ++k) {
    const size_t bit =
        k < intact.size() ? 8 * k + random() % 8 : 8 * intact.size() - 1 - (k - intact.size());
    std::string text = intact;
    text[bit / 8] = static_cast<char>(text[bit / 8] ^ (1 << bit % 8));
    EXPECT_THROW(read_program(scratch.write("damaged", text)), InputError) << bit;
  }
  for (size_t size = 0; size < intact.size(); size += 7) {
    EXPECT_THROW(read_program(scratch.write("short", intact.substr(0, size))), InputError);
  }
}

TEST(ProgramCheck, RefusesWhatWouldLeaveTheMachine) {
  EXPECT_THAT(damaged([](Program& p) { p.transfers.front().messages[0].sender = 4; }),
              RefusesWith("a tile is 4"));
  EXPECT_THAT(damaged([](Program& p) { p.transfers.front().messages[0].receiver = 1; }),
              RefusesWith("two receiver sets"));
  EXPECT_THAT(damaged([](Program& p) { action<ExchangeStep>(p, 1).moves[0].source = -4; }),
              RefusesWith("an address is -4"));
  EXPECT_THAT(damaged([](Program& p) { action<ComputeStep>(p, 2).operands[1] = 638976 - 28; }),
              RefusesWith("outside SRAM"));
  EXPECT_THAT(
      damaged([](Program& p) { action<OffChipStep>(p, 3).copies[0].layout.first_tile = 3; }),
      RefusesWith("a tile is 4"));
  EXPECT_THAT(damaged([](Program& p) { p.chips[0].residents[0].layout.shape = {3}; }),
              RefusesWith("has the layout"));
}

TEST(ProgramCheck, RefusesWhatWouldNeverEnd) {
  EXPECT_THAT(damaged([](Program& p) { p.functions.front().push_back({CallStep{FunctionId(0)}}); }),
              RefusesWith("no earlier function"));
  HandMade made;
  made.repeat(1 << 20);
  made.repeat(1 << 20);
  EXPECT_THAT([&] { made.time(); }, RefusesWith("steps executed"));
  made = sample();
  for (int depth = 0; depth < 64; ++depth) made.repeat(1);
  EXPECT_THAT([&] { made.time(); }, RefusesWith("depth of calls"));
}

}  // namespace
}  // namespace quiltsim
