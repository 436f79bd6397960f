#include "compiler/onnx/node.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/onnx/operators.h"
#include "compiler/onnx/recovery/fx_text.h"

namespace quiltsim {
namespace {

/// Functions and loops are expanded, so a small file can stand for any number of ops.
constexpr int64_t kMaxSteps = 500'000;
/// About the size of an op.
constexpr Bytes kBytesPerStep = 512;

int64_t clamped(int64_t value) { return std::clamp(value, -2 * kMaxElements, 2 * kMaxElements); }

Shape clamped(Shape values) {
  for (int64_t& value : values) value = clamped(value);
  return values;
}

}  // namespace

Value Value::of_sequence(std::vector<TensorId> items) {
  Value value;
  value.sequence = std::make_shared<const std::vector<TensorId>>(std::move(items));
  return value;
}

void ImportState::spend(int64_t steps, Bytes bytes) {
  for (; counted_ops_ < graph.ops.size(); ++counted_ops_, ++steps) {
    const Op& op = graph.ops[counted_ops_];
    const auto* stored = op.as<op::Stored>();
    bytes += std::ssize(op.origin.name) + std::ssize(op.inputs) * Bytes{sizeof(TensorId)} +
             (stored && stored->known ? std::ssize(stored->known->bytes) : 0);
  }
  steps_ += steps + bytes / kBytesPerStep;
  require(steps_ <= kMaxSteps, "the model expands to more than {} nodes and ops", kMaxSteps);
}

TensorId ImportState::open_extent(const Length& length, int64_t bound) {
  const TensorId extent = builder.reshape(builder.cast(lengths.extent(length), DType::I64), {1});
  constants.tag(extent);
  open_extents[extent] = {length, bound};
  return extent;
}

int axis_in(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} does not exist at rank {}", axis, rank);
  return static_cast<int>(floor_mod(axis, rank));
}

AxisSet axes_in(const Shape& axes, int64_t rank) {
  require(rank <= kMaxRank, "rank {} is above the limit of {}", rank, kMaxRank);
  AxisSet set;
  for (const int64_t axis : axes) set.add(axis_in(axis, rank));
  return set;
}

TensorId store(Builder& builder, const TensorDef& tensor, const std::string& name) {
  const DType type = type_of_code(tensor.type_code);
  op::Stored stored{.name = name, .source = tensor.source, .external = tensor.external};
  if (!tensor.external && element_count(tensor.shape) <= kSmallElements) {
    stored.known = std::make_shared<const Tensor>(tensor.source());
  }
  return builder.stored(std::move(stored), type, tensor.shape);
}

Node::Node(ImportState& state, const NodeDef& def, ValueList inputs, AttributeView attributes,
           int64_t opset, GraphRunner run)
    : state(state),
      builder(state.builder),
      opset(opset),
      run(std::move(run)),
      def_(def),
      inputs_(std::move(inputs)),
      used_(inputs_.size()),
      attributes_(std::move(attributes)) {
  if (opset < 6) ignore("consumed_inputs");  // Only ever a hint about memory.
}

ValueList Node::all_as(std::string_view kind, ValueList inputs) {
  Node inner(state, def_, std::move(inputs), attributes_, opset, run);
  ValueList outputs = find_operator(kind)->lower(inner);
  read_.merge(inner.read_);
  return outputs;
}

std::string Node::source_function() const { return parse_fx_call(def_.fx_node).function; }

Value Node::any(size_t k) {
  if (!has(k)) return {};
  used_[k] = true;
  return inputs_[k];
}

TensorId Node::input(size_t k) {
  require(has(k), "input {} is missing", k);
  require(inputs_[k].tensor.valid(), "input {} is a sequence, not a tensor", k);
  return any(k).tensor;
}

std::vector<TensorId> Node::inputs() {
  std::vector<TensorId> all = {input(0)};
  while (all.size() < input_count()) all.push_back(input(all.size()));
  return all;
}

TensorId Node::input_or(size_t k, double otherwise) {
  return has(k) ? input(k) : builder.scalar(type(0), otherwise);
}

TensorId Node::input_of_rank(size_t k, int least, int most) {
  if (rank(k) < least || rank(k) > most) {
    refuse("input {} has shape {}, but needs rank {}{}", k, to_string(shape(k)), least,
           most == least      ? ""
           : most == kMaxRank ? " or more"
                              : fmt::format(" to {}", most));
  }
  return input(k);
}

const Tensor& Node::value(size_t k) {
  const Tensor& tensor = state.constants.value(input(k));
  state.spend(0, tensor.size() * size_of(DType::I64));
  return tensor;
}

Shape Node::integers(size_t k) { return clamped(value(k).integers()); }

Extents Node::extents(size_t k) {
  if (state.open_extents.empty()) return {integers(k)};
  Extents result{state.constants.tagged_value(input(k)).integers()};
  for (int axis = 0; axis < std::ssize(result.shape); ++axis) {
    const std::optional<Constants::Tag> tag = state.constants.tag_of(result.shape[axis]);
    if (!tag) continue;
    if (result.length) refuse_open_axis();
    auto [length, bound] = state.open_extents.at(tag->tensor);
    length.axis = axis;
    result.length = tag->cap < bound ? state.lengths.capped(length, tag->cap) : length;
    result.shape[axis] = std::max(std::min(bound, tag->cap), kLeastBound);
  }
  result.shape = clamped(result.shape);
  return result;
}

int64_t Node::integer(size_t k) {
  real(k);  // Checks the size.
  return integers(k)[0];
}

double Node::real(size_t k) {
  require(element_count(shape(k)) == 1, "input {} has shape {}, but must be one number", k,
          to_string(shape(k)));
  return value(k).reals()[0];
}

std::optional<double> Node::literal(size_t k) {
  if (element_count(shape(k)) != 1 || !state.constants.is_literal(input(k))) return std::nullopt;
  return real(k);
}

const Attribute& Node::attribute(std::string_view name) {
  require(has(name), "the attribute '{}' is missing", name);
  ignore(name);
  return *attributes_.at(name);
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> otherwise) {
  return clamped(get(name, otherwise));
}

Shape Node::integers(std::string_view name, std::optional<Shape> otherwise) {
  return clamped(get(name, std::move(otherwise)));
}

std::string_view Node::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) {
  const auto text = get<std::string>(name, std::string(*choices.begin()));
  const auto* const found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    refuse("{} '{}' is not supported; it can be {}", name, text, fmt::join(choices, ", "));
  }
  return *found;
}

std::optional<Shape> Node::list(std::string_view name, size_t k) {
  if (has(k)) return integers(k);
  if (has(name)) return integers(name);
  return std::nullopt;
}

void Node::require_all_read() const {
  for (const auto& [name, attribute] : attributes_) {
    require(read_.contains(name), "the attribute '{}' is not supported at opset {}", name, opset);
  }
  for (size_t k = 0; k < inputs_.size(); ++k) {
    require(used_[k] || !has(k), "input {} is not supported at opset {}", k, opset);
  }
}

}  // namespace quiltsim
