#include "compiler/onnx/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "compiler/graph/shell_word.h"
#include "compiler/onnx/annotations.h"
#include "compiler/onnx/batch_axes.h"
#include "compiler/onnx/cut.h"
#include "compiler/onnx/filled_weights.h"
#include "compiler/onnx/input_shapes.h"
#include "compiler/onnx/node_order.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/recovery/recovery.h"
#include "compiler/onnx/unsupported.h"

namespace quiltsim {
namespace {

constexpr size_t kMaxLabel = 1024;
/// What onnxruntime's operators take from ONNX's is as in this opset.
constexpr int64_t kRuntimeOpset = 21;

/// The names that one graph or function body sees.
struct Scope {
  const Scope* outer = nullptr;
  const Node::AttributeView* arguments = nullptr;  ///< The attributes of the enclosing call.
  int64_t opset = 0;
  int depth = 0;
  std::string prefix;  ///< Tells apart the nodes of different calls.
  std::unordered_map<std::string_view, Value> values;

  Value find(const std::string& name) const {
    if (const auto found = values.find(name); found != values.end()) return found->second;
    require(outer != nullptr, "no node, input or initializer gives the tensor '{}'", name);
    return outer->find(name);
  }
};

/// Roughly what importing a node must touch, each time that it is expanded.
Bytes bytes_of(const NodeDef& node) {
  Bytes total = std::ssize(node.name) + std::ssize(node.kind);
  const auto add = [&](const std::string& name) {
    total += std::ssize(name) + Bytes{sizeof(std::string)};
  };
  std::ranges::for_each(node.inputs, add);
  std::ranges::for_each(node.outputs, add);
  for (const auto& [name, attribute] : node.attributes) add(name + attribute.reference);
  return total;
}

Bytes bytes_of(const Attribute& attribute) {
  return std::visit(
      []<typename T>(const T& value) -> Bytes {
        if constexpr (std::ranges::contiguous_range<T>) return std::span(value).size_bytes();
        return 0;
      },
      attribute.value);
}

class Importer {
 public:
  Importer(const ModelFile& model, const ImportOptions& options, const TensorRecords& records,
           bool fixes_selections = false)
      : model_(model), records_(records), state_(options) {
    state_.fixes_selections = fixes_selections;
  }

  bool selects_at_run_time() const { return !state_.selections.empty(); }
  /// The outputs with an open axis, and which that is.
  const BatchAxes& open_outputs() const { return open_outputs_; }

  ImportedModel run(const std::vector<ModelInput>& inputs) {
    Builder& builder = state_.builder;
    Scope scope{.opset = model_.opset};
    std::vector<FixedInput> fixed = add_inputs(inputs, scope);
    add_initializers(model_.graph, scope);
    const ValueList results = import_graph(model_.graph, scope);
    std::unordered_set<std::string_view> sent;
    for (size_t k = 0; k < results.size(); ++k) {
      const ValueDef& output = model_.graph.outputs[k];
      if (!sent.insert(output.name).second) continue;
      about(fmt::format("output '{}'", output.name), [&] { add_output(output, results[k]); });
    }
    for (const auto& [variable, update] : state_.updates) {
      builder.follow(update.second);
      builder.assign(variable, update.first);
    }
    // Side by side, the inputs share one step of host transfers.
    std::ranges::stable_partition(state_.graph.ops,
                                  [](const Op& op) { return op.as<op::Input>() != nullptr; });
    std::ranges::copy(state_.constants.fixed_inputs(), std::back_inserter(fixed));
    if (!annotations_.empty()) {
      notices_.push_back(fmt::format("Ignored attributes that ONNX does not define: {}",
                                     fmt::join(annotations_, ", ")));
    }
    return {std::move(state_.graph), fixed, state_.statistics, records_, notices_};
  }

 private:
  /// Gives the optional inputs that are left empty, which the program then holds for.
  std::vector<FixedInput> add_inputs(const std::vector<ModelInput>& inputs, Scope& scope) {
    const std::map<std::string, Shape> shapes = input_shapes(inputs, state_.options);
    std::vector<FixedInput> empty;
    for (size_t k = 0; k < inputs.size(); ++k) {
      const ModelInput& input = inputs[k];
      if (const auto shape = shapes.find(input.name); shape != shapes.end()) {
        state_.builder.begin(input.name, "Input");
        scope.values[input.name] = state_.builder.input(input.name, input.type, shape->second);
        for (size_t axis = 0; input.dims && axis < input.dims->size(); ++axis) {
          if (const auto* symbol = std::get_if<std::string>(&(*input.dims)[axis]))
            state_.symbols[*symbol] = shape->second[axis];
        }
      } else if (!input.has_default && !model_.graph.inputs[k].is_cut_off) {
        scope.values[input.name] = {};
        empty.push_back({input.name, Tensor(input.type, {0})});
        notices_.push_back(fmt::format("The optional input '{}' is empty", input.name));
      }
    }
    return empty;
  }

