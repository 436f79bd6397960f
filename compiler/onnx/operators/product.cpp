#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

ValueList gemm(Node& node) {
  Builder& builder = node.builder;
  const auto operand = [&](size_t k, std::string_view transposed) {
    const TensorId x = node.input_of_rank(k, 2, 2);
    return node.flag(transposed) ? builder.transpose(x, {1, 0}) : x;
  };
  const TensorId left = operand(0, "transA");
  const TensorId product = builder.matmul(left, operand(1, "transB"));
  if (node.opset < 7) node.ignore("broadcast");
  const double alpha = node.real("alpha", 1);
  const double beta = node.real("beta", 1);
  require(is_float(node.type(0)) || (alpha == std::trunc(alpha) && beta == std::trunc(beta)),
          "integer matrices need whole alpha and beta");
  const auto scaled = [](Val x, double factor) { return factor == 1 ? x : x * factor; };
  if (!node.any(2).present() || beta == 0) {
    if (alpha == 1) return product;
    return builder.map({product}, [&](const Vals& v) { return v[0] * alpha; });
  }
  const Shape shape = builder.shape(product);
  require(broadcast_shapes(shape, node.shape(2)) == shape, "a bias of shape {} does not suit {}",
          to_string(node.shape(2)), to_string(shape));
  return builder.map({product, node.input(2)},
                     [&](const Vals& v) { return scaled(v[0], alpha) + scaled(v[1], beta); });
}

/// A tensor with a label for each axis. The axes under an ellipsis get labels below 'A'.
struct Labelled {
  TensorId tensor;
  std::string labels;
};

bool contains(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

/// Replaces any ellipsis by labels for `hidden` axes, which line up from the right.
std::string spell_out(std::string term, int64_t hidden) {
  const size_t dots = term.find("...");
  if (dots != term.npos) term.erase(dots, 3);
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  require(std::ranges::all_of(term, is_letter), "the equation is malformed");
  for (char label = 0; dots != term.npos && label < hidden; ++label) term.insert(dots, 1, label);
  return term;
}

/// Multiplies one or two operands, and sums over the labels that `kept` lacks.
Labelled contract(Builder& builder, const std::vector<Labelled>& operands,
                  const std::string& kept) {
  std::string labels = kept;
  Shape extents(kept.size(), 1);
  std::vector<Access> reads;
  std::vector<TensorId> inputs;
  for (const auto& [tensor, own] : operands) {
    Access& read = reads.emplace_back();
    inputs.push_back(tensor);
    for (size_t dim = 0; dim < own.size(); ++dim) {
      if (!contains(labels, own[dim])) labels += own[dim];
      extents.resize(labels.size(), 1);
      const auto axis = static_cast<int32_t>(labels.find(own[dim]));
      const int64_t extent = builder.shape(tensor)[dim];
      extents[axis] = broadcast_shapes({extents[axis]}, {extent})[0];
      read.dims.push_back(extent == 1 ? Index{} : Index::of(axis));
    }
  }
  require(labels.size() <= kMaxRank, "the equation needs more than {} axes", kMaxRank);
  const AxisSet summed = axes_from(kept.size(), labels.size());
  const auto term = [&](const Vals& v) {
    const Val value = v.size() == 1 ? v[0] : v[0] * v[1];
    return summed.empty() ? value : call(Fn::ReduceSum, value).to(value.type());
  };
  const TensorId result = operands.size() == 2 && !summed.empty()
                              ? builder.compute({extents, summed, reads, op::Product{}}, inputs)[0]
                              : builder.compute(extents, summed, reads, inputs, term);
  return {squeeze(builder, result, summed), kept};
}

std::vector<Labelled> label_inputs(Node& node, std::string_view terms) {
  constexpr int64_t kMaxOperands = 64;
  const int64_t count = std::ranges::count(terms, ',') + 1;
  require(count == static_cast<int64_t>(node.input_count()) && count <= kMaxOperands,
          "the equation has {} terms for {} inputs; the limit is {}", count, node.input_count(),
          kMaxOperands);
  std::vector<Labelled> operands;
  for (const TensorId input : node.inputs()) {
    const std::string term(terms.substr(0, terms.find(',')));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const int rank = node.builder.rank(input);
    operands.push_back({input, spell_out(term, rank + 3 - std::ssize(term))});
    require(std::ssize(operands.back().labels) == rank, "the term '{}' does not suit rank {}", term,
            rank);
  }
  return operands;
}

std::string labels_of(std::span<const Labelled> operands) {
  std::string labels;
  for (const Labelled& operand : operands) labels += operand.labels;
  return labels;
}

/// Without a term for it, the result has the ellipsis and then the unrepeated letters in order.
std::string result_labels(std::optional<std::string> term, std::string used) {
  std::ranges::sort(used);
  if (!term) {
    term = "...";
    for (const char label : used) {
      if (label >= 'A' && std::ranges::count(used, label) == 1) *term += label;
    }
  }
  char hidden = 0;
  while (contains(used, hidden)) ++hidden;
  std::string labels = spell_out(*term, hidden);
  for (const char label : labels) {
    require(contains(used, label) && std::ranges::count(labels, label) == 1,
            "the equation's result has a repeated or unknown label");
  }
  return labels;
}

ValueList einsum(Node& node) {
  auto equation = node.get<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<Labelled> operands = label_inputs(node, equation.substr(0, arrow));
  const std::string result = result_labels(
      arrow == equation.npos ? std::nullopt : std::optional(equation.substr(arrow + 2)),
      labels_of(operands));
  if (operands.size() == 1) return contract(node.builder, operands, result).tensor;
  Labelled product = operands[0];
  for (size_t k = 1; k + 1 < operands.size(); ++k) {
    const std::string later = result + labels_of(std::span(operands).subspan(k + 1));
    std::string kept;
    for (const char label : product.labels + operands[k].labels) {
      if (contains(later, label) && !contains(kept, label)) kept += label;
    }
    product = contract(node.builder, {product, operands[k]}, kept);
  }
  return contract(node.builder, {product, operands.back()}, result).tensor;
}

}  // namespace

TensorId numpy_matmul(Builder& builder, TensorId left, TensorId right) {
  const bool is_row = builder.rank(left) == 1;
  const bool is_column = builder.rank(right) == 1;
  if (is_row) left = unsqueeze(builder, left, 0);
  if (is_column) right = unsqueeze(builder, right, 1);
  const TensorId product = builder.matmul(left, right);
  AxisSet added;
  if (is_row) added.add(builder.rank(product) - 2);
  if (is_column) added.add(builder.rank(product) - 1);
  return squeeze(builder, product, added);
}

Operators product_operators() {
  return {
      {"Einsum", einsum, "Operands are multiplied from left to right"},
      {"Gemm", gemm},
      {"MatMul",
       [](Node& node) -> ValueList {
         return numpy_matmul(node.builder, node.input(0), node.input(1));
       }},
  };
}

}  // namespace quiltsim
