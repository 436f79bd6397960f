#include "compiler/autodiff/autodiff.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <set>

#include "compiler/graph/adjoint.h"
#include "support/networks.h"

namespace quiltsim {
namespace {

using testing::ElementsAre;
using Tensors = std::vector<TensorId>;
using Build = std::function<TensorId(Builder&, const Tensors&)>;

/// A function of random inputs, and its gradients for a random gradient of the result.
struct Case {
  Case(const std::vector<Shape>& shapes, const Build& build, PoolTies ties = PoolTies::First) {
    for (const Shape& shape : shapes) inputs.push_back(net.input(name(inputs.size()), shape));
    result = build(net.builder, inputs);
    net.builder.output("y", result);
    forward = net.graph;
    const TensorId seed = net.input("seed", net.builder.shape(result));
    const Tensors gradients = differentiate(net.graph, {{result, seed}}, inputs, ties);
    for (size_t k = 0; k < inputs.size(); ++k) {
      net.builder.output(name(k), gradients[k].valid()
                                      ? gradients[k]
                                      : net.builder.full(DType::F64, shapes[k], 0));
    }
  }

  static std::string name(size_t input) { return "x" + std::to_string(input); }

  std::vector<double> gradient_for(const std::vector<double>& x, const std::vector<double>& seed) {
    net.feed["x0"] = Tensor::of_reals(DType::F64, net.feed["x0"].shape, x);
    net.feed["seed"] = Tensor::of_reals(DType::F64, net.feed["seed"].shape, seed);
    return Reference(net.graph).step(net.feed).at("x0").reals();
  }

  /// The forward tensors that the backward pass reads.
  std::set<TensorId> kept() const {
    std::set<TensorId> tensors;
    for (const Op& op : net.graph.ops) {
      for (const TensorId input : op.inputs) {
        if (op.site.pass == Pass::Backward && forward.tensors.contains(input))
          tensors.insert(input);
      }
    }
    return tensors;
  }

  int backward_ops() const {
    return static_cast<int>(std::ranges::count_if(net.graph.ops, [](const Op& op) {
      return op.site.pass == Pass::Backward && !op.is_view() && !op.as<op::Stored>();
    }));
  }