  void add_output(const ValueDef& output, const Value& result) {
    require(output.is_tensor && result.tensor.valid(), "only tensors are supported as outputs");
    const DType made = state_.builder.type(result.tensor);
    const DType declared = output.type_code == 0 ? made : type_of_code(output.type_code);
    require(made == declared || (is_float(made) && is_float(declared)),
            "it is declared as {}, but the graph gives {}", name_of(declared), name_of(made));
    state_.builder.begin(output.name, "Output");
    state_.builder.add(op::Output{output.name, declared}, {result.tensor}, {});
    if (const std::optional<Length> length = state_.lengths.of(result.tensor)) {
      require(!state_.options.training, "its length depends on values, so it cannot be trained");
      state_.builder.output(length_output(output.name), state_.lengths.extent(*length));
      open_outputs_[output.name] = length->axis;
      notices_.push_back(fmt::format("The length of '{}' depends on values, and is timed at {}",
                                     output.name,
                                     state_.builder.shape(result.tensor)[length->axis]));
    }
  }

  ValueList import_graph(const GraphDef& graph, Scope& scope) {
    require(scope.depth <= kMaxNesting, "functions and subgraphs nest more than {} deep",
            kMaxNesting);
    state_.spend(1);
    auto [order, is_new] = orders_.try_emplace(&graph);
    if (is_new) order->second = ordered_nodes(graph);
    for (const NodeDef* node : order->second) {
      const auto import = [&] {
        about(fmt::format("node '{}' ({})", label_of(*node), node->kind),
              [&] { import_node(*node, graph, scope); });
      };
      if (scope.depth > 0 || !state_.lengths.any()) {
        import();
        continue;
      }
      try {
        import();
      } catch (const InputError& error) {
        refuse("{}{}", error.what(), advice_to_avoid(graph, {node}));
      }
    }
    ValueList results;
    for (const ValueDef& output : graph.outputs) {
      state_.spend(1, std::ssize(output.name));
      results.push_back(scope.find(output.name));
    }
    return results;
  }

  void add_initializers(const GraphDef& graph, Scope& scope) {
    std::unordered_set<std::string_view> seen;
    for (const TensorDef& tensor : graph.initializers) {
      require(seen.insert(tensor.name).second, "two initializers are named '{}'", tensor.name);
      state_.spend(1, std::ssize(tensor.name));
      if (scope.values.contains(tensor.name)) continue;
      state_.builder.begin(tensor.name, "Initializer");
      // Only the main graph's initializers can be trained and saved by name.
      scope.values[tensor.name] = about(fmt::format("tensor '{}'", tensor.name), [&] {
        return store(state_.builder, tensor, scope.depth == 0 ? tensor.name : "");
      });
      // No operator may take a learnable scalar for a literal.
      const auto record = records_.find(tensor.name);
      if (record != records_.end() && record->second.role == TensorRole::Parameter) {
        state_.graph.ops.back().as<op::Stored>()->known = nullptr;
      }
    }
  }

  ValueList call(const GraphDef& graph, const ValueList& arguments, Scope scope) {
    require(arguments.size() <= graph.inputs.size(), "its body takes {} inputs, not {}",
            graph.inputs.size(), arguments.size());
    for (size_t k = 0; k < graph.inputs.size(); ++k) {
      state_.spend(1, std::ssize(graph.inputs[k].name));
      scope.values[graph.inputs[k].name] = k < arguments.size() ? arguments[k] : Value{};
    }
    const Stamp caller = state_.builder.stamp();
    add_initializers(graph, scope);
    ValueList results = import_graph(graph, scope);
    state_.builder.follow(caller);
    return results;
  }

  static Node::AttributeView attributes_of(const NodeDef& def, const Scope& scope) {
    Node::AttributeView view;
    for (const auto& [name, attribute] : def.attributes) {
      if (attribute.reference.empty()) {
        view[name] = &attribute;
      } else if (scope.arguments && scope.arguments->contains(attribute.reference)) {
        view[name] = scope.arguments->at(attribute.reference);
      }
    }
    return view;
  }

  /// The rounds of a loop share their names, and so their rows of the results.
  std::string unique_name(const NodeDef& def, const Scope& scope) {
    const std::string wanted = (scope.prefix + label_of(def)).substr(0, kMaxLabel);
    std::string& name = names_[{&def, wanted}];
    if (!name.empty()) return name;
    name = wanted;
    while (!uses_.emplace(name, 1).second) name = fmt::format("{}#{}", wanted, ++uses_[wanted]);
    return name;
  }

