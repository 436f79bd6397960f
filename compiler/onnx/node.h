#pragma once

#include <set>

#include "compiler/graph/builder.h"
#include "compiler/onnx/constants.h"
#include "compiler/onnx/lengths.h"
#include "compiler/onnx/model_file.h"

namespace quiltsim {

/// What an ONNX name stands for: a tensor, a sequence of tensors, or nothing.
struct Value {
  Value() = default;
  Value(TensorId tensor) : tensor(tensor) {}  // NOLINT(google-explicit-constructor)
  static Value of_sequence(std::vector<TensorId> items);

  bool present() const { return tensor.valid() || sequence; }

  TensorId tensor;
  std::shared_ptr<const std::vector<TensorId>> sequence;
};

/// The outputs of a node, in ONNX's order.
struct ValueList : std::vector<Value> {
  using std::vector<Value>::vector;
  ValueList(TensorId tensor) : std::vector<Value>{tensor} {}  // NOLINT(google-explicit-constructor)
};

/// A shape that an input gives. An open axis has its bound there.
struct Extents {
  Shape shape;
  std::optional<Length> length;
};

/// What all the nodes of one import share.
class ImportState {
 public:
  explicit ImportState(const ImportOptions& options) : options(options) {}

  /// Counts these steps and bytes, and the ops added since the last call, against the limit on a
  /// model's size. Call it before any loop whose length a file can choose freely.
  void spend(int64_t steps, Bytes bytes = 0);

  /// The extent of an open axis as an int64 list of one, which Node::extents can recognise.
  TensorId open_extent(const Length& length, int64_t bound);

  const ImportOptions& options;
  Graph graph;
  Builder builder{graph};
  Constants constants{graph, options.given};
  Lengths lengths{builder};
  /// What the results of `open_extent` stand for: a length and its bound.
  std::map<TensorId, std::pair<Length, int64_t>> open_extents;
  /// NonZero and Compress take their inputs' values at compile time, and give no open axes.
  bool fixes_selections = false;
  std::map<TensorId, TensorId> selections;  ///< The places of each mask's nonzero elements.
  /// The codes of each type in a weight's bytes.
  std::map<std::pair<TensorId, DType>, TensorId> unpacked;
  std::map<std::string, int64_t> symbols;  ///< The symbolic dimensions of the inputs.
  /// For each variable, its value after the step and the node that gives it.
  std::map<TensorId, std::pair<TensorId, Stamp>> updates;
  std::vector<std::string> statistics;
  TensorId batch_number;  ///< The input that random ops seed from, once one has asked for it.

 private:
  int64_t steps_ = 0;
  size_t counted_ops_ = 0;
};

/// Checks an axis of a tensor of rank `rank`. Negative ones count from the end.
int axis_in(int64_t axis, int64_t rank);
AxisSet axes_in(const Shape& axes, int64_t rank);

TensorId store(Builder& builder, const TensorDef& tensor, const std::string& name);

/// An ONNX node as its operator's lowering sees it. It notes which inputs and attributes are
/// read, so that none can be ignored by mistake.
class Node {
 public:
  using GraphRunner = std::function<ValueList(const GraphDef&, const ValueList&)>;
  using AttributeView = std::map<std::string_view, const Attribute*>;

  Node(ImportState& state, const NodeDef& def, ValueList inputs, AttributeView attributes,
       int64_t opset, GraphRunner run);

  ImportState& state;
  Builder& builder;
  const int64_t opset;
  /// Imports a graph that sees the names around this node.
  const GraphRunner run;

  /// The shape that the model declares for the first output, or null.
  const std::vector<DeclaredExtent>* declared_result = nullptr;

  /// The outputs of another operator, with these inputs and this node's attributes.
  ValueList all_as(std::string_view kind, ValueList inputs);
  TensorId as(std::string_view kind, ValueList inputs) {
    return all_as(kind, std::move(inputs))[0].tensor;
  }

  /// The PyTorch function that it was exported from, if the file says.
  std::string source_function() const;

  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return def_.outputs.size(); }
  bool has(size_t k) const { return k < inputs_.size() && inputs_[k].present(); }
  bool wants(size_t k) const { return k < output_count() && !def_.outputs[k].empty(); }

  /// Input k, whatever it is.
  Value any(size_t k);
  TensorId input(size_t k);
  std::vector<TensorId> inputs();
  /// Input k, or else a scalar of the first input's type.
  TensorId input_or(size_t k, double otherwise);
  /// Input k, whose rank must lie in this range.
  TensorId input_of_rank(size_t k, int least, int most = kMaxRank);
  Shape shape(size_t k) { return builder.shape(input(k)); }
  DType type(size_t k) { return builder.type(input(k)); }
  int rank(size_t k) { return builder.rank(input(k)); }

  // Inputs whose values are needed at compile time. Integers here and in attributes are clamped
  // to just beyond any tensor's size, so that sums of them cannot overflow.
  const Tensor& value(size_t k);
  Shape integers(size_t k);
  /// As `integers`, for a shape that may have taken the extent of an open axis.
  Extents extents(size_t k);
  int64_t integer(size_t k);
  double real(size_t k);
  /// The value of input k if that is one element and a literal.
  std::optional<double> literal(size_t k);

  bool has(std::string_view name) const { return attributes_.contains(name); }
  void ignore(std::string_view name) { read_.emplace(name); }
  /// An attribute as the file has it. Without `otherwise` it is required.
  template <typename T>
  T get(std::string_view name, std::optional<T> otherwise = {}) {
    if (!has(name) && otherwise) return *otherwise;
    const T* found = std::get_if<T>(&attribute(name).value);
    require(found != nullptr, "the attribute '{}' has the wrong type", name);
    return *found;
  }
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {});
  Shape integers(std::string_view name, std::optional<Shape> otherwise = {});
  double real(std::string_view name, double otherwise) { return get<double>(name, otherwise); }
  bool flag(std::string_view name, bool otherwise = false) { return integer(name, otherwise) != 0; }
  /// A text attribute that must be one of `choices`. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  const GraphDef& graph(std::string_view name) {
    return *get<std::shared_ptr<const GraphDef>>(name);
  }
  /// The attribute "axis", as an axis of the first input.
  int axis(std::optional<int64_t> otherwise) {
    return axis_in(integer("axis", otherwise), rank(0));
  }
  /// A list that older opsets give as an attribute, and newer ones as input k.
  std::optional<Shape> list(std::string_view name, size_t k);

  /// Refuses the node if an input or attribute was never read.
  void require_all_read() const;

 private:
  const Attribute& attribute(std::string_view name);

  const NodeDef& def_;
  ValueList inputs_;
  std::vector<bool> used_;
  AttributeView attributes_;
  std::set<std::string, std::less<>> read_;
};

}  // namespace quiltsim
