#pragma once

#include <unordered_map>

#include "compiler/onnx/import.h"

namespace quiltsim {

/// Tensors up to this size count as small: their values are kept at hand and are cheap to fold.
inline constexpr int64_t kSmallElements = 1024;

/// Finds the values of tensors of a growing graph, for the operators that need them to compile.
class Constants {
 public:
  Constants(const Graph& graph, const std::map<std::string, Tensor>& given)
      : graph_(graph), given_(given) {}

  /// Evaluates whatever the tensor depends on. Inputs among that become fixed.
  const Tensor& value(TensorId tensor);

  /// What a tag stands for: the value of a tagged tensor, or `cap` if that is less.
  struct Tag {
    TensorId tensor;
    int64_t cap = kMaxElements;
  };
  /// Gives the one int64 of this tensor a number that stands for it, as its value is not known yet.
  void tag(TensorId tensor);
  std::optional<Tag> tag_of(int64_t number) const;
  /// As `value`, but it may hold tags. Ops can move and cap those, and nothing more.
  const Tensor& tagged_value(TensorId tensor);
  /// Whether the tensor's value cannot be found without that of a tagged one.
  bool needs_tagged_value(TensorId tensor);

  bool needs_inputs(TensorId tensor);

  /// Whether the tensor follows from small constants alone, and from no input or weight.
  bool is_literal(TensorId tensor);

  const Op& producer(TensorId tensor);
  /// The tensor that this one is a reshape of, or itself.
  TensorId before_reshapes(TensorId tensor);

  const std::vector<FixedInput>& fixed_inputs() const { return fixed_inputs_; }

 private:
  struct Facts {
    int32_t producer = -1;
    bool literal = false;
    bool needs_inputs = false;
    bool follows_tag = false;
  };

  void catch_up();
  bool has_tags(const Tensor& tensor) const;
  Tensor tagged(const Tag& tag, const Shape& shape);
  std::optional<Tag> capped_tag(const Op& op, const std::vector<Tensor>& inputs) const;
  void evaluate_op(const Op& op);
  Tensor fix(const op::Input& input, TensorId tensor);

  const Graph& graph_;
  const std::map<std::string, Tensor>& given_;
  Table<TensorId, Facts> facts_;
  int32_t seen_ops_ = 0;
  std::unordered_map<int32_t, Tensor> values_;
  std::vector<Tag> tags_;
  double spent_ = 0;
  std::vector<FixedInput> fixed_inputs_;
};

}  // namespace quiltsim
