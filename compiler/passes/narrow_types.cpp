#include "compiler/passes/narrow_types.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/graph/patterns.h"
#include "compiler/passes/operand_trace.h"
#include "compiler/passes/quantise.h"

namespace quiltsim {
namespace {

/// The dimensions of a read that only `axes` move; or with none, those that they move at all.
AxisSet dims_along(const Access& access, AxisSet axes) {
  AxisSet only, partly;
  for (int dim = 0; dim < std::ssize(access.dims); ++dim) {
    const AxisSet moving = access.axes_of(access.dims[dim]);
    if (!(moving & axes).empty()) ((moving - axes).empty() ? only : partly).add(dim);
  }
  return only.empty() ? partly : only;
}

/// The longest of `dims`, and of equals the first: a filter's channels, and not its window.
int main_dim(AxisSet dims, const Shape& shape) {
  auto best = static_cast<int>(shape.size()) - 1;
  for (int dim = best; dim >= 0; --dim) {
    if (dims.has(dim) && (!dims.has(best) || shape[dim] >= shape[best])) best = dim;
  }
  return best;
}

int summed_dim(const Graph& graph, const Op& product, int k) {
  const op::Compute& compute = *product.as<op::Compute>();
  Access read = compute.reads[k];
  simplify(read, compute.extents);
  return main_dim(dims_along(read, compute.reduced), graph.shape(product.inputs[k]));
}

class Narrower {
 public:
  Narrower(Graph& graph, const TypeChoice& choice)
      : graph_(graph),
        builder_(graph),
        choice_(choice),
        operands_(choice.precision && is_narrow(*choice.precision) ? choice.precision
                                                                   : std::nullopt),
        weights_(choice.weights ? choice.weights : operands_),
        variables_(variables_of(graph)),
        readers_(read_counts_of(graph)),
        on_tiles_(graph.ops.size()) {}

  void run() {
    survey();
    size_t position = 0;
    for (Op& op : std::exchange(graph_.ops, {})) {
      builder_.follow(op);
      for (const int k : {0, 1}) {
        if (on_tiles_[position].has(k)) op.inputs[k] = on_tiles(op, k);
      }
      ++position;
      const auto weight = op.outputs.empty() ? stored_.end() : stored_.find(op.outputs[0]);
      const auto input = op.outputs.empty() ? inputs_.end() : inputs_.find(op.outputs[0]);
      if (input != inputs_.end()) {
        quantise_on_host(builder_, *op.as<op::Input>(), TensorInfo(graph_.tensors[op.outputs[0]]),
                         input->second);
        graph_.ops.back().outputs = op.outputs;
      } else if (weight == stored_.end() || !weight->second) {
        graph_.ops.push_back(std::move(op));
      } else {
        store(op, *weight->second);
      }
    }
  }

 private:
  void survey() {
    const OperandTrace trace(graph_);
    Patterns keep("--keep", choice_.keep);
    for (size_t position = 0; position < graph_.ops.size(); ++position) {
      const Op& op = graph_.ops[position];
      const bool kept = keep.match(op.origin.name) || graph_.idiom(op) == Idiom::Positions;
      const int operands = contraction_of(graph_, op) ? 2 : is_lookup(op) ? 1 : 0;
      for (int k = 0; k < operands; ++k) {
        if (!can_narrow(op.inputs[k])) continue;
        const Read read = trace.source(op, k);
        const auto* stored = trace.maker(read.tensor).as<op::Stored>();
        if (stored && variables_[read.tensor] && !kept) require_trainable(op, *stored);
        if (stored && !variables_[read.tensor]) {
          note_weight(op, read, *stored, kept);
        } else if (operands_ && operands == 2 && !kept && !note_input(op, read, trace, k)) {
          on_tiles_[position].add(k);
        }
      }
    }
    keep.require_all_used("nodes");
  }

  /// What stayed fp32 in a graph of 16 bits would be ruined by fewer too.
  bool can_narrow(TensorId tensor) const {
    const DType type = graph_.type(tensor);
    return is_half(type) || (type == DType::F32 && choice_.precision.value_or(type) == DType::F32);
  }

  void require_trainable(const Op& op, const op::Stored& weight) const {
    require(weights_ == operands_,
            "node '{}' trains '{}', which must be stored in fp16, bf16 or fp32, by --precision; "
            "for --weights {}, --freeze it or --keep the node",
            op.origin.name, weight.name, name_of(choice_.weights.value_or(DType::F32)));
  }

