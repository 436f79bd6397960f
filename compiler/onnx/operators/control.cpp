// Control flow, sequences and optional values. All are resolved at import.

#include "compiler/onnx/operators/open_axes.h"

namespace quiltsim {
namespace {

using Tensors = std::vector<TensorId>;

TensorId tensor_of(const Value& value) {
  require(value.tensor.valid(), "its body gives a sequence, or nothing, where a tensor is needed");
  return value.tensor;
}

bool is_true(Node& node, const Value& value) {
  const Tensor& truth = node.state.constants.value(tensor_of(value));
  require(truth.size() == 1, "the condition has shape {}", to_string(truth.shape));
  return truth.reals()[0] != 0;
}

/// Runs both branches, and chooses between their results.
ValueList branch_later(Node& node) {
  const TensorId condition = node.builder.reshape(node.input(0), {});
  ValueList results = node.run(node.graph("then_branch"), {});
  const ValueList others = node.run(node.graph("else_branch"), {});
  require(results.size() == others.size(), "its branches give different numbers of outputs");
  for (size_t k = 0; k < results.size(); ++k)
    results[k] = either_open(node, condition, tensor_of(results[k]), tensor_of(others[k]));
  return results;
}

ValueList branch(Node& node) {
  if (node.state.constants.needs_tagged_value(node.input(0))) return branch_later(node);
  node.ignore("then_branch");
  node.ignore("else_branch");
  return node.run(node.graph(is_true(node, node.input(0)) ? "then_branch" : "else_branch"), {});
}

/// The state of a loop whose body gives the next carried values, and then items to stack.
struct Rounds {
  void record(const ValueList& results, size_t first) {
    require(results.size() >= first + carried.size(), "its body has too few outputs");
    std::copy_n(results.begin() + first, carried.size(), carried.begin());
    first += carried.size();
    items.resize(results.size() - first);
    for (size_t k = 0; k < items.size(); ++k) items[k].push_back(tensor_of(results[first + k]));
  }

