#include "compiler/decoders/onnx_step.h"

#include <algorithm>
#include <set>

#include "compiler/passes/operand_trace.h"
#include "compiler/passes/precision.h"

namespace quiltsim {
namespace {

constexpr std::string_view kPast = "past_key_values.", kPresent = "present.";
/// Optimum's merged form has a branch for the first pass, and one for those with a past.
const std::string kBranchInput = "use_cache_branch";

using Marks = Table<TensorId, bool>;

bool is_product(const Op& op) {
  const auto* compute = op.as<op::Compute>();
  return compute && std::holds_alternative<op::Product>(compute->body);
}

/// Zero for an extent that the model must know itself.
Shape extents_of(const std::string& input, const OnnxStep::Sizes& sizes) {
  if (input == kTokenInput || input == kPositionInput) return {sizes.batch, sizes.length};
  if (input == kMaskInput) return {sizes.batch, sizes.past + sizes.length};
  require(input.starts_with(kPast),
          "generate cannot feed the input '{}'; it knows {}, {}, {}, {} and {}*", input,
          kTokenInput, kMaskInput, kPositionInput, kBranchInput, kPast);
  return {sizes.batch, 0, sizes.past, 0};
}

ImportOptions options_for(const OnnxModel& model, const OnnxStep::Sizes& sizes,
                          const std::map<std::string, int64_t>& dims) {
  ImportOptions options{.dims = dims};
  require(
      std::ranges::any_of(model.inputs(),
                          [](const ModelInput& input) { return input.name.starts_with(kPast); }),
      "the model has no {}* inputs; export it with its past keys and values", kPast);
  for (const ModelInput& input : model.inputs()) {
    if (input.name == kBranchInput) {
      const Shape shape(input.dims ? input.dims->size() : 1, 1);
      options.given[input.name] = Tensor::of_integers(input.type, shape, {1});
      continue;
    }
    if (input.has_default) continue;
    const Shape extents = extents_of(input.name, sizes);
    require(input.dims && input.dims->size() == extents.size(), "the input '{}' must have rank {}",
            input.name, extents.size());
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] == 0) continue;
      const DeclaredExtent& declared = (*input.dims)[axis];
      const auto* symbol = std::get_if<std::string>(&declared);
      require(extents[axis] == (symbol ? options.dims.emplace(*symbol, extents[axis]).first->second
                                       : std::get<int64_t>(declared)),
              "axis {} of the input '{}' must be free to have {} elements", axis, input.name,
              extents[axis]);
    }
  }
  return options;
}

Marks dependents(const Graph& graph, TensorId source) {
  Marks marks(graph.tensors.size());
  marks[source] = true;
  for (const Op& op : graph.ops) {
    if (std::ranges::none_of(op.inputs, [&](TensorId input) -> bool { return marks[input]; }))
      continue;
    for (const TensorId output : op.outputs) marks[output] = true;
  }
  return marks;
}

/// Older exports cut a table to the length of the context before they look positions up in it. A
/// step's own shapes do not tell that length, so the lookup takes the whole table.
void restore_tables(Graph& graph, TensorId positions) {
  const Marks is_position = dependents(graph, positions);
  const OperandTrace trace(graph);
  for (Op& op : graph.ops) {
    if (!is_lookup(op) || !is_position[op.inputs[1]]) continue;
    op::Compute& compute = *op.as<op::Compute>();
    const int axis = std::get<op::Gather>(compute.body).axis;
    const auto [table, read] = trace.source(op, 0);
    const auto dim = std::ranges::find(read.dims, Index::of(axis));
    if (!trace.maker(table).as<op::Stored>() || graph.type(table) != graph.type(op.inputs[0]) ||
        dim == read.dims.end() || !read.guards.empty() || !read.digits.empty())
      continue;
    compute.extents[axis] = graph.shape(table)[dim - read.dims.begin()];
    compute.reads[0] = read;
    op.inputs[0] = table;
  }
}

class PartFinder {
 public:
  explicit PartFinder(const OnnxStep& step) : step_(step), graph_(step.graph) {
    for (const Op& op : graph_.ops) {
      if (const auto* input = op.as<op::Input>()) inputs[input->name] = op.outputs[0];
      if (const auto* output = op.as<op::Output>()) outputs[output->name] = op.inputs[0];
    }
  }

  /// `layer` is such as "3.".
  OnnxStep::Attention attention(const std::string& layer) const {
    const std::string past = std::string(kPast) + layer, present = std::string(kPresent) + layer;
    OnnxStep::Attention found{past.substr(0, past.size() - 1), named(inputs, past + "key"),
                              named(inputs, past + "value")};
    const Marks of_keys = dependents(graph_, found.past_keys);
    const Marks of_values = dependents(graph_, found.past_values);
    found.keys = appended(named(outputs, present + "key"), found.past_keys, of_keys);
    found.values = appended(named(outputs, present + "value"), found.past_values, of_values);
    const auto multiplies = [](const Marks& marks) {
      return [&marks](const Op& op) {
        return is_product(op) && marks[op.inputs[0]] != marks[op.inputs[1]];
      };
    };
    const auto first = std::ranges::find_if(graph_.ops, multiplies(of_keys));
    const auto second = std::ranges::find_if(graph_.ops, multiplies(of_values));
    const auto softmax = std::find_if(first, graph_.ops.end(), [&](const Op& op) {
      return op.as<op::Softmax>() && of_keys[op.inputs[0]];
    });
    require(found.keys.valid() && found.values.valid() && softmax < second &&
                second != graph_.ops.end(),
            "cannot find the attention that reads '{}*': new keys and values that are appended to "
            "those, a product, a softmax and another product",
            past);
    found.queries = first->inputs[of_keys[first->inputs[0]] ? 1 : 0];
    found.scores = first->outputs[0];
    found.masked = softmax->inputs[0];
    found.result = second->outputs[0];
    return found;
  }

