#pragma once

#include "compiler/onnx/node.h"

namespace quiltsim {

inline constexpr int64_t kNewestOpset = 26;

using Lowering = std::function<ValueList(Node&)>;

/// Also notes what the node means, for the passes that need more than its arithmetic.
inline Lowering marked(Idiom idiom, Lowering lower) {
  return [idiom, lower = std::move(lower)](Node& node) {
    node.builder.mark(idiom);
    return lower(node);
  };
}

struct Operator {
  std::string_view name;
  Lowering lower;
  std::string_view limits;  ///< For the manual.
  bool is_standard = true;  ///< ONNX defines it, and onnxruntime the others.
};
using Operators = std::vector<Operator>;

// One function for each file in operators/.
Operators elementwise_operators();
Operators shape_operators();
Operators constant_operators();
Operators reduction_operators();
Operators index_operators();
Operators product_operators();
Operators window_operators();
Operators norm_operators();
Operators recurrent_operators();
Operators attention_operators();
Operators loss_operators();
Operators control_operators();
Operators quantisation_operators();
Operators resize_operators();
Operators sampling_operators();
Operators fourier_operators();
Operators random_operators();
Operators region_operators();
Operators suppression_operators();
Operators runtime_fused_operators();
Operators runtime_attention_operators();
Operators runtime_quantised_operators();

/// Null if the operator is not supported.
const Operator* find_operator(std::string_view name);

/// The text of docs/operators.md.
std::string operator_manual();

}  // namespace quiltsim
