#include "compiler/training/training.h"

#include <gmock/gmock.h>

#include <cmath>

#include "support/networks.h"
#include "support/scratch.h"

namespace quiltsim {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

std::vector<double> losses(const Network& net, const TrainingOptions& options, int steps) {
  Reference reference(grow_training(net.graph, options).graph);
  std::vector<double> found;
  while (std::ssize(found) < steps) found.push_back(reference.step(net.feed).at("loss").at(0).real);
  return found;
}

template <typename Item>
std::vector<std::string> names(const std::vector<Item>& items) {
  std::vector<std::string> found;
  for (const Item& item : items) found.push_back(item.name);
  return found;
}

/// The loss is w x, for one weight that starts at 1.
struct Line : Network {
  explicit Line(DType type = DType::F64) : Network(type) {
    const TensorId w =
        builder.stored({"w", source_of(Tensor::of_reals(type, {1}, {1}))}, type, {1});
    builder.output("y", builder.map(Fn::Mul, {w, input("x", {1})}));
    set(1);
  }
  void set(double x) { feed["x"] = Tensor::of_reals(type, {1}, {x}); }

  TrainingOptions options{.loss = LossKind::Output, .loss_output = "y"};
};

TEST(Loss, CrossEntropyAndItsGradient) {
  Network net(DType::F64);
  net.builder.output("y", net.input("x", {2, 2}));
  net.feed["x"] = Tensor::of_reals(DType::F64, {2, 2}, {0, std::log(3), 1000, 1000});
  net.feed["labels"] = Tensor::of_integers(DType::I64, {2}, {1, 0});
  const auto results =
      Reference(grow_training(net.graph, {.input_gradients = true}).graph).step(net.feed);
  EXPECT_NEAR(results.at("loss").at(0).real, -(std::log(0.75) + std::log(0.5)) / 2, 1e-12);
  EXPECT_THAT(results.at("x.grad").reals(),
              Pointwise(DoubleNear(1e-12), {0.125, -0.125, -0.25, 0.25}));
}

TEST(Loss, CrossEntropyLeavesOutIgnoredRows) {
  Network net(DType::F64);
  net.builder.output("y", net.input("x", {2, 2}));
  net.feed["x"] = Tensor::of_reals(DType::F64, {2, 2}, {0, std::log(3), 5, 7});
  net.feed["labels"] = Tensor::of_integers(DType::I64, {2}, {1, kIgnoredLabel});
  const auto results =
      Reference(grow_training(net.graph, {.input_gradients = true}).graph).step(net.feed);
  EXPECT_NEAR(results.at("loss").at(0).real, -std::log(0.75), 1e-12);
  EXPECT_THAT(results.at("x.grad").reals(), Pointwise(DoubleNear(1e-12), {0.25, -0.25, 0.0, 0.0}));
}

TEST(Loss, MeanSquareAndItsGradient) {
  Line net;
  net.set(3);
  net.feed["labels"] = Tensor::of_reals(DType::F64, {1}, {1});
  const TrainingOptions options{.loss = LossKind::MeanSquare, .gradients = true};
  const auto results = Reference(grow_training(net.graph, options).graph).step(net.feed);
  EXPECT_THAT(results.at("loss").reals(), ElementsAre(4));
  EXPECT_THAT(results.at("w.grad").reals(), ElementsAre(12));
}

TEST(Loss, ExternalKeepsTheOutputsAndTakesTheirGradients) {
  Line net;
  net.set(3);
  net.feed["y.grad"] = Tensor::of_reals(DType::F64, {1}, {5});
  const TrainingOptions options{.loss = LossKind::External, .gradients = true};
  const auto results = Reference(grow_training(net.graph, options).graph).step(net.feed);
  EXPECT_EQ(results.size(), 2);
  EXPECT_THAT(results.at("y").reals(), ElementsAre(3));
  EXPECT_THAT(results.at("w.grad").reals(), ElementsAre(15));
}

TEST(Optimizer, SgdWithMomentumAndDecay) {
  Line net;
  net.options.optimizer = {.learning_rate = 0.1, .momentum = 0.5, .weight_decay = 1};
  // The directions are 2, then 0.5 * 2 + 1.8.
  EXPECT_THAT(losses(net, net.options, 3), Pointwise(DoubleNear(1e-12), {1.0, 0.8, 0.52}));
}

TEST(Optimizer, AdamFollowsItsDefinition) {
  for (const OptimizerKind kind : {OptimizerKind::Adam, OptimizerKind::AdamW}) {
    Line net;
    net.options.optimizer = {.kind = kind, .learning_rate = 0.1, .weight_decay = 0.5};
    std::vector<double> expected;
    double w = 1, m = 0, v = 0;
    for (int step = 1; step <= 5; ++step) {
      expected.push_back(w);
      const double g = kind == OptimizerKind::Adam ? 1 + 0.5 * w : 1;
      if (kind == OptimizerKind::AdamW) w *= 0.95;
      m = 0.9 * m + 0.1 * g;
      v = 0.999 * v + 0.001 * g * g;
      w -=
          0.1 * m / (1 - std::pow(0.9, step)) / (std::sqrt(v / (1 - std::pow(0.999, step))) + 1e-8);
    }
    EXPECT_THAT(losses(net, net.options, 5), Pointwise(DoubleNear(1e-12), expected));
  }
}

TEST(HalfPrecision, ConvergesLikeFullPrecision) {
  for (const Optimizer& optimizer :
       {Optimizer{.learning_rate = 0.2},
        Optimizer{.kind = OptimizerKind::Adam, .learning_rate = 0.05}}) {
    const auto curve = [&](DType type, bool dynamic) {
      Network net(type);
      net.classifier(1);
      return losses(net, {.optimizer = optimizer, .dynamic_loss_scale = dynamic}, 60);
    };
    const std::vector<double> full = curve(DType::F32, false);
    EXPECT_LT(full.back(), 0.3 * full.front());
    for (const bool dynamic : {false, true}) {
      EXPECT_NEAR(curve(DType::F16, dynamic).back(), full.back(), 0.05);
    }
  }
}

TEST(HalfPrecision, ScalingKeepsGradientsThatWouldVanish) {
  Network net(DType::F16);
  const auto shrink = [](const auto& v) { return v[0] * 0x1p-14; };
  net.builder.output("y",
                     net.builder.map({net.builder.map({net.input("x", {1})}, shrink)}, shrink));
  TrainingOptions options{.loss = LossKind::Output, .loss_output = "y", .input_gradients = true};
  const auto gradient = [&] {
    return Reference(grow_training(net.graph, options).graph).step(net.feed).at("x.grad");
  };
  std::get<op::Input>(net.graph.ops[0].body).host_type = DType::F32;
  EXPECT_THAT(gradient().reals(), ElementsAre(0x1p-28));
  options.loss_scale = 1;
  EXPECT_THAT(gradient().reals(), ElementsAre(0));
}

TEST(HalfPrecision, AnOverflowLeavesWeightsAndStateAlone) {
  for (const bool dynamic : {false, true}) {
    Line net(DType::F16);
    net.options.optimizer = {.learning_rate = 0.25, .momentum = 0.5};
    net.options.dynamic_loss_scale = dynamic;
    net.options.loss_scale = 128;
    Reference reference(grow_training(net.graph, net.options).graph);
    net.set(60000);
    reference.step(net.feed);
    net.set(1);
    EXPECT_THAT(reference.step(net.feed).at("loss").reals(), ElementsAre(1));
    EXPECT_THAT(reference.step(net.feed).at("loss").reals(), ElementsAre(0.75));
  }
}

TEST(HalfPrecision, ADynamicScaleHalvesUntilGradientsFit) {
  Line net(DType::F16);
  net.set(1024);  // 128 and 64 times this overflow.
  net.options.optimizer.learning_rate = 1.0 / 2048;
  EXPECT_THAT(losses(net, net.options, 4), ElementsAre(1024, 1024, 1024, 512));
}

TEST(HalfPrecision, MasterWeightsAddUpSmallUpdates) {
  Line net(DType::F16);
  net.options.optimizer.learning_rate = 1e-4;
  EXPECT_NEAR(losses(net, net.options, 21).back(), 0.998, 3e-4);
  net.options.optimizer.master_weights = false;
  EXPECT_EQ(losses(net, net.options, 21).back(), 1);
}

TEST(Schedule, UpdatesALayerBeforeTheGradientsOfEarlierOnes) {
  Network net;
  net.classifier(2);
  std::vector<std::string> order;
  for (const Op& op : grow_training(net.graph, {}).graph.ops) {
    const std::string& name = op.origin.name;
    const bool product = op.as<op::Compute>() && op.as<op::Compute>()->body.index() == 1;
    if (op.as<op::Assign>() ? name.ends_with(".w") : product && op.site.pass == Pass::Backward) {
      order.push_back(name);
    }
  }
  EXPECT_THAT(order, ElementsAre("head", "head", "head.w", "fc1", "fc1", "fc1.w", "fc0", "fc0.w"));
}

struct Export : Network {
  Export() {
    TensorId x = batch_norm("norm", linear("fc", input("x", {2, 2}), 2));
    builder.begin("conv", "Conv");
    x = builder.matmul(x, weight("onnx::Conv_8", {2, 2}));
    x = builder.map(Fn::Add, {x, weight("onnx::Conv_9", {2})});
    builder.begin("add", "Add");
    const Tensor mask = Tensor::of_reals(type, {2}, {0, -largest_finite(type)});
    for (const TensorId term :
         {weight("val_12", {2}), weight("unsqueeze_16", {2}), weight("bias_1", {2}),
          weight("gain", {}), builder.stored({"mask", source_of(mask)}, type, {2})}) {
      x = builder.map(Fn::Add, {x, term});
    }
    weight("unused", {2});
    builder.output("y", x);
  }
};

TEST(Parameters, AreToldFromAnExportsConstants) {
  const TrainingGraph training = grow_training(Export().graph, {});
  EXPECT_THAT(names(training.frozen),
              testing::UnorderedElementsAre("norm.mean", "val_12", "unsqueeze_16", "gain", "mask",
                                            "unused"));
  EXPECT_EQ(training.parameters.size(), 7);
}

/// Adds a mask from a weight file to a layer's result.
Graph masked(const std::string& name, int& reads) {
  Network network;
  const TensorId x = network.linear("fc", network.input("x", {2, 2}), 2);
  const auto source = [&reads] {
    ++reads;
    return Tensor::of_reals(DType::F32, {2}, {0, -largest_finite(DType::F32)});
  };
  Builder& builder = network.builder;
  builder.begin("add", "Add");
  const TensorId mask = builder.stored({name, source, {}, true}, DType::F32, {2});
  builder.output("y", builder.map(Fn::Add, {x, mask}));
  return network.graph;
}

TEST(Parameters, AreChosenWithoutOpeningWeightFiles) {
  int reads = 0;
  EXPECT_THAT(names(grow_training(masked("causal_Mask", reads), {}).frozen),
              ElementsAre("causal_Mask"));
  const Graph unnamed = grow_training(masked("shift", reads), {}).graph;
  EXPECT_EQ(reads, 0);
  EXPECT_THAT([&] { Reference{unnamed}; }, RefusesWith("--freeze shift"));
  EXPECT_NO_THROW(Reference(grow_training(masked("shift", reads), {.train = {"shift"}}).graph));
}

TEST(Parameters, FollowPatterns) {
  const TrainingOptions options{.train = {"fc.*", "gain", "norm.mean"}, .freeze = {"*"}};
  EXPECT_THAT(names(grow_training(Export().graph, options).parameters),
              ElementsAre("fc.w", "fc.b", "gain"));
}

TEST(Training, RefusesMistakes) {
  const auto grow = [](const TrainingOptions& options) {
    return [=] { grow_training(Export().graph, options); };
  };
  EXPECT_THAT(grow({.freeze = {"fx.*"}}), RefusesWith("'fx.*' matches none"));
  EXPECT_THAT(grow({.freeze = {"*"}}), RefusesWith("nothing to train"));
  EXPECT_THAT(grow({.loss = LossKind::Output, .loss_output = "z"}), RefusesWith("outputs are y"));
  EXPECT_THAT(grow({.optimizer = {.learning_rate = -1}}), RefusesWith("--lr"));
  EXPECT_THAT(grow({.steps = 0}), RefusesWith("--steps"));
  EXPECT_THAT(grow({.loss_scale = 0}), RefusesWith("--loss-scale"));
}

}  // namespace
}  // namespace quiltsim