  ValueList lower(const NodeDef& def, const GraphDef& graph, const Scope& scope, ValueList inputs) {
    Node::AttributeView attributes = attributes_of(def, scope);
    if (const auto found = model_.functions.find(def.kind); found != model_.functions.end()) {
      const FunctionDef& function = found->second;
      for (const auto& [name, value] : function.defaults) {
        state_.spend(1, std::ssize(name));
        attributes.emplace(name, &value);
      }
      return call(function.body, inputs,
                  {nullptr, &attributes, function.opset != 0 ? function.opset : scope.opset,
                   scope.depth + 1, state_.builder.origin.name + "/"});
    }
    const Operator* const entry = find_operator(def.kind);
    require(entry != nullptr, "the operator is not supported");
    const int64_t opset = entry->is_standard ? scope.opset : kRuntimeOpset;
    require(opset != 0, "the model does not say which opset it uses");
    require(opset >= 1 && opset <= kNewestOpset,
            "opset {} is not supported; export with opset {} or lower", opset, kNewestOpset);
    const auto run = [&](const GraphDef& body, const ValueList& arguments) {
      return call(body, arguments,
                  {&scope, scope.arguments, scope.opset, scope.depth + 1, scope.prefix});
    };
    std::erase_if(attributes, [&](const auto& attribute) {
      const bool foreign = entry->is_standard && is_annotation(def.kind, attribute.first);
      if (foreign) annotations_.emplace(attribute.first);
      return foreign;
    });
    for (const auto& [name, attribute] : attributes) state_.spend(0, bytes_of(*attribute));
    const bool reads_open =
        std::ranges::any_of(inputs, [&](const Value& value) { return is_open(value); });
    const int64_t paddings = state_.lengths.paddings_taken();
    Node node(state_, def, std::move(inputs), std::move(attributes), opset, run);
    if (!def.outputs.empty() && graph.declared_shapes.contains(def.outputs[0]))
      node.declared_result = &graph.declared_shapes.at(def.outputs[0]);
    ValueList outputs = entry->lower(node);
    node.require_all_read();
    state_.lengths.catch_up();
    // A result that lost the open axis unawares has taken the bound for the length.
    const bool unaware = reads_open && paddings == state_.lengths.paddings_taken();
    for (size_t k = 0; unaware && k < outputs.size(); ++k) {
      if (node.wants(k) && !is_open(outputs[k])) refuse_open_axis();
    }
    return outputs;
  }

  bool is_open(const Value& value) { return state_.lengths.of(value.tensor).has_value(); }

  void import_node(const NodeDef& def, const GraphDef& graph, Scope& scope) {
    state_.spend(1, bytes_of(def));
    ValueList inputs;
    for (const std::string& name : def.inputs) {
      inputs.push_back(name.empty() ? Value{} : scope.find(name));
    }
    state_.builder.begin(unique_name(def, scope), def.kind);
    const ValueList outputs = lower(def, graph, scope, std::move(inputs));
    for (size_t k = 0; k < def.outputs.size(); ++k) {
      const std::string& name = def.outputs[k];
      if (name.empty()) continue;
      require(k < outputs.size(), "output {} is not supported", k);
      require(scope.values.emplace(name, outputs[k]).second,
              "its output '{}' is also an input or initializer", name);
      const TensorId tensor = outputs[k].tensor;
      if (!tensor.valid()) continue;
      std::string& label = state_.graph.tensors[tensor].name;
      if (label.empty() && scope.depth == 0) label = name;
    }
  }

