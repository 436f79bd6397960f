#include "compiler/onnx/constants.h"

#include <algorithm>

#include "compiler/graph/evaluate.h"
#include "compiler/graph/shell_word.h"

namespace quiltsim {
namespace {

/// Elements that one import may visit: about a second's work.
constexpr double kFoldingBudget = 1 << 23;

bool is_weight(const op::Stored& stored, const TensorInfo& tensor) {
  return !stored.name.empty() && is_float(tensor.type) && !tensor.shape.empty();
}

}  // namespace

void Constants::catch_up() {
  facts_.resize(graph_.tensors.size());
  for (; seen_ops_ < std::ssize(graph_.ops); ++seen_ops_) {
    const Op& op = graph_.ops[seen_ops_];
    if (op.outputs.empty()) continue;
    bool literal = !op.as<op::Input>() && evaluation_points(graph_, op) <= kSmallElements &&
                   std::ranges::all_of(op.inputs, [&](TensorId x) { return facts_[x].literal; });
    if (const auto* stored = op.as<op::Stored>()) {
      literal = literal && stored->known && !is_weight(*stored, graph_.tensors[op.outputs[0]]);
    }
    for (const TensorId output : op.outputs) facts_[output] = {seen_ops_, literal};
  }
}

bool Constants::is_literal(TensorId tensor) {
  catch_up();
  return facts_[tensor].literal;
}

const Op& Constants::producer(TensorId tensor) {
  catch_up();
  return graph_.ops[facts_[tensor].producer];
}

const Tensor& Constants::value(TensorId tensor) {
  // A chain can be as long as the graph, which is too deep for recursion.
  std::vector<TensorId> wanted = {tensor};
  while (!wanted.empty()) {
    if (values_.contains(wanted.back().value)) {
      wanted.pop_back();
      continue;
    }
    const Op& op = producer(wanted.back());
    const size_t waiting = wanted.size();
    for (const TensorId input : op.inputs) {
      if (!values_.contains(input.value)) wanted.push_back(input);
    }
    if (wanted.size() == waiting) evaluate_op(op);
  }
  return values_.at(tensor.value);
}

void Constants::evaluate_op(const Op& op) {
  spent_ += evaluation_points(graph_, op);
  for (const TensorId input : op.inputs) {
    spent_ += static_cast<double>(element_count(graph_.shape(input)));
  }
  require(spent_ <= kFoldingBudget,
          "it needs a value at compile time, and that takes more than {} elements to compute",
          kFoldingBudget);
  if (const auto* input = op.as<op::Input>()) {
    values_[op.outputs[0].value] = fix(*input, op.outputs[0]);
    return;
  }
  std::vector<Tensor> inputs;
  for (const TensorId input : op.inputs) inputs.push_back(values_.at(input.value));
  std::vector<Tensor> outputs = evaluate(graph_, op, inputs);
  for (size_t k = 0; k < outputs.size(); ++k) values_[op.outputs[k].value] = std::move(outputs[k]);
}

Tensor Constants::fix(const op::Input& input, TensorId tensor) {
  require(input.supply == Supply::User,
          "it needs a value at compile time, but that is drawn at random for each batch");
  const auto found = given_.find(input.name);
  require(found != given_.end(),
          "it needs the value of the input '{}' at compile time; give it with --input {}",
          input.name, shell_word(input.name + "=FILE"));
  require(found->second.shape == graph_.shape(tensor),
          "it needs the value of the input '{}' at compile time, so that cannot come in batches",
          input.name);
  fixed_inputs_.push_back({input.name, convert(found->second, input.host_type)});
  return fixed_inputs_.back().value;
}

}  // namespace quiltsim