  /// Goes back from the logits, past a product, until one tensor holds all that the tokens give.
  TensorId hidden() const {
    std::set front = {step_.logits};
    bool has_passed = false;
    for (auto op = graph_.ops.rbegin(); op != graph_.ops.rend(); ++op) {
      size_t reached = 0;
      for (const TensorId output : op->outputs) reached += front.erase(output);
      if (reached == 0) continue;
      for (const TensorId input : op->inputs) {
        if (step_.follows_tokens[input]) front.insert(input);
      }
      has_passed = has_passed || is_product(*op);
      if (!has_passed || front.size() != 1) continue;
      const Shape& shape = graph_.shape(*front.begin());
      if (shape.size() == 3 && shape[0] == step_.sizes.batch && shape[1] == step_.sizes.length)
        return *front.begin();
    }
    refuse("cannot find the product that makes the logits from [batch, tokens, width]");
  }

  static TensorId named(const std::map<std::string, TensorId>& tensors, const std::string& name) {
    require(tensors.contains(name), "the model has no '{}'", name);
    return tensors.at(name);
  }

  std::map<std::string, TensorId> inputs, outputs;

 private:
  /// What the present has beyond the past, however the two were joined.
  TensorId appended(TensorId present, TensorId past, const Marks& of_past) const {
    Shape shape = graph_.shape(past);
    shape[2] = step_.sizes.length;
    std::vector open = {present};
    for (size_t next = 0; next < open.size(); ++next) {
      for (const TensorId input : step_.maker(open[next]).inputs) {
        if (!is_float(graph_.type(input))) continue;
        if (graph_.shape(input) == shape && !of_past[input] && step_.follows_tokens[input])
          return input;
        if (element_count(graph_.shape(input)) == element_count(graph_.shape(present)))
          open.push_back(input);
      }
    }
    return {};
  }

  const OnnxStep& step_;
  const Graph& graph_;
};

/// Marks what leads to `last`. Each of `cuts` needs only the tensors that it lists.
Marks needed_for(const Graph& graph, TensorId last,
                 const std::map<TensorId, std::vector<TensorId>>& cuts) {
  Marks needed(graph.tensors.size());
  needed[last] = true;
  for (auto op = graph.ops.rbegin(); op != graph.ops.rend(); ++op) {
    for (const TensorId output : op->outputs) {
      if (!needed[output]) continue;
      for (const TensorId input : cuts.contains(output) ? cuts.at(output) : op->inputs)
        needed[input] = true;
    }
  }
  return needed;
}

}  // namespace

OnnxStep::OnnxStep(const OnnxModel& model, Sizes sizes, const std::map<std::string, int64_t>& dims,
                   std::optional<DType> floats)
    : sizes(sizes) {
  ImportedModel imported = model.import(options_for(model, sizes, dims));
  graph = std::move(imported.graph);
  notices = std::move(imported.notices);
  set_precision(graph, floats);
  makers = producers(graph);
  const PartFinder finder(*this);
  if (const auto positions = finder.inputs.find(std::string(kPositionInput));
      positions != finder.inputs.end())
    restore_tables(graph, positions->second);
  follows_tokens = dependents(graph, PartFinder::named(finder.inputs, std::string(kTokenInput)));
  logits = PartFinder::named(finder.outputs, "logits");
  require(graph.shape(logits).size() == 3 && graph.shape(logits)[1] == sizes.length,
          "'logits' must be [batch, tokens, vocabulary]");
  for (const auto& [name, tensor] : finder.inputs) {
    constexpr std::string_view kKey = "key";
    if (name.starts_with(kPast) && name.ends_with(kKey)) {
      layers.push_back(
          finder.attention(name.substr(kPast.size(), name.size() - kPast.size() - kKey.size())));
    }
  }
  require(!layers.empty(), "the model has no input {}N.key", kPast);
  hidden = finder.hidden();
}

Table<TensorId, bool> OnnxStep::body_tensors() const {
  std::map<TensorId, std::vector<TensorId>> cuts;
  for (const Attention& layer : layers)
    cuts[layer.result] = {layer.queries, layer.keys, layer.values};
  return needed_for(graph, hidden, cuts);
}

Table<TensorId, bool> OnnxStep::head_tensors() const {
  Marks needed = needed_for(graph, logits, {{hidden, {}}});
  needed[hidden] = false;
  return needed;
}

}  // namespace quiltsim
