#include "compiler/onnx/operators.h"

#include <fmt/format.h>

#include <algorithm>

namespace quiltsim {
namespace {

struct Family {
  std::string_view title;
  Operators operators;
};

Operators of_runtime(Operators operators) {
  for (Operator& entry : operators) entry.is_standard = false;
  return operators;
}

Operators detection_operators() {
  Operators operators = region_operators();
  std::ranges::copy(suppression_operators(), std::back_inserter(operators));
  return operators;
}

const std::vector<Family>& families() {
  static const std::vector<Family> kFamilies = {
      {"Element-wise", elementwise_operators()},
      {"Matrix products", product_operators()},
      {"Convolution and pooling", window_operators()},
      {"Normalisation", norm_operators()},
      {"Attention", attention_operators()},
      {"Recurrent layers", recurrent_operators()},
      {"Losses", loss_operators()},
      {"Random numbers", random_operators()},
      {"Reductions", reduction_operators()},
      {"Shapes", shape_operators()},
      {"Indexing", index_operators()},
      {"Constants", constant_operators()},
      {"Resizing", resize_operators()},
      {"Sampling", sampling_operators()},
      {"Detection", detection_operators()},
      {"Fourier transforms", fourier_operators()},
      {"Quantisation", quantisation_operators()},
      {"Control flow, sequences and optional values", control_operators()},
      {"onnxruntime's fused operators", of_runtime(runtime_fused_operators())},
      {"onnxruntime's attention and experts", of_runtime(runtime_attention_operators())},
      {"onnxruntime's quantised operators", of_runtime(runtime_quantised_operators())},
  };
  return kFamilies;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  static const auto kByName = [] {
    std::map<std::string_view, const Operator*> by_name;
    for (const Family& family : families()) {
      for (const Operator& entry : family.operators) by_name[entry.name] = &entry;
    }
    return by_name;
  }();
  const auto found = kByName.find(name);
  return found == kByName.end() ? nullptr : found->second;
}

std::string operator_manual() {
  std::string table;
  std::string limits;
  size_t count = 0;
  for (const auto& [title, operators] : families()) {
    std::vector<std::string_view> names;
    for (const Operator& entry : operators) names.push_back(entry.name);
    std::ranges::sort(names);
    count += names.size();
    table += fmt::format("| {} | {} |\n", title, fmt::join(names, ", "));
    for (const std::string_view name : names) {
      const std::string_view text = find_operator(name)->limits;
      if (!text.empty()) limits += fmt::format("| {} | {} |\n", name, text);
    }
  }
  return fmt::format(
      "# Operators\n\n"
      "<!-- Generated from compiler/onnx/operators.cpp. test_compiler_onnx checks it. -->\n\n"
      "quiltsim imports these {} operators, with ONNX's up to opset {}, and a model's own "
      "functions.\n"
      "An attribute or input that it does not support is an error, except for\n"
      "[other tools' annotations](models.md#workloads-of-other-mappers).\n\n"
      "| Family | Operators |\n|---|---|\n{}\n"
      "## Notes\n\n"
      "Shapes, axes, pads and counts must be [known at compile time](models.md#shapes).\n\n"
      "| Operator | Note |\n|---|---|\n{}",
      count, kNewestOpset, table, limits);
}

}  // namespace quiltsim
