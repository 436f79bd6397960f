// Differentiates every operator as the importer builds it, on ONNX's own test models.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "compiler/driver/compile.h"
#include "compiler/onnx/import.h"
#include "compiler/onnx/tensor_file.h"
#include "compiler/passes/precision.h"
#include "compiler/training/training.h"
#include "simulator/simulate.h"
#include "support/reference.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

constexpr double kMostPoints = 30'000;
constexpr double kStep = 0x1p-10;

struct Dot {
  double value = 0;
  double magnitude = 0;  ///< Of the terms, which bounds the rounding error.

  void add(const Tensor& left, const Tensor& right) {
    for (int64_t k = 0; k < left.size(); ++k) {
      value += left.at(k).real * right.at(k).real;
      magnitude += std::abs(left.at(k).real * right.at(k).real);
    }
  }
};

class OperatorCase {
 public:
  /// Throws InputError if the model cannot be imported, or has nothing to differentiate.
  explicit OperatorCase(const std::filesystem::path& folder) {
    const OnnxModel model(folder / "model.onnx");
    for (const ModelInput& input : model.inputs()) {
      if (input.has_default) continue;
      feed_.emplace(input.name,
                    read_tensor(folder / fmt::format("test_data_set_0/input_{}.pb", feed_.size())));
    }
    forward_ = model.import({.given = feed_}).graph;
    set_precision(forward_, std::nullopt);
    const TrainingOptions options{.loss = LossKind::External, .input_gradients = true};
    training_ = grow_training(forward_, options).graph;
  }

  bool is_testable() const {
    double points = 0;
    for (const Op& op : forward_.ops) {
      if (!op.outputs.empty()) points += evaluation_points(forward_, op);
    }
    return points <= kMostPoints &&
           std::ranges::count(forward_.tensors, DType::F16, &TensorInfo::type) == 0;
  }

  /// Along a random direction, the gradient's slope lies between the two one-sided differences,
  /// which allows for the kinks and steps that the test data often sit on.
  void check() {
    for (const Op& op : training_.ops) {
      if (!op.as<op::Input>() || !is_float(training_.type(op.outputs[0]))) continue;
      (op.site.pass == Pass::Forward ? directions_ : feed_)[op.as<op::Input>()->name] =
          random_tensor(random_, DType::F32, training_.shape(op.outputs[0]));
    }
    const NamedTensors gradients = Reference(training_).step(feed_);
    expect_the_same_on_tiles(gradients);
    Dot slope;
    for (auto& [name, direction] : directions_) {
      // Large inputs round a short step, so the direction becomes the step that is really taken.
      const Tensor ahead = moved(name, kStep);
      for (int64_t k = 0; k < ahead.size(); ++k) {
        direction.set(k, {(ahead.at(k).real - feed_.at(name).at(k).real) / kStep});
      }
      slope.add(gradients.at(gradient_name(name)), direction);
    }
    const Dot centre = objective(0);
    const double ahead = (objective(kStep).value - centre.value) / kStep;
    const double behind = (centre.value - objective(-kStep).value) / kStep;
    if (!std::isfinite(ahead + behind)) return;
    const double slack = 5e-3 * slope.magnitude + 5e-7 * centre.magnitude / kStep;
    EXPECT_GE(slope.value, std::min(ahead, behind) - slack);
    EXPECT_LE(slope.value, std::max(ahead, behind) + slack);
  }

 private:
  void expect_the_same_on_tiles(const NamedTensors& expected) const {
    static const Machine machine = load_machine("mk2", {"tiles=7"});
    const Program program = compile(training_, machine, {});
    StreamTensors inputs;
    for (StreamId id(0); program.streams.contains(id); ++id.value) {
      const Stream& stream = program.streams[id];
      if (stream.direction != Direction::Load) continue;
      inputs[id] = {convert(feed_.at(stream.name), stream.host_type)};
    }
    const SimulateOptions options{.values = true, .check_memory = true};
    for (const auto& [id, tensors] : simulate(program, machine, options, inputs).values.stored) {
      const std::vector<double> got = tensors[0].reals();
      const std::vector<double> want = expected.at(program.streams[id].name).reals();
      for (size_t k = 0; k < want.size(); ++k) {
        if (!std::isfinite(want[k])) continue;
        ASSERT_NEAR(got[k], want[k], 1e-3 * (1 + std::abs(want[k]))) << program.streams[id].name;
      }
    }
  }

  Tensor moved(const std::string& name, double step) const {
    Tensor x = feed_.at(name);
    const Tensor& direction = directions_.at(name);
    for (int64_t k = 0; k < x.size(); ++k) x.set(k, {x.at(k).real + step * direction.at(k).real});
    return x;
  }

  Dot objective(double step) const {
    NamedTensors feed = feed_;
    for (const auto& [name, direction] : directions_) feed[name] = moved(name, step);
    Dot total;
    for (const auto& [name, output] : Reference(forward_).step(feed)) {
      if (feed.contains(gradient_name(name))) total.add(output, feed.at(gradient_name(name)));
    }
    return total;
  }

  Graph forward_, training_;
  NamedTensors feed_, directions_;
  std::mt19937 random_{1};
};

TEST(Gradient, OfEachOnnxOperatorMatchesFiniteDifferencesAndRunsOnTiles) {
  const std::filesystem::path root = "/usr/share/libonnx-testdata/data";
  int checked = 0;
  for (const char* suite : {"node", "pytorch-converted", "pytorch-operator"}) {
    for (const auto& folder : std::filesystem::directory_iterator(root / suite)) {
      SCOPED_TRACE(folder.path().filename());
      std::optional<OperatorCase> test;
      try {
        test.emplace(folder);
      } catch (const InputError&) {
        continue;
      }
      if (!test->is_testable()) continue;
      test->check();
      ++checked;
    }
  }
  EXPECT_GE(checked, 550);
}

}  // namespace
}  // namespace quiltsim
