#include <algorithm>
#include <cctype>

#include "compiler/onnx/recovery/folds.h"
#include "compiler/onnx/recovery/fx_text.h"
#include "compiler/onnx/recovery/recovery.h"

namespace quiltsim {
namespace {

/// A parameter, buffer or constant of the exported model.
struct State : StateEntry {
  bool found = false;  ///< Some tensor of the file stands for it.

  bool is_parameter() const { return role == TensorRole::Parameter; }
  std::string leaf() const { return target.substr(target.rfind('.') + 1); }
  std::string owner() const { return target.substr(0, target.rfind('.') + 1); }
};

std::string without_digits(std::string name) {
  std::erase_if(name, [](unsigned char letter) { return std::isdigit(letter); });
  return name;
}

/// The exporter's name for a value inside the translation of one call.
bool is_inner_name(std::string_view name) { return unnumbered(name) == "val"; }

/// The channels that a bias of this node would have, or 0 if it has one or takes none.
int64_t missing_bias_size(const NodeDef& node, const Shape& weight) {
  const auto attribute = [&](std::string_view name, int64_t otherwise) {
    const auto found = node.attributes.find(name);
    const auto* value =
        found == node.attributes.end() ? nullptr : std::get_if<int64_t>(&found->second.value);
    return value ? std::clamp<int64_t>(*value, 0, 1 << 20) : otherwise;
  };
  if (node.inputs.size() != 2 || weight.size() < 2) return 0;
  if (node.kind == "Gemm") return weight[attribute("transB", 0) != 0 ? 0 : 1];
  if (node.kind == "ConvTranspose") return weight[1] * attribute("group", 1);
  return node.kind == "Conv" ? weight[0] : 0;
}

/// Each node's text names the state that it read in PyTorch, whatever initializer it reads now.
class Binder {
 public:
  explicit Binder(const GraphDef& graph) : graph_(graph), editor_(graph) {
    for (const StateEntry& entry : parse_signature(graph.signature)) states_.push_back({entry});
    for (State& state : states_)
      by_placeholder_[state.placeholder] = by_target_[state.target] = &state;
    for (const NodeDef& node : graph.nodes) calls_.push_back(parse_fx_call(node.fx_node));
  }

  Recovery run() && {
    for (const std::vector<Slot>& slots : slots_by_call()) bind_call(slots);
    for (const auto& [state, slots] : loose_) share_out(*state, slots);
    for (const auto& [name, slots] : others_) note_sources(name, slots);
    for (const auto& [name, slots] : others_) judge(*editor_.initializer(name), slots);
    for (const State& state : states_) account_for(state);
    return {std::move(editor_).finish(), std::move(records_)};
  }

 private:
  const TensorDef& tensor_at(Slot slot) const {
    return *editor_.initializer(editor_.read_at(slot));
  }

  static State* find(const std::map<std::string, State*>& states, const std::string& name) {
    const auto found = states.find(name);
    return found == states.end() ? nullptr : found->second;
  }

  std::vector<std::string> folded_from(const std::string& name) const {
    const auto found = graph_.folded_from.find(name);
    return parse_names(found == graph_.folded_from.end() ? "" : found->second);
  }

  std::vector<State*> sources_of(const std::string& name) const {
    std::vector<State*> sources;
    for (const std::string& source : folded_from(name)) {
      if (State* state = find(by_target_, source)) sources.push_back(state);
    }
    return sources;
  }

  /// The state whose values a slot reads, as they are or rearranged within the call.
  State* state_at(Slot slot) const {
    const std::string& name = editor_.read_at(slot);
    if (State* state = find(by_target_, name)) return state;
    const std::vector<State*> sources = sources_of(name);
    return is_inner_name(name) && sources.size() == 1 ? sources[0] : nullptr;
  }

  bool is_lost(const State& state) const {
    return !state.found && !editor_.initializer(state.target);
  }

  /// The reads of initializers by the nodes of each call, in the order of its operands.
  std::vector<std::vector<Slot>> slots_by_call() const {
    std::vector<std::vector<Slot>> groups;
    std::map<std::string_view, size_t> places;
    for (size_t k = 0; k < graph_.nodes.size(); ++k) {
      const NodeDef& node = graph_.nodes[k];
      const size_t place = node.fx_node.empty()
                               ? groups.size()
                               : places.emplace(node.fx_node, groups.size()).first->second;
      groups.resize(std::max(groups.size(), place + 1));
      std::vector<Slot>& slots = groups[place];
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        const bool leads = calls_[k].function == "addmm" && input == 2;
        if (editor_.initializer(node.inputs[input]))
          slots.insert(leads ? slots.begin() : slots.end(), {k, input});
      }
    }
    std::erase_if(groups, [](const auto& slots) { return slots.empty(); });
    return groups;
  }