  ValueList carried;
  std::vector<Tensors> items;
};

ValueList loop(Node& node) {
  Builder& builder = node.builder;
  require(node.has(0) || node.has(1), "the loop never ends");
  const int64_t most = node.has(0) ? node.integer(0) : kMaxElements;
  Value going = node.has(1) ? node.input(1) : builder.scalar(DType::Bool, 1);
  Rounds rounds;
  for (size_t k = 2; k < node.input_count(); ++k) rounds.carried.push_back(node.any(k));
  const GraphDef& body = node.graph("body");
  for (int64_t round = 0; round < most && (!node.has(1) || is_true(node, going)); ++round) {
    ValueList arguments = {builder.scalar(DType::I64, static_cast<double>(round)), going};
    arguments.insert(arguments.end(), rounds.carried.begin(), rounds.carried.end());
    const ValueList results = node.run(body, arguments);
    rounds.record(results, 1);
    going = results[0];
  }
  for (const Tensors& items : rounds.items) rounds.carried.emplace_back(stack(builder, items, 0));
  return rounds.carried;
}

ValueList scan(Node& node) {
  Builder& builder = node.builder;
  require(node.opset >= 9, "it needs opset 9 or later");
  const Tensors inputs = node.inputs();
  const int64_t count = node.integer("num_scan_inputs");
  require(count > 0 && count <= std::ssize(inputs), "num_scan_inputs is {}", count);
  const auto setting = [&](std::string_view name, size_t k) {
    const Shape values = node.integers(name, Shape{});
    return k < values.size() ? values[k] : 0;
  };
  Rounds rounds{ValueList(inputs.begin(), inputs.end() - count)};
  Tensors scanned(inputs.end() - count, inputs.end());
  for (size_t k = 0; k < scanned.size(); ++k) {
    TensorId& x = scanned[k];
    x = move_axis(builder, x, axis_in(setting("scan_input_axes", k), builder.rank(x)), 0);
    if (setting("scan_input_directions", k) != 0) x = reversed(builder, x, 0);
    require(builder.shape(x)[0] == builder.shape(scanned[0])[0], "the inputs differ in length");
  }
  for (int64_t round = 0; round < builder.shape(scanned[0])[0]; ++round) {
    ValueList arguments = rounds.carried;
    for (const TensorId x : scanned) arguments.emplace_back(pick(builder, x, 0, round));
    rounds.record(node.run(node.graph("body"), arguments), 0);
  }
  for (size_t k = 0; k < rounds.items.size(); ++k) {
    Tensors& items = rounds.items[k];
    if (setting("scan_output_directions", k) != 0) std::ranges::reverse(items);
    const int axis = axis_in(setting("scan_output_axes", k), builder.rank(items[0]) + 1);
    rounds.carried.emplace_back(stack(builder, items, axis));
  }
  return rounds.carried;
}

Tensors items_of(Node& node) {
  const Value value = node.any(0);
  require(value.sequence != nullptr, "input 0 must be a sequence");
  node.state.spend(0, std::ssize(*value.sequence) * Bytes{sizeof(TensorId)});
  return *value.sequence;
}

/// The position that input k names, of `count` possible ones. The default is the last.
int64_t position_in(Node& node, size_t k, const Tensors& items, int64_t count) {
  const int64_t asked = node.has(k) ? node.integer(k) : count - 1;
  const int64_t position = asked < 0 ? asked + std::ssize(items) : asked;
  require(position >= 0 && position < count, "position {} is outside a sequence of {}", asked,
          items.size());
  return position;
}

ValueList sequence(Tensors items) { return {Value::of_sequence(std::move(items))}; }

ValueList sequence_at(Node& node) {
  const Tensors items = items_of(node);
  return items[position_in(node, 1, items, std::ssize(items))];
}

ValueList sequence_insert(Node& node) {
  Tensors items = items_of(node);
  items.insert(items.begin() + position_in(node, 2, items, std::ssize(items) + 1), node.input(1));
  return sequence(items);
}

ValueList sequence_erase(Node& node) {
  Tensors items = items_of(node);
  items.erase(items.begin() + position_in(node, 1, items, std::ssize(items)));
  return sequence(items);
}

ValueList split_to_sequence(Node& node) {
  const int axis = node.axis(0);
  const int64_t extent = node.shape(0)[axis];
  const bool keeps_axis = node.flag("keepdims", true) || node.has(1);
  Shape sizes = node.has(1) ? node.integers(1) : Shape{1};
  if (!node.has(1) || node.rank(1) == 0) {
    const int64_t each = sizes[0];
    require(each > 0, "the parts have size {}", each);
    node.state.spend(extent / each);
    sizes.assign(extent / each, each);
    if (extent % each != 0) sizes.push_back(extent % each);
  }
  node.state.spend(std::ssize(sizes));
  Tensors parts = split(node.builder, node.input(0), axis, sizes);
  for (TensorId& item : parts) {
    if (!keeps_axis) item = squeeze(node.builder, item, AxisSet::of(axis));
  }
  return sequence(parts);
}

ValueList concat_from_sequence(Node& node) {
  const Tensors items = items_of(node);
  require(!items.empty(), "the sequence is empty");
  node.state.spend(std::ssize(items));
  const bool stacks = node.flag("new_axis");
  const int axis = axis_in(node.integer("axis"), node.builder.rank(items[0]) + (stacks ? 1 : 0));
  return stacks ? stack(node.builder, items, axis) : node.builder.concat(items, axis);
}

ValueList optional_element(Node& node) {
  require(node.has(0), "the optional value is empty");
  return {node.any(0)};
}

}  // namespace

Operators control_operators() {
  return {
      {"If", branch,
       "The condition is needed at compile time, unless it tests an [open "
       "length](models.md#lengths-that-depend-on-values)"},
      {"Loop", loop, "Unrolled. The trip count and conditions are needed at compile time"},
      {"Scan", scan, "Unrolled. From opset 9"},
      {"Optional",
       [](Node& node) {
         node.ignore("type");  // An empty value needs none.
         return ValueList{node.any(0)};
       }},
      {"OptionalGetElement", optional_element},
      {"OptionalHasElement",
       [](Node& node) -> ValueList {
         return node.builder.scalar(DType::Bool, node.any(0).present() ? 1 : 0);
       }},
      {"ConcatFromSequence", concat_from_sequence},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct", [](Node& node) { return sequence(node.inputs()); }},
      {"SequenceEmpty",
       [](Node& node) {
         node.ignore("dtype");  // Each item carries its own.
         return sequence({});
       }},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength",
       [](Node& node) -> ValueList {
         return node.builder.scalar(DType::I64, static_cast<double>(items_of(node).size()));
       }},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace quiltsim