  Network net{DType::F64};
  Graph forward;
  Tensors inputs;
  TensorId result;
};

/// Compares every element of every gradient with a central difference.
void expect_gradients(const std::vector<Shape>& shapes, const Build& build, double step = 1e-6,
                      PoolTies ties = PoolTies::First) {
  Case test(shapes, build, ties);
  const NamedTensors gradients = Reference(test.net.graph).step(test.net.feed);
  Reference forward(test.forward);
  const std::vector<double> seed = test.net.feed.at("seed").reals();
  for (size_t k = 0; k < shapes.size(); ++k) {
    const Tensor& gradient = gradients.at(Case::name(k));
    ASSERT_EQ(gradient.shape, shapes[k]);
    for (int64_t element = 0; element < gradient.size(); ++element) {
      const auto objective = [&](double change) {
        NamedTensors feed = test.net.feed;
        Tensor& x = feed.at(Case::name(k));
        x.set(element, {x.at(element).real + change});
        const std::vector<double> y = forward.step(feed).at("y").reals();
        return std::inner_product(y.begin(), y.end(), seed.begin(), 0.0);
      };
      const double expected = (objective(step) - objective(-step)) / (2 * step);
      ASSERT_NEAR(gradient.at(element).real, expected, 5 * step * (1 + std::abs(expected)))
          << "input " << k << ", element " << element << "\n"
          << to_string(test.net.graph);
    }
  }
}

Build mapping(Formula formula) {
  return [=](Builder& b, const Tensors& x) { return b.map(x, formula); };
}

Build reducing(AxisSet axes, Formula formula) {
  return [=](Builder& b, const Tensors& x) { return b.reduce(x, axes, formula); };
}

Access window(int64_t stride, int64_t dilation, int64_t pad) {
  return {.dims = {Index::of(0) * stride + Index::of(1) * dilation + -pad}};
}

/// Over one dimension, with kernel 3, stride 2 and padding 1.
Build pooling(std::string kind, Formula formula, double fill = 0) {
  return [=](Builder& b, const Tensors& x) {
    b.begin("pool", kind);
    if (std::string_view(kind) == "MaxPool") b.mark(Idiom::MaxPool);
    Access read = window(2, 1, 1);
    read.fill.real = fill;
    return b.compute({(b.shape(x[0])[0] + 1) / 2, 3}, AxisSet::of(1), {read}, x, formula);
  };
}

const Formula kMaximum = [](const auto& v) { return call(Fn::ReduceMax, v[0]); };
const Build kMaxPool = pooling("MaxPool", kMaximum, -HUGE_VAL);

TEST(Gradient, OfEveryUnaryFunction) {
  for (auto fn = Fn::Neg; fn <= Fn::Atanh; fn = Fn(int(fn) + 1)) {
    SCOPED_TRACE(info(fn).name);
    const bool positive = fn == Fn::Sqrt || fn == Fn::Rsqrt || fn == Fn::Log || fn == Fn::Acosh;
    expect_gradients({{5}}, mapping([=](const auto& v) {
                       return call(fn, v[0] * 0.9 + (positive ? 2 : 0)) + v[0];
                     }));
  }
}

TEST(Gradient, OfEveryBinaryFunctionWithBroadcasting) {
  for (auto fn = Fn::Add; fn <= Fn::TruncMod; fn = Fn(int(fn) + 1)) {
    SCOPED_TRACE(info(fn).name);
    expect_gradients({{2, 1, 3}, {4, 1}}, mapping([=](const auto& v) {
                       return call(fn, fn == Fn::Pow ? v[0] + 2 : v[0], v[1]);
                     }));
  }
}

TEST(Gradient, OfPowersSelectionsAndBounds) {
  for (const double exponent : {0, 2, 3, 4}) {
    expect_gradients({{4}}, mapping([=](const auto& v) { return call(Fn::Pow, v[0], exponent); }));
  }
  expect_gradients({{8}, {}},
                   mapping([](const auto& v) { return select(v[0] > 0, v[0], v[0] * v[1]); }));
  expect_gradients({{12}}, mapping([](const auto& v) {
                     const Val floor = call(Fn::Max, v[0], -0.3);
                     return call(Fn::Min, floor, 0.4) + floor * v[0];
                   }));
}

TEST(Gradient, StopsAtDetach) {
  Case test({{2}}, mapping([](const auto& v) { return v[0] * call(Fn::Detach, v[0]); }));
  EXPECT_THAT(test.gradient_for({2, 3}, {1, 1}), ElementsAre(2, 3));
}

TEST(Gradient, OfClipReadsOnlyItsOutput) {
  const Build clip =
      mapping([](const auto& v) { return call(Fn::Min, call(Fn::Max, v[0], 0.0), 0.5); });
  expect_gradients({{12}}, clip);
  const Case test({{4}}, clip);
  EXPECT_THAT(test.kept(), ElementsAre(test.result));
}

TEST(Gradient, OfAnAddCostsNothing) {
  EXPECT_EQ(Case({{3, 1, 4}, {3, 1, 4}}, mapping([](const auto& v) { return v[0] + v[1]; }))
                .backward_ops(),
            0);
}

TEST(Gradient, OfEveryReduction) {
  for (auto fn = Fn::ReduceSum; fn <= Fn::ReduceMax; fn = Fn(int(fn) + 1)) {
    SCOPED_TRACE(info(fn).name);
    expect_gradients({{2, 3, 2}, {3, 1}}, reducing({0b101}, [=](const auto& v) {
                       return call(Fn::Sin, call(fn, v[0] * v[1])) * v[1];
                     }));
  }
}

TEST(Gradient, OfAReductionThatFeedsAnother) {
  expect_gradients({{3, 4}}, reducing(AxisSet::of(1), [](const auto& v) {
                     const Val peak = call(Fn::ReduceMax, v[0]);
                     return call(Fn::Log, call(Fn::ReduceSum, call(Fn::Exp, v[0] - peak))) + peak;
                   }));
}

TEST(Gradient, OfAProductWithZeros) {
  Case test({{2, 3}},
            reducing(AxisSet::of(1), [](const auto& v) { return call(Fn::ReduceProduct, v[0]); }));
  EXPECT_THAT(test.gradient_for({2, 0, 3, 0, 0, 5}, {1, 1}), ElementsAre(0, 6, 0, 0, 0, 0));
}

TEST(Gradient, OfAMaximumIsSharedAmongTies) {
  Case test({{3}}, reducing(AxisSet::of(0), kMaximum));
  EXPECT_THAT(test.gradient_for({7, 1, 7}, {2}), ElementsAre(1, 0, 1));
}

TEST(Gradient, OfPools) {
  expect_gradients({{9}}, kMaxPool);
  expect_gradients({{8}}, kMaxPool, 1e-6, PoolTies::Share);
  expect_gradients(
      {{9}}, pooling("AveragePool", [](const auto& v) { return call(Fn::ReduceSum, v[0]) / 3; }));
  expect_gradients({{8}}, pooling("LpPool", [](const auto& v) {
                     return call(Fn::Sqrt, call(Fn::ReduceSum, v[0] * v[0]));
                   }));
}

TEST(Gradient, OfAMaxPoolGoesToTheFirstMaximumOrIsShared) {
  Case first({{4}}, kMaxPool);
  EXPECT_THAT(first.gradient_for({5, 5, 5, 5}, {2, 3}), ElementsAre(2, 3, 0, 0));
  EXPECT_THAT(first.kept(), testing::IsEmpty());
  Case shared({{4}}, kMaxPool, PoolTies::Share);
  EXPECT_THAT(shared.gradient_for({5, 5, 5, 5}, {2, 3}), ElementsAre(1, 2, 1, 1));
}

TEST(Gradient, OfStridedDilatedGroupedAndTransposedConvolutions) {
  for (const int64_t stride : {1, 2, 3}) {
    for (const int64_t dilation : {1, 2}) {
      // The axes are position, tap, group, output channel and input channel.
      const Shape extents = {4, 3, 2, 2, 2};
      Access image = window(stride, dilation, 1);
      image.dims.insert(image.dims.begin(), Index::of(2) * 2 + Index::of(4));
      const Access kernel{.dims = {Index::of(2) * 2 + Index::of(3), Index::of(4), Index::of(1)}};
      const Access result{.dims = {Index::of(2) * 2 + Index::of(3), Index::of(0)}};
      expect_gradients({{4, 8}, {4, 2, 3}}, [&](Builder& b, const Tensors& x) {
        return b.compute({extents, {0b10010}, {image, kernel}, op::Product{}}, x)[0];
      });
      expect_gradients({{4, 4}, {4, 2, 3}}, [&](Builder& b, const Tensors& x) {
        return sum_into(b, {extents, {}, {result, kernel}, op::Product{}}, x, image, {4, 8});
      });
    }
  }
}

TEST(Gradient, OfBatchedMatmulsWithASharedWeight) {
  expect_gradients({{2, 2, 3}, {3, 3}}, [](Builder& b, const Tensors& x) {
    return b.matmul(b.matmul(x[0], x[1]), b.transpose(x[1], {1, 0}));
  });
}

TEST(Gradient, OfViewsPaddingAndConcatenation) {
  expect_gradients({{2, 3, 4}, {1, 3}}, [](Builder& b, const Tensors& x) {
    const TensorId turned = b.reshape(b.transpose(x[0], {2, 0, 1}), {8, 3});
    const TensorId rows =
        b.concat({b.slice(turned, 0, 7, 3, -3), b.broadcast(x[1], {2, 3}), turned}, 0);
    return b.pad(rows, {1, -1}, {-2, 2});
  });
}

TEST(Gradient, OfSlicesThatOverlapOrLeaveGaps) {
  expect_gradients({{2, 8}}, [](Builder& b, const Tensors& x) {
    return b.concat({b.slice(x[0], 1, 1, 3), b.slice(x[0], 1, 2, 2), b.slice(x[0], 1, 5, 2),
                     b.reshape(b.slice(x[0], 0, 1, 1), {2, 4})},
                    1);
  });
}

TEST(Gradient, OfSlicesThatTileATensorIsOneConcatenation) {
  const Case test({{2, 6}}, [](Builder& b, const Tensors& x) {
    return b.concat({b.slice(x[0], 1, 4, 2), b.slice(x[0], 1, 0, 2), b.slice(x[0], 1, 2, 2)}, 0);
  });
  EXPECT_EQ(test.backward_ops(), 1);
}

TEST(Gradient, OfAGatherAddsRepeatedIndices) {
  for (const int axis : {0, 1}) {
    expect_gradients({{3, 4}}, [=](Builder& b, const Tensors& x) {
      return b.gather(x[0], b.constant(Tensor::of_integers(DType::I32, {2, 2}, {2, 0, 2, -2})),
                      axis);
    });
  }
}

Build scattering(Fn reduction) {
  return [=](Builder& b, const Tensors& x) {
    b.begin("scatter", "ScatterElements");
    const TensorId indices = b.constant(Tensor::of_integers(DType::I32, {4}, {1, 0, 1, 1}));
    const std::vector<Access> reads = {Access::identity(2), Access::identity(1)};
    return b.compute({{4, 3, 2}, AxisSet::of(0), reads, op::Scatter{2, reduction}},
                     {x[0], indices})[0];
  };
}

TEST(Gradient, OfScatters) {
  for (const Fn fn : {Fn::ReduceSum, Fn::ReduceMin, Fn::ReduceMax}) {
    expect_gradients({{4, 3}}, scattering(fn));
  }
}

TEST(Gradient, ThatDoesNotExistNamesTheNode) {
  EXPECT_THAT(
      [] { Case({{4, 3}}, scattering(Fn::ReduceProduct)); },
      testing::ThrowsMessage<InputError>(testing::HasSubstr("'scatter' (ScatterElements)")));
}

TEST(Gradient, OfNorms) {
  // Statistics are fp32 even here, so the step is long.
  constexpr double kStep = 1e-3;
  for (const AxisSet axes : {AxisSet{0b101}, AxisSet{0b100}, AxisSet{0b110}}) {
    for (const bool centred : {true, false}) {
      expect_gradients(
          {{2, 2, 3}, {2, 1}, {2, 1}},
          [=](Builder& b, const Tensors& x) {
            return b.map(b.norm({axes, 0.1, centred}, x[0], x[1], x[2]),
                         [](const auto& v) { return v[0] + (v[1] * v[2]).to(DType::F64); });
          },
          kStep);
    }
  }
}

TEST(Gradient, OfABatchNormTakesTwoOpsAndNotItsResult) {
  const Case test({{4, 3}, {1, 3}, {1, 3}}, [](Builder& b, const Tensors& x) {
    return b.norm({AxisSet::of(0), 0.1}, x[0], x[1], x[2])[0];
  });
  EXPECT_EQ(test.backward_ops(), 2);
  EXPECT_FALSE(test.kept().contains(test.result));
}

TEST(Gradient, OfSoftmaxReadsOnlyItsOutput) {
  for (const bool log : {false, true}) {
    const Build softmax = [=](Builder& b, const Tensors& x) {
      return b.softmax({AxisSet::of(1), log}, x[0]);
    };
    expect_gradients({{2, 4, 2}}, softmax);
    const Case test({{2, 4}}, softmax);
    EXPECT_THAT(test.kept(), ElementsAre(test.result));
  }
}

}  // namespace
}  // namespace quiltsim
