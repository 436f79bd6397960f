#pragma once

#include <optional>

#include "compiler/autodiff/autodiff.h"
#include "compiler/graph/roles.h"

namespace quiltsim {

enum class LossKind : std::uint8_t {
  CrossEntropy,  ///< The mean over the first output's rows, with classes on the last axis.
  MeanSquare,    ///< Of the first output.
  Output,        ///< The mean of a named output.
  External,      ///< The host gives the gradient of each float output.
};

enum class OptimizerKind : std::uint8_t { Sgd, Adam, AdamW };

/// Settings mean what they do in torch.optim, and have its defaults.
struct Optimizer {
  OptimizerKind kind = OptimizerKind::Sgd;
  double learning_rate = 1e-3;
  double momentum = 0;
  std::optional<double> weight_decay;  ///< Default: 0.01 for AdamW, and otherwise 0.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Whether fp16 weights have an fp32 copy that takes the updates.
  bool master_weights = true;
};

inline constexpr int64_t kMostSteps = 10'000'000;

struct TrainingOptions {
  LossKind loss = LossKind::CrossEntropy;
  std::string loss_output;  ///< For LossKind::Output.
  Optimizer optimizer;
  int64_t steps = 1;
  /// Shell patterns on initializers' names. `train` wins where both match.
  std::vector<std::string> train, freeze;
  /// Initializers that the model uses as running statistics, even if it never changes them.
  std::vector<std::string> statistics;
  TensorRecords records;  ///< What the export says about the initializers.
  /// Refuses a record's open question that no pattern settles. Otherwise it counts as a guess.
  bool refuses_open_questions = true;
  /// Each tensor's type in the model, which a parameter's gradient is sent in. Default: fp32.
  Table<TensorId, DType> declared_types;
  bool gradients = false;        ///< Sends each parameter's gradient to the host.
  bool input_gradients = false;  ///< Sends each float input's.
  /// Default: dynamic if the graph has fp16 tensors and the loss is not external, and otherwise 1.
  std::optional<double> loss_scale;
  /// The scale is only the first one: it halves on overflow, and grows while there is none.
  bool dynamic_loss_scale = false;
  PoolTies pool_ties = PoolTies::First;
};

struct Parameter {
  std::string name;
  TensorId weight;
  TensorId gradient;  ///< Times the loss scale.
};

/// One training step. Each op's `Site::pass` says which part of the step it belongs to.
struct TrainingGraph {
  Graph graph;
  std::vector<TensorId> objectives;  ///< The loss, or the outputs that have external gradients.
  std::vector<Parameter> parameters;
  std::vector<TensorNote> frozen;
  std::string labels;   ///< The name of the input that takes them, if there is one.
  int64_t classes = 0;  ///< For cross-entropy: every label must be below this.
  double loss_scale = 1;
  std::vector<TensorNote> guesses;
  bool sums_batches = false;  ///< Micro-batches' gradients add up, as the loss is no mean.
};

/// The output that gives each step's loss, before its update.
inline constexpr std::string_view kLossOutput = "loss";

/// The variable that counts the steps which a dynamic loss scale skipped.
inline constexpr std::string_view kSkippedSteps = "#skipped steps";
/// Cross-entropy leaves out the rows that have this label, as PyTorch does.
inline constexpr int64_t kIgnoredLabel = -100;

/// The input or output that carries a tensor's gradient.
inline std::string gradient_name(const std::string& tensor) { return tensor + ".grad"; }
/// The variable that holds the fp32 copy of an fp16 parameter.
inline std::string master_name(const std::string& parameter) { return parameter + "#master"; }

/// Adds the loss, the backward pass and the weight update to a forward graph whose types are
/// those of the chip. The model's own outputs stay only if the loss is external.
TrainingGraph grow_training(Graph forward, const TrainingOptions& options);

}  // namespace quiltsim
