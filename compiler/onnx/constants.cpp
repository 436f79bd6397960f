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
  const auto has_input = [&](auto test) {
    return std::ranges::any_of(
        inputs, [&](const Tensor& input) { return std::ranges::all_of(input.reals(), test); });
  };
  // Exporters replace any -1 in the target of an Expand, and add a slice's length to its start.
  return std::ranges::all_of(expr->nodes, [&](const ExprNode& node) {
    return node.fn == Fn::Load || node.fn == Fn::Select ||
           (node.fn == Fn::Equal && has_input([](double value) { return value < 0; })) ||
           (node.fn == Fn::Add && has_input([](double value) { return value == 0; }));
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
    Facts facts{seen_ops_, literal, op.as<op::Input>() != nullptr};
    for (const TensorId input : op.inputs) {
      facts.needs_inputs |= facts_[input].needs_inputs;
      facts.follows_tag |= facts_[input].follows_tag;
    }
    for (const TensorId output : op.outputs) facts_[output] = facts;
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

Tensor Constants::tagged(const Tag& tag, const Shape& shape) {
  tags_.push_back(tag);
  return Tensor::of_integers(DType::I64, shape, {kFirstTag + std::ssize(tags_) - 1});
}

void Constants::tag(TensorId tensor) {
  catch_up();
  facts_[tensor].follows_tag = true;
  values_[tensor.value] = tagged({tensor}, graph_.shape(tensor));
}

std::optional<Constants::Tag> Constants::tag_of(int64_t number) const {
  if (number < kFirstTag || number >= kFirstTag + std::ssize(tags_)) return std::nullopt;
  return tags_[number - kFirstTag];
}

bool Constants::needs_tagged_value(TensorId tensor) {
  catch_up();
  if (!facts_[tensor].follows_tag) return false;
  try {
    value(tensor);  // It may take only the other extents of a shape.
    return false;
  } catch (const InputError&) {
    return true;
  }
}

bool Constants::has_tags(const Tensor& tensor) const {
  return !tags_.empty() && tensor.type == DType::I64 &&
         std::ranges::any_of(tensor.integers(),
                             [&](int64_t value) { return tag_of(value).has_value(); });
}

/// The result of an op that takes the least of one tag and some numbers.
std::optional<Constants::Tag> Constants::capped_tag(const Op& op,
                                                    const std::vector<Tensor>& inputs) const {
  const auto takes_least = [](const ExprNode& node) {
    return node.fn == Fn::Load || node.fn == Fn::Min || node.fn == Fn::ReduceMin;
  };
  if (!expr_of(op) || !std::ranges::all_of(expr_of(op)->nodes, takes_least) ||
      element_count(graph_.shape(op.outputs[0])) != 1) {
    return std::nullopt;
  }
  Shape numbers;
  for (const Tensor& input : inputs)
    std::ranges::copy(input.integers(), std::back_inserter(numbers));
  std::ranges::sort(numbers);
  std::optional<Tag> tag = tag_of(numbers.back());
  if (!tag || numbers.size() < 2 || numbers[0] < 0 || tag_of(numbers[numbers.size() - 2]))
    return std::nullopt;
  tag->cap = std::min(tag->cap, numbers[0]);
  return tag;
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
  if (std::ranges::any_of(inputs, is_tagged) && !only_moves(op, inputs)) {
    const std::optional<Tag> tag = capped_tag(op, inputs);
    if (!tag) refuse_open_axis();
    values_[op.outputs[0].value] = tagged(*tag, graph_.shape(op.outputs[0]));
    return;
  }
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