  /// The first reader decides how a weight is stored, unless any is kept.
  void note_weight(const Op& op, const Read& read, const op::Stored& stored, bool kept) {
    if (kept) stored_[read.tensor].reset();
    const Shape& shape = graph_.shape(read.tensor);
    const DType type = graph_.type(read.tensor);
    // Operators make tables of their own, which are no weights.
    const bool is_table = shape.size() > 1 && !stored.name.empty();
    if (!weights_ || weights_ == type || shape.empty() || (is_lookup(op) && !is_table)) return;
    require(bits_of(*weights_) <= bits_of(type),
            "node '{}' computes in {}, so its weights can take that or a narrower type, but not {}",
            op.origin.name, name_of(type), name_of(*weights_));
    const AxisSet reduced = op.as<op::Compute>()->reduced;
    const AxisSet dims =
        dims_along(read.access, is_lookup(op) ? AxisSet::first(kMaxRank) - reduced : reduced);
    stored_.try_emplace(read.tensor,
                        quantisation_for(*weights_, shape, dims, main_dim(dims, shape)));
  }

  /// A block float is a way to store numbers, so the host sends an input in it if only this product
  /// reads that input.
  bool note_input(const Op& op, const Read& read, const OperandTrace& trace, int k) {
    const Shape& shape = graph_.shape(read.tensor);
    if (traits(*operands_).block == 0 || !trace.maker(read.tensor).as<op::Input>() ||
        element_count(shape) == 0 || shape.empty() || !can_narrow(read.tensor))
      return false;
    for (TensorId tensor = op.inputs[k];; tensor = trace.maker(tensor).inputs[0]) {
      if (readers_[tensor] != 1) return false;
      if (tensor == read.tensor) break;
    }
    const int dim = main_dim(dims_along(read.access, op.as<op::Compute>()->reduced), shape);
    inputs_[read.tensor] = quantisation_for(*operands_, shape, AxisSet::of(dim), dim);
    return true;
  }

  void store(const Op& op, const Quantisation& quantisation) {
    const TensorInfo tensor = graph_.tensors[op.outputs[0]];
    op::Stored stored = *op.as<op::Stored>();
    stored.known = nullptr;
    if (is_narrow(quantisation.type)) {
      quantise_on_host(builder_, stored, tensor, quantisation);
    } else {
      builder_.cast(builder_.stored(stored, quantisation.type, tensor.shape), tensor.type);
    }
    graph_.ops.back().outputs = op.outputs;
  }

  /// Products that run side by side and sum along the same dimension share one copy.
  TensorId on_tiles(const Op& op, int k) {
    TensorId& copy =
        copies_[{op.inputs[k], summed_dim(graph_, op, k), op.site.pass, op.site.segment}];
    if (!copy.valid()) copy = quantise_operand(builder_, op, k, *operands_);
    return copy;
  }

  Graph& graph_;
  Builder builder_;
  const TypeChoice& choice_;
  const std::optional<DType> operands_, weights_;
  const Table<TensorId, bool> variables_;
  Table<TensorId, int32_t> readers_;
  std::vector<AxisSet> on_tiles_;  ///< For each op, the operands that the tiles quantise.
  std::map<TensorId, std::optional<Quantisation>> stored_;
  std::map<TensorId, Quantisation> inputs_;
  std::map<std::tuple<TensorId, int, Pass, int32_t>, TensorId> copies_;
};

}  // namespace

std::optional<DType> float_type(const TypeChoice& choice, const Graph& graph,
                                const Machine& machine) {
  if (!choice.precision || !is_narrow(*choice.precision)) return choice.precision;
  const bool has_bf16 = std::ranges::count(graph.tensors, DType::BF16, &TensorInfo::type) > 0;
  return has_bf16 || machine.has_bf16() ? DType::BF16 : DType::F16;
}

TensorId quantise_operand(Builder& builder, const Op& product, int k, DType type) {
  const int dim = summed_dim(builder.graph(), product, k);
  const TensorId operand = product.inputs[k];
  return quantise_on_tiles(builder, operand,
                           quantisation_for(type, builder.shape(operand), AxisSet::of(dim), dim));
}

void narrow_products(Graph& graph, const TypeChoice& choice) {
  // What the model has quantised stays as it is.
  fuse_decoding(graph);
  if (choice.weights || !choice.keep.empty() || is_narrow(choice.precision.value_or(DType::F32))) {
    Narrower(graph, choice).run();
    fuse_decoding(graph);
  }
}

}  // namespace quiltsim
