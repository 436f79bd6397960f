#include "vertices/vertices.h"

#include <gmock/gmock.h>

#include <cstring>

#include "target/machine_file.h"

namespace quiltsim {
namespace {

using testing::ElementsAre;

Tensor halves(const std::vector<double>& values) {
  return Tensor::of_reals(DType::F16, {std::ssize(values)}, values);
}
Tensor indices(const Shape& values) {
  return Tensor::of_integers(DType::I32, {std::ssize(values)}, values);
}
Operand at(DType type, Index lane) { return {type, {{Index{}, std::move(lane)}}, 16}; }

/// Runs a vertex on a tile that holds these operands, and returns the last of them.
std::vector<double> run(Kernel kernel, const Vertex& vertex, std::vector<Tensor> operands) {
  constexpr Bytes kSpacing = 256;
  kernel.staged.resize(vertex.reads.size());
  check({kernel, {vertex}}, load_machine("mk2"));
  std::vector<std::byte> sram(kSpacing * operands.size());
  std::vector<Address> addresses;
  for (const Tensor& operand : operands) {
    addresses.push_back(kSpacing * std::ssize(addresses));
    std::ranges::copy(operand.bytes, &sram[addresses.back()]);
  }
  VertexCode::prepare(kernel, vertex)->run(sram.data(), addresses, {});
  Tensor& result = operands.back();
  std::copy_n(&sram[addresses.back()], result.bytes.size(), result.bytes.begin());
  return result.reals();
}

const Index kFirst = Index::of(0);
const Index kSecond = Index::of(1);
constexpr DType kHalf = DType::F16;

TEST(MapVertex, RoundsEveryNodeToItsType) {
  const Expr add_and_take_away{{{Fn::Load, kHalf, {0, -1, -1}},
                                {.type = kHalf, .constant = {.real = 2048}},
                                {Fn::Add, kHalf, {0, 1, -1}},
                                {Fn::Sub, kHalf, {2, 1, -1}}},
                               {{3}}};
  EXPECT_THAT(
      run({.family = "vector", .expr = add_and_take_away},
          {{3}, {at(kHalf, kFirst)}, {at(kHalf, kFirst)}}, {halves({1, 2, 3}), halves({9, 9, 9})}),
      ElementsAre(0, 2, 4));
}

TEST(MapVertex, ComputesFp64InFp64) {
  const Expr add{{{Fn::Load, DType::F64, {0, -1, -1}},
                  {.type = DType::F64, .constant = {.real = 1}},
                  {Fn::Add, DType::F64, {0, 1, -1}}},
                 {{2}}};
  const Tensor x = Tensor::of_reals(DType::F64, {2}, {0x1p-40, 1e300});
  const Operand operand = at(DType::F64, kFirst);
  EXPECT_THAT(run({.family = "vector", .expr = add}, {{2}, {operand}, {operand}}, {x, x}),
              ElementsAre(1 + 0x1p-40, 1e300));
}

TEST(MapVertex, PoolsOverPadding) {
  const Expr most{{{Fn::Load, kHalf, {0, -1, -1}}, {Fn::ReduceMax, kHalf, {0, -1, -1}}},
                  {{1, true}}};
  Operand window = at(kHalf, kFirst + kSecond + -1);
  window.access.guards = {{window.access.dims[1], 3}};
  window.access.fill = {.real = -7};
  EXPECT_THAT(
      run({.family = "vector", .reduced = AxisSet::of(1), .expr = most},
          {{3, 2}, {window}, {at(kHalf, kFirst)}}, {halves({-9, -8, 5}), halves({9, 9, 9})}),
      ElementsAre(-7, -8, 5));
}

/// 2048 + 1, which is no fp16, and 2048 + 2; each on top of `start` if it accumulates.
std::vector<double> products(DType sums, bool accumulate) {
  const Vertex vertex{.extents = {2, 2},
                      .reads = {at(kHalf, kSecond), at(kHalf, kFirst * 2 + kSecond)},
                      .writes = {at(sums, kFirst)},
                      .accumulate = accumulate};
  return run({.family = "matrix",
              .reduced = AxisSet::of(1),
              .types = {{kHalf, sums}},
              .streamed = 0,
              .depth_axis = 1},
             vertex,
             {halves({2048, 1}), halves({1, 1, 1, 2}), Tensor::of_reals(sums, {2}, {10, 20})});
}

TEST(ContractVertex, SumsInTheTypeOfItsPartials) {
  EXPECT_THAT(products(DType::F32, false), ElementsAre(2049, 2050));
  EXPECT_THAT(products(kHalf, false), ElementsAre(2048, 2050));
}

TEST(ContractVertex, AddsALaterSliceToItsOutput) {
  EXPECT_THAT(products(DType::F32, true), ElementsAre(2059, 2070));
}

std::vector<double> look_up(const Shape& wanted) {
  const Vertex rows_two_and_three{
      {3, 2}, {at(kHalf, kSecond), at(DType::I32, kFirst)}, {at(kHalf, kFirst)}, 2};
  return run({.family = "gather", .reduced = AxisSet::of(1), .depth_axis = 1, .table_size = 5},
             rows_two_and_three, {halves({20, 30}), indices(wanted), halves({9, 9, 9})});
}

TEST(GatherVertex, GivesZeroForRowsOfOtherTiles) {
  EXPECT_THAT(look_up({3, 0, -3}), ElementsAre(30, 0, 20));
  EXPECT_THROW(look_up({3, 5, 0}), InputError);
}

TEST(ScatterVertex, AddsRepeatedIndices) {
  const Vertex vertex{
      {2, 4}, {at(kHalf, kSecond), at(DType::I32, kSecond)}, {at(kHalf, kFirst)}, 1};
  EXPECT_THAT(run({.family = "scatter", .reduced = AxisSet::of(1), .table_size = 4}, vertex,
                  {halves({1, 2, 4, 8}), indices({1, 0, -3, 3}), halves({9, 9})}),
              ElementsAre(5, 0));
}

TEST(CopyVertex, TakesEachPointFromTheReadThatHasIt) {
  Operand head = at(kHalf, kFirst), tail = at(kHalf, kFirst + -1);
  head.access.guards = {{kFirst, 1}};
  tail.access.guards = {{kFirst + -1, 2}};
  EXPECT_THAT(run({"copy"}, {{3}, {head, tail}, {at(kHalf, kFirst)}},
                  {halves({1}), halves({2, 3}), halves({9, 9, 9})}),
              ElementsAre(1, 2, 3));
}

}  // namespace
}  // namespace quiltsim
