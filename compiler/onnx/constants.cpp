#include "compiler/onnx/constants.h"

#include <algorithm>

#include "compiler/graph/editing.h"
#include "compiler/graph/evaluate.h"
#include "compiler/graph/shell_word.h"
#include "compiler/onnx/lengths.h"

namespace quiltsim {
namespace {

/// Elements that one import may visit: about a second's work.
constexpr double kFoldingBudget = 1 << 23;

/// Far above any extent.
constexpr int64_t kFirstTag = int64_t{1} << 52;

/// Whether the op's result is right for whatever extent a tag among its inputs stands for.
bool only_moves(const Op& op, const std::vector<Tensor>& inputs) {
  const Expr* expr = expr_of(op);
  if (!expr) return op.is_view() || op.as<op::Concat>();
  // Exporters replace any -1 in the target of an Expand, and no extent equals that.
  const bool tests_sign = std::ranges::any_of(inputs, [](const Tensor& input) {
    return std::ranges::all_of(input.reals(), [](double value) { return value < 0; });
  });
  return std::ranges::all_of(expr->nodes, [&](const ExprNode& node) {
    return node.fn == Fn::Load || node.fn == Fn::Select || (node.fn == Fn::Equal && tests_sign);
  });
}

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
    const bool needs_inputs = op.as<op::Input>() || std::ranges::any_of(op.inputs, [&](TensorId x) {
                                return facts_[x].needs_inputs;
                              });
    for (const TensorId output : op.outputs) facts_[output] = {seen_ops_, literal, needs_inputs};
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

bool Constants::needs_inputs(TensorId tensor) {
  catch_up();
  return facts_[tensor].needs_inputs;
}

TensorId Constants::before_reshapes(TensorId tensor) {
  while (producer(tensor).as<op::Reshape>()) tensor = producer(tensor).inputs[0];
  return tensor;
}

int64_t Constants::tag(TensorId tensor) {
  const int64_t number = kFirstTag + tags_++;
  values_[tensor.value] = Tensor::of_integers(DType::I64, graph_.shape(tensor), {number});
  return number;
}

bool Constants::has_tags(const Tensor& tensor) const {
  return tags_ > 0 && tensor.type == DType::I64 &&
         std::ranges::any_of(tensor.integers(), [&](int64_t value) {
           return value >= kFirstTag && value < kFirstTag + tags_;
         });
}

const Tensor& Constants::value(TensorId tensor) {
  const Tensor& found = tagged_value(tensor);
  if (has_tags(found)) refuse_open_axis();
  return found;
}

const Tensor& Constants::tagged_value(TensorId tensor) {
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
  const auto is_tagged = [&](const Tensor& input) { return has_tags(input); };
  if (std::ranges::any_of(inputs, is_tagged) && !only_moves(op, inputs)) refuse_open_axis();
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
