#include "compiler/passes/passes.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/passes/order_for_memory.h"
#include "support/networks.h"

namespace quiltsim {
namespace {

constexpr FusionLimits kLimits = {.tiles = 4, .registers = 8};

struct Passes : testing::Test, Network {
  template <typename Body>
  int64_t count() const {
    return std::ranges::count_if(graph.ops, [](const Op& op) { return op.as<Body>(); });
  }

  /// Returns how many ops compute afterwards. The values must stay.
  template <typename Pass, typename... Arguments>
  int64_t computes_after(Pass pass, Arguments... arguments) {
    const NamedTensors before = Reference(graph).step(feed);
    pass(graph, arguments...);
    remove_dead_code(graph);
    for (const auto& [name, tensor] : Reference(graph).step(feed))
      EXPECT_EQ(tensor.bytes, before.at(name).bytes) << name;
    return count<op::Compute>();
  }

  TensorId negate(TensorId x) { return builder.map(Fn::Neg, {x}); }
};

TEST_F(Passes, DeadCodeGoes) {
  const TensorId x = input("x", {4});
  negate(negate(x));
  builder.output("y", negate(x));
  EXPECT_EQ(computes_after(remove_dead_code), 1);
}

TEST_F(Passes, AConcatenationExtendsOneWithItsFirstParts) {
  std::vector<TensorId> parts = {input("x0", {2, 3})};
  for (const char* name : {"x1", "x2", "x3"}) {
    parts.push_back(input(name, {2, 3}));
    builder.output(std::string("rows to ") + name, builder.concat(parts, 0));
  }
  parts.push_back(parts[0]);
  builder.output("columns", builder.concat(parts, 1));
  computes_after(extend_concatenations);
  std::vector<size_t> counts;
  for (const Op& op : graph.ops) {
    if (op.as<op::Concat>()) counts.push_back(op.inputs.size());
  }
  EXPECT_EQ(counts, (std::vector<size_t>{2, 2, 2, 5}));
}

TEST_F(Passes, EachBranchShrinksBeforeTheNextGrows) {
  const TensorId x = input("x", {8, 1});
  const TensorId left = negate(builder.map(Fn::Add, {x, input("a", {64})}));
  const TensorId right = negate(builder.map(Fn::Mul, {x, input("b", {64})}));
  const auto shrink = [&](TensorId wide) {
    return negate(builder.reduce(Fn::ReduceMax, wide, AxisSet::of(1)));
  };
  const TensorId small = shrink(left);
  builder.output("y", builder.map(Fn::Add, {small, shrink(right)}));
  computes_after(order_for_memory);
  EXPECT_LT(producers(graph)[small], producers(graph)[right]);
}

TEST_F(Passes, ASoftmaxBecomesComputes) {
  builder.output("y", builder.softmax({AxisSet::of(1)}, input("x", {3, 4})));
  computes_after(expand_composites);
  EXPECT_EQ(count<op::Softmax>(), 0);
}

TEST_F(Passes, ViewsFoldIntoTheirReader) {
  const TensorId turned = builder.transpose(input("x", {4, 6}), {1, 0});
  builder.output("y", negate(builder.slice(builder.reshape(turned, {24}), 0, 22, 7, -3)));
  EXPECT_EQ(computes_after(bind_views), 1);
}

TEST_F(Passes, TheHostNeedsNoCopyOfAReshape) {
  builder.output("y", builder.reshape(input("x", {4, 6}), {3, 8}));
  EXPECT_EQ(computes_after(bind_views), 0);
}

TEST_F(Passes, BoundViewsEqualTheViewsElementByElement) {
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  const TensorId source = input("x", {2, 3, 4, 5});
  for (int chain = 0; chain < 200; ++chain) {
    TensorId x = source;
    for (int64_t left = 1 + below(8); left > 0; --left) {
      Shape shape = builder.shape(x);
      const auto axis = static_cast<int>(below(4));
      const int64_t size = shape[axis], factor = 2 + below(3);
      std::vector<int> order = {0, 1, 2, 3};
      Shape margin(4);
      switch (below(6)) {
        case 0:
          std::swap(order[axis], order[below(4)]);
          x = builder.transpose(x, order);
          break;
        case 1:
          x = builder.slice(x, axis, size - 1, ceil_div(size, factor - 1), 1 - factor);
          break;
        case 2:
          if (size == 1) shape[axis] = factor;
          x = builder.broadcast(x, shape);
          break;
        case 3:
          margin[axis] = 1;
          x = builder.pad(x, margin, Shape(4));
          break;
        default:
          const int64_t moved = size % factor == 0 ? factor : size;
          shape[axis] /= moved;
          shape[below(4)] *= moved;
          x = builder.reshape(x, shape);
      }
    }
    builder.output(std::to_string(chain), negate(x));
  }
  computes_after(bind_views);
  EXPECT_TRUE(std::ranges::none_of(graph.ops, &Op::is_view));
}

TEST_F(Passes, ArithmeticOnConstantsIsLeftToTheHost) {
  builder.output("y", builder.map(Fn::Add, {input("x", {4}), negate(weight("w", {4}))}));
  EXPECT_EQ(computes_after(fold_constants), 1);
}

TEST_F(Passes, AVariableIsNoConstant) {
  const TensorId w = weight("w", {4});
  builder.assign(w, negate(w));
  EXPECT_EQ(computes_after(fold_constants), 1);
}

TEST_F(Passes, SiblingReductionsShareASweep) {
  const TensorId x = input("x", {4, 6});
  const TensorId least = builder.reduce(Fn::ReduceMin, x, AxisSet::of(1));
  builder.output("most", builder.reduce(Fn::ReduceMax, x, AxisSet::of(1)));
  builder.output("least", least);
  EXPECT_EQ(computes_after(fuse_rows, kLimits), 1);
}

TEST_F(Passes, ALongSumIsSeparatedFromWhatNeedsItWhole) {
  builder.output("y", builder.reduce({input("x", {4096})}, AxisSet::of(0), [](const auto& v) {
    return call(Fn::Sin, call(Fn::ReduceSum, v[0]));
  }));
  EXPECT_EQ(computes_after(separate_sums, 16), 2);
}

TEST_F(Passes, ADiamondOfElementWiseOpsFuses) {
  const TensorId top = negate(input("x", {8}));
  builder.output("y", builder.map(Fn::Add, {negate(top), builder.map(Fn::Exp, {top})}));
  EXPECT_EQ(computes_after(fuse_elementwise, kLimits), 1);
}

TEST_F(Passes, FusionStopsAtTheRegisters) {
  // A balanced tree of sums keeps one value for each level.
  std::vector<TensorId> terms;
  for (int k = 0; k < 8; ++k) terms.push_back(negate(input(std::to_string(k), {8})));
  for (size_t k = 0; k + 1 < terms.size(); k += 2)
    terms.push_back(builder.map(Fn::Add, {terms[k], terms[k + 1]}));
  builder.output("y", terms.back());
  EXPECT_GT(computes_after(fuse_elementwise, FusionLimits{4, 2}), 1);
  EXPECT_EQ(computes_after(fuse_elementwise, kLimits), 1);
}

TEST_F(Passes, FusionNeverRepeatsWorkForABroadcast) {
  builder.output("y", builder.map(Fn::Add, {input("x", {8, 8}), negate(input("b", {8}))}));
  EXPECT_EQ(computes_after(fuse_elementwise, kLimits), 2);
}

TEST_F(Passes, AnAssignedValueIsCopiedWhileItsVariableIsStillRead) {
  const TensorId w = weight("w", {4});
  const TensorId next = negate(w);
  builder.output("y", builder.map(Fn::Add, {w, next}));
  builder.assign(w, next);
  EXPECT_EQ(computes_after(bind_assignments), 3);
}

}  // namespace
}  // namespace quiltsim