  const ModelFile& model_;
  const TensorRecords& records_;
  ImportState state_;
  std::map<const GraphDef*, std::vector<const NodeDef*>> orders_;
  std::map<std::pair<const NodeDef*, std::string>, std::string> names_;
  std::unordered_map<std::string, int64_t> uses_;
  std::set<std::string> annotations_;
  std::vector<std::string> notices_;
  BatchAxes open_outputs_;
};

std::vector<ModelInput> inputs_of(const GraphDef& graph) {
  std::unordered_set<std::string_view> defaults;
  for (const TensorDef& tensor : graph.initializers) defaults.insert(tensor.name);
  std::vector<ModelInput> inputs;
  for (const ValueDef& input : graph.inputs) {
    about(fmt::format("input '{}'", input.name), [&] {
      require(input.is_tensor, "only tensors are supported as inputs");
      inputs.push_back({input.name, type_of_code(input.type_code), input.dims,
                        defaults.contains(input.name), input.is_optional});
    });
  }
  return inputs;
}

void require_uncut(const std::string& input, const Graph& graph, const ImportOptions& options) {
  for (const Op& op : graph.ops) {
    if (!op.as<op::Input>() || op.as<op::Input>()->name != input) continue;
    const auto given = options.given.find(input);
    require(given == options.given.end() ||
                (options.row_batches <= 1 && given->second.shape == graph.shape(op.outputs[0])),
            "input '{}' comes in batches, but the model does not show along which axis; add "
            "--batch-axis {}",
            input, shell_word(input + "=AXIS"));
  }
}

/// Imports the given files as one batch, only to see which axes they should be cut along.
BatchAxes traced_batch_axes(const ModelFile& model, const std::vector<ModelInput>& inputs,
                            const ImportOptions& options) {
  ImportOptions whole = options;
  whole.row_batches = 1;
  Graph graph;
  try {
    graph = Importer(model, whole, {}).run(inputs).graph;
  } catch (const InputError&) {
    return options.batch_axes;  // It may suit only the smaller batch. If not, the import says why.
  }
  if (const auto open = assign_batch_axes(graph, options.batch_axes))
    require_uncut(*open, graph, options);
  BatchAxes axes;
  for (const Op& op : graph.ops) {
    if (const auto* input = op.as<op::Input>()) axes[input->name] = input->batch_axis;
    if (const auto* output = op.as<op::Output>()) axes[output->name] = output->batch_axis;
  }
  return axes;
}

/// Where an open length cannot be followed, the given inputs may still settle it. The outputs that
/// keep one are joined along it.
ImportedModel import_nodes(const ModelFile& model, const std::vector<ModelInput>& inputs,
                           ImportOptions& options, const TensorRecords& records) {
  const auto run = [&](Importer& importer) {
    ImportedModel imported = importer.run(inputs);
    for (const auto& [name, axis] : importer.open_outputs()) options.batch_axes[name] = axis;
    return imported;
  };
  Importer first(model, options, records);
  try {
    return run(first);
  } catch (const InputError& error) {
    if (!first.selects_at_run_time() || options.given.empty()) throw;
    try {
      Importer second(model, options, records, true);
      ImportedModel imported = run(second);
      imported.notices.emplace_back("NonZero and Compress have the lengths that these inputs give");
      return imported;
    } catch (const InputError&) {
      refuse("{}", error.what());
    }
  }
}

ImportedModel import_file(const ModelFile& model, const std::vector<ModelInput>& inputs,
                          ImportOptions options, const TensorRecords& records) {
  options.batch_axes = declared_batch_axes(model.graph, options.batch_axes);
  if (shapes_need_batch_axes(inputs, options)) {
    options.batch_axes = traced_batch_axes(model, inputs, options);
  }
  ImportedModel imported = import_nodes(model, inputs, options, records);
  if (const auto open = assign_batch_axes(imported.graph, options.batch_axes)) {
    require_uncut(*open, imported.graph, options);
  }
  store_filled_weights(imported.graph);
  return imported;
}

}  // namespace

OnnxModel::OnnxModel(const std::filesystem::path& path) {
  about(path.string(), [&] { adopt(read_model_file(path, std::make_shared<MappedFile>(path))); });
}

OnnxModel::OnnxModel(const std::filesystem::path& name, std::string bytes) {
  const auto mapping = std::make_shared<MappedFile>(MappedFile::InMemory{std::move(bytes)});
  about(name.string(), [&] { adopt(read_model_file(name, mapping)); });
}

void OnnxModel::adopt(ModelFile file) {
  file_ = std::make_shared<const ModelFile>(std::move(file));
  require(!file_->graph.outputs.empty(), "the graph has no outputs");
  inputs_ = inputs_of(file_->graph);
}

std::vector<std::filesystem::path> OnnxModel::data_files() const {
  return {file_->data_files.begin(), file_->data_files.end()};
}

std::vector<std::string> OnnxModel::output_names() const {
  std::vector<std::string> names;
  for (const ValueDef& output : file_->graph.outputs) names.push_back(output.name);
  return names;
}

OnnxModel OnnxModel::until(const std::vector<std::string>& tensors) const {
  ModelFile file = *file_;
  file.graph = cut_at(std::move(file.graph), tensors);
  OnnxModel cut = *this;
  cut.file_ = std::make_shared<const ModelFile>(std::move(file));
  for (size_t k = 0; k < inputs_.size(); ++k)
    cut.inputs_[k].is_optional |= cut.file_->graph.inputs[k].is_cut_off;
  return cut;
}

ImportedModel OnnxModel::import(const ImportOptions& options) const {
  require_supported(*file_);
  if (!options.training) return import_file(*file_, inputs_, options, {});
  const Recovery recovery = recover_parameters(*file_);
  ModelFile restored = *file_;
  restored.graph = edited(std::move(restored.graph), recovery.edits);
  return import_file(restored, inputs_, options, recovery.records);
}

void OnnxModel::save_with(const std::filesystem::path& path,
                          const std::map<std::string, Tensor>& replacements) const {
  write_model_file(*file_, recover_parameters(*file_).edits, path, replacements);
}

}  // namespace quiltsim