  void bind_call(std::vector<Slot> slots) {
    std::vector<State*> wanted;
    for (const std::string& operand : calls_[slots[0].node].operands) {
      if (State* state = find(by_placeholder_, operand)) wanted.push_back(state);
    }
    std::map<std::string, State*> bound;
    const auto match = [&](auto suits) {
      std::erase_if(wanted, [&](State* state) {
        const auto slot =
            std::ranges::find_if(slots, [&](Slot each) { return suits(each, state); });
        if (slot == slots.end()) return false;
        bind(*slot, *bound.insert_or_assign(editor_.read_at(*slot), state).first->second);
        slots.erase(slot);
        return true;
      });
    };
    match([&](Slot slot, const State* state) { return editor_.read_at(slot) == state->target; });
    match([&](Slot slot, const State* state) { return state_at(slot) == state; });
    match([&](Slot slot, const State*) { return state_at(slot) != nullptr; });
    for (const Slot slot : slots) {
      if (State* again = find(bound, editor_.read_at(slot))) {
        bind(slot, *again);
      } else if (holds_floats(tensor_at(slot))) {
        set_aside(slot);
      }
    }
  }

  void bind(Slot slot, State& state) {
    state.found = true;
    const TensorDef& tensor = tensor_at(slot);
    if (!holds_floats(tensor)) return;
    const bool is_fold = !by_target_.contains(tensor.name);
    const bool turned =
        is_fold && calls_[slot.node].function == "linear" && tensor.shape.size() == 2;
    const TensorDef values = turned ? transposed(tensor) : tensor;
    const std::string& name = initializer_for(state, values);
    turned ? editor_.rewire_transposed(slot, name) : editor_.rewire(slot, name);
  }

  const std::string& initializer_for(const State& state, const TensorDef& values) {
    std::map<Shape, std::string>& forms = forms_[&state];
    const TensorDef* own = editor_.initializer(state.target);
    if (own) forms[own->shape] = own->name;
    std::string& name = forms[values.shape];
    if (name.empty()) editor_.add(name = editor_.unused_name(state.target), values);
    records_[name].role = state.role;
    if (forms.size() > 1 && state.is_parameter()) {
      doubt(name, Doubt::Open, "the exporter stored a rearranged copy of this parameter");
    }
    return name;
  }

  /// For a slot that no operand of its call accounts for.
  void set_aside(Slot slot) {
    const TensorDef& tensor = tensor_at(slot);
    State* const state = find(by_target_, tensor.name);
    const FxCall& call = calls_[slot.node];
    if (!state) return others_[tensor.name].push_back(slot);
    if (call.result.empty() || (!tensor.shape.empty() && reads_through_identity(call))) {
      return loose_[state].push_back(slot);
    }
    // A constant that happened to equal this state.
    const std::string name = editor_.unused_name(fmt::format("constant_{}", slot.node));
    editor_.add(name, tensor);
    editor_.rewire(slot, name);
    records_[name].role = TensorRole::Constant;
  }

  bool reads_through_identity(const FxCall& call) const {
    return std::ranges::any_of(call.operands, [&](const std::string& operand) {
      return may_be_identity(operand) && has_vanished(operand);
    });
  }

  bool has_vanished(const std::string& result) const {
    return !editor_.is_taken(result) && std::ranges::count(calls_, result, &FxCall::result) == 0;
  }

  /// For readers with no record, such as the nodes that the optimiser rewrote. Equal tensors are
  /// merged under the first of their names and tied ones under the last, so only the parameters
  /// after `first` can be merged into it.
  void share_out(State& first, const std::vector<Slot>& slots) {
    std::vector<State*> owners;
    if (!first.found) owners.push_back(&first);
    bool has_rivals = false;
    for (State* state = &first + 1; state != states_.data() + states_.size(); ++state) {
      if (!is_lost(*state) || state->role != first.role || state->leaf() != first.leaf()) continue;
      has_rivals = true;
      if (without_digits(state->target) == without_digits(first.target)) owners.push_back(state);
    }
    const bool settled = owners.size() == slots.size() || (slots.size() == 1 && !first.found);
    for (size_t k = 0; k < slots.size(); ++k) {
      State& owner = settled ? *owners[k] : first;
      bind(slots[k], owner);
      restore_bias(slots[k], owner);
    }
    if (!settled && has_rivals && first.is_parameter()) {
      doubt(first.target, Doubt::Open, "the exporter may have merged other parameters into it");
    }
  }

  /// The optimiser drops a bias of zeros.
  void restore_bias(Slot slot, const State& weight) {
    State* const bias = find(by_target_, weight.owner() + "bias");
    const TensorDef& tensor = tensor_at(slot);
    const Shape shape = {missing_bias_size(graph_.nodes[slot.node], tensor.shape)};
    if (!bias || editor_.initializer(bias->target) || weight.leaf() != "weight" ||
        slot.input != 1 || shape[0] == 0) {
      return;
    }
    const auto zeros = [shape, type = type_of_code(tensor.type_code)] {
      return Tensor(type, shape);
    };
    bias->found = true;
    editor_.rewire({slot.node, 2}, initializer_for(*bias, {"", tensor.type_code, shape, zeros}));
  }

