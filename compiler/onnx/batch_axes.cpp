#include "compiler/onnx/batch_axes.h"

#include <fnmatch.h>

#include <algorithm>

#include "compiler/graph/axis_trace.h"

namespace quiltsim {
namespace {

bool is_batch_symbol(const DeclaredExtent& extent) {
  const auto* symbol = std::get_if<std::string>(&extent);
  return symbol && std::ranges::any_of(std::array{"*batch*", "b", "bs"}, [&](const char* pattern) {
           return fnmatch(pattern, symbol->c_str(), FNM_CASEFOLD) == 0;
         });
}

/// The axes that could hold a batch, best first. One that reaches an output beats one that is
/// summed away, and that beats one of extent 1, of which nothing can be known.
std::vector<int64_t> best_axes(const Graph& graph, TensorId input, std::optional<int64_t> extent) {
  const Shape& shape = graph.shape(input);
  std::array<std::vector<int64_t>, 3> grades;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != extent.value_or(shape[axis])) continue;
    const AxisTrace trace = trace_axis(graph, input, axis);
    if (trace.mixed) continue;
    if (axis == 0 && (shape[0] <= 1 || !trace.outputs.empty())) return {0};
    grades[!trace.outputs.empty() ? 0 : shape[axis] > 1 ? 1 : 2].push_back(axis);
  }
  const auto* const best = std::ranges::find_if_not(grades, &std::vector<int64_t>::empty);
  if (best == grades.end()) return {};
  return best->front() == 0 ? std::vector<int64_t>{0} : *best;
}

class Assigner {
 public:
  Assigner(Graph& graph, const BatchAxes& declared) : graph_(graph), declared_(declared) {
    for (Op& op : graph.ops) {
      auto* const input = op.as<op::Input>();
      if (!input || input->supply != Supply::User) continue;
      input->batch_axis = declared_axis(input->name, op.outputs[0]);
      if (input->batch_axis && !lead_) lead_ = &op;
      if (!declared.contains(input->name) && !shape_of(op).empty()) undeclared_.push_back(&op);
    }
  }

  std::optional<std::string> run() && {
    std::optional<std::string> open;
    if (!lead_ && !undeclared_.empty() && !find_lead()) open = lead_->as<op::Input>()->name;
    for (Op* input : undeclared_) {
      if (input == lead_) continue;
      const int64_t extent = shape_of(*lead_)[*axis_of(*lead_)];
      const std::vector<int64_t> axes = best_axes(graph_, input->outputs[0], extent);
      if (!axes.empty()) axis_of(*input) = axes[0];
    }
    assign_outputs();
    return open;
  }

 private:
  const Shape& shape_of(const Op& input) const { return graph_.shape(input.outputs[0]); }
  static std::optional<int64_t>& axis_of(Op& input) { return input.as<op::Input>()->batch_axis; }

  std::optional<int64_t> declared_axis(const std::string& name, TensorId tensor) const {
    const auto found = declared_.find(name);
    if (found == declared_.end() || !found->second) return std::nullopt;
    require(*found->second < std::ssize(graph_.shape(tensor)),
            "'{}' has shape {}, so its batch axis cannot be {}", name,
            to_string(graph_.shape(tensor)), *found->second);
    return found->second;
  }

  /// The lead is the first input whose batch axis is certain. The others must agree with it.
  bool find_lead() {
    for (Op* input : undeclared_) {
      const std::vector<int64_t> axes = best_axes(graph_, input->outputs[0], std::nullopt);
      if (axes.size() != 1) continue;
      axis_of(*(lead_ = input)) = axes[0];
      return true;
    }
    axis_of(*(lead_ = undeclared_[0])) = 0;
    return false;
  }

  /// For an output that the trace does not reach, as when the batch is 1.
  int64_t likely_axis(const Shape& shape) const {
    const int64_t axis = lead_ ? *axis_of(*lead_) : 0;
    if (axis == 0) return 0;
    const int64_t extent = shape_of(*lead_)[axis];
    return axis < std::ssize(shape) && shape[axis] == extent ? axis : 0;
  }

  void assign_outputs() {
    const AxisTrace trace =
        lead_ ? trace_axis(graph_, lead_->outputs[0], *axis_of(*lead_)) : AxisTrace{};
    for (Op& op : graph_.ops) {
      auto* const output = op.as<op::Output>();
      if (!output) continue;
      const Shape& shape = graph_.shape(op.inputs[0]);
      if (declared_.contains(output->name)) {
        output->batch_axis = declared_axis(output->name, op.inputs[0]);
      } else if (trace.outputs.contains(output->name)) {
        output->batch_axis = trace.outputs.at(output->name);
      } else if (!shape.empty()) {
        output->batch_axis = likely_axis(shape);
      }
    }
  }

  Graph& graph_;
  const BatchAxes& declared_;
  std::vector<Op*> undeclared_;
  Op* lead_ = nullptr;
};

}  // namespace

BatchAxes declared_batch_axes(const GraphDef& model, BatchAxes asked) {
  std::set<std::string_view> names;
  for (const auto* values : {&model.inputs, &model.outputs}) {
    for (const ValueDef& value : *values) {
      names.insert(value.name);
      if (!value.dims) continue;
      const auto symbol = std::ranges::find_if(*value.dims, is_batch_symbol);
      if (symbol != value.dims->end()) asked.emplace(value.name, symbol - value.dims->begin());
    }
  }
  for (const auto& [name, axis] : asked) {
    require(names.contains(name), "--batch-axis: the model has no input or output '{}'", name);
  }
  return asked;
}

std::optional<std::string> assign_batch_axes(Graph& graph, const BatchAxes& declared) {
  return Assigner(graph, declared).run();
}

}  // namespace quiltsim