  void note_sources(const std::string& name, const std::vector<Slot>& slots) {
    for (State* state : sources_of(name)) state->found = true;
    if (slots.size() > 1 && !is_inner_name(name) && !std::ranges::all_of(slots, [&](Slot slot) {
          return std::ranges::count(calls_[slot.node].operands, name) > 0;
        })) {
      merged_folds_.insert(name);
    }
  }

  bool any_parameter_is_lost() const {
    return std::ranges::any_of(
        states_, [&](const State& state) { return state.is_parameter() && is_lost(state); });
  }

  /// For a tensor that is not named after any state.
  void judge(const TensorDef& tensor, const std::vector<Slot>& slots) {
    std::vector<std::string> steps = folded_from(tensor.name);
    steps.push_back(tensor.name);
    std::erase_if(steps, [&](const std::string& step) {
      return is_inner_name(step) || by_target_.contains(step);
    });
    std::vector<State*> sources = sources_of(tensor.name);
    // Within one call, a parameter that is also read whole gave only its shape or type.
    std::erase_if(sources, [&](const State* state) {
      return !state->is_parameter() || (steps.empty() && forms_.contains(state));
    });
    if (!sources.empty()) return judge_fold(tensor, steps, sources);
    const bool has_record = !calls_[slots[0].node].result.empty();
    if (!tensor.shape.empty() && !graph_.folded_from.contains(tensor.name) &&
        (!has_record || any_parameter_is_lost())) {
      return doubt(tensor.name, Doubt::Guess, "the export does not say where it comes from");
    }
    records_[tensor.name].role = TensorRole::Constant;
  }

  void judge_fold(const TensorDef& tensor, const std::vector<std::string>& steps,
                  const std::vector<State*>& sources) {
    records_[tensor.name].role = TensorRole::Parameter;
    const auto is_read_whole = [&](const State* state) { return forms_.contains(state); };
    if (is_one_to_one(tensor, steps) && std::ranges::none_of(sources, is_read_whole) &&
        !(merged_folds_.contains(tensor.name) && any_parameter_is_lost())) {
      return;
    }
    doubt(tensor.name, Doubt::Open,
          fmt::format("the exporter computed it from the parameter '{}'", sources[0]->target));
  }

  void account_for(const State& state) {
    if (editor_.initializer(state.target)) records_[state.target].role = state.role;
    if (!is_lost(state)) return;
    const auto is_rewritten_layer = [](const NodeDef& node) {
      return node.fx_node.empty() && (node.kind.starts_with("Conv") || node.kind == "Gemm");
    };
    if (state.leaf() == "running_mean" && std::ranges::any_of(graph_.nodes, is_rewritten_layer)) {
      doubt(state.target, Doubt::Open, "the exporter folded its batch norm into another layer");
    } else if (state.is_parameter() && !may_be_alias(state) && arithmetic_has_vanished()) {
      doubt(state.target, Doubt::Open, "the exporter may have removed it, as it removes x * 1");
    } else if (state.is_parameter()) {
      doubt(state.target, Doubt::Guess, "it has no tensor, so it is taken to be tied or unused");
    }
  }

  bool may_be_alias(const State& state) const {
    return std::any_of(&state, states_.data() + states_.size(), [&](const State& later) {
      return later.found && later.leaf() == state.leaf();
    });
  }

  bool arithmetic_has_vanished() const {
    const auto is_gone = [&](const std::string& operand) {
      const std::string_view function = unnumbered(operand);
      return (function == "mul" || function == "div" || function == "add" || function == "sub") &&
             has_vanished(operand);
    };
    return std::ranges::any_of(
        calls_, [&](const FxCall& call) { return std::ranges::any_of(call.operands, is_gone); });
  }

  void doubt(const std::string& name, Doubt doubt, std::string reason) {
    records_[name].doubt = doubt;
    records_[name].reason = std::move(reason);
  }

  const GraphDef& graph_;
  GraphEditor editor_;
  std::vector<State> states_;
  std::map<std::string, State*> by_placeholder_, by_target_;
  std::vector<FxCall> calls_;  ///< For each node.
  /// The initializers that stand for each state, by shape.
  std::map<const State*, std::map<Shape, std::string>> forms_;
  std::map<State*, std::vector<Slot>> loose_;        ///< Reads of state that no call explains.
  std::map<std::string, std::vector<Slot>> others_;  ///< Reads of folds and constants.
  std::set<std::string> merged_folds_;               ///< Some reader knew them by another name.
  TensorRecords records_;
};

}  // namespace

Recovery recover_from_signature(const GraphDef& graph) { return Binder(graph).run(); }

}  // namespace quiltsim
