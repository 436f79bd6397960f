#include "compiler/graph/evaluate.h"

#include <algorithm>

#include "compiler/graph/expand.h"

namespace quiltsim {
namespace {

/// Visits the points of an iteration space row by row.
class Walker {
 public:
  Walker(const op::Compute& compute, const std::vector<Tensor>& inputs)
      : compute_(compute),
        inputs_(inputs),
        rows_(row_shape(compute.extents, compute.reduced)),
        within_(row_shape(compute.extents, AxisSet::first(kMaxRank) - compute.reduced)),
        row_(rows_.size()) {
    size_t digits = 0;
    for (const Access& read : compute.reads) digits = std::max(digits, read.digits.size());
    point.resize(kMaxRank + digits);
  }

  bool next_row() {
    ++row_number;
    return advance(row_, rows_);
  }

  void go_to(const Shape& step) {
    for (size_t axis = 0; axis < row_.size(); ++axis) point[axis] = row_[axis] + step[axis];
  }

  template <typename Visit>
  void sweep(Visit visit) {
    Shape step(row_.size());
    do {
      go_to(step);
      visit();
    } while (advance(step, within_));
  }

  bool present(size_t k) {
    compute_.reads[k].complete(point);
    return std::ranges::all_of(compute_.reads[k].guards, [&](const Guard& guard) {
      const int64_t value = guard.index.at(point);
      return value >= 0 && value < guard.size;
    });
  }

  DType type(size_t k) const { return inputs_[k].type; }

  Scalar read(size_t k) {
    const Access& access = compute_.reads[k];
    if (!present(k)) return access.fill;
    int64_t flat = 0;
    for (size_t dim = 0; dim < access.dims.size(); ++dim) {
      flat = flat * inputs_[k].shape[dim] + access.dims[dim].at(point);
    }
    return inputs_[k].at(flat);
  }

  /// The second read, as a position along `axis`.
  int64_t read_index(int axis) {
    const int64_t size = compute_.extents[axis];
    const int64_t index = read(1).integer;
    require(index >= -size && index < size, "index {} is outside {} to {}", index, -size, size - 1);
    return floor_mod(index, size);
  }

  int64_t flat_point() const {
    int64_t flat = 0;
    for (size_t axis = 0; axis < row_.size(); ++axis) {
      flat = flat * compute_.extents[axis] + point[axis];
    }
    return flat;
  }

  Shape point;
  int64_t row_number = 0;

 private:
  const op::Compute& compute_;
  const std::vector<Tensor>& inputs_;
  Shape rows_, within_, row_;
};

/// Floats accumulate in double precision and round once.
Scalar combine(Fn reduction, DType type, Scalar total, Scalar value) {
  const DType wide = is_float(type) ? DType::F64 : type;
  return apply(combiner_of(reduction), wide, wide, total, value);
}

void evaluate_row(const Expr& expr, const std::vector<int>& depths, Walker& walker,
                  std::vector<Tensor>& outputs) {
  std::vector<Scalar> values(expr.nodes.size());
  const int deepest = std::ranges::max(depths);
  for (size_t k = 0; k < values.size(); ++k) {
    const ExprNode& node = expr.nodes[k];
    values[k] = is_reduction(node.fn) ? identity_of(node.fn, node.type) : node.constant;
  }
  for (int depth = 0; depth <= deepest; ++depth) {
    walker.sweep([&] {
      for (size_t k = 0; k < values.size(); ++k) {
        const auto& [fn, type, args, constant] = expr.nodes[k];
        if (is_reduction(fn)) {
          if (depths[k] == depth + 1) values[k] = combine(fn, type, values[k], values[args[0]]);
          if (depths[k] == depth) values[k] = cast(values[k], type, type);
        } else if (fn == Fn::Load) {
          values[k] = walker.read(args[0]);
        } else if (depths[k] <= depth) {
          values[k] = evaluate(expr, k, values);
        }
      }
      for (size_t k = 0; depth == deepest && k < outputs.size(); ++k) {
        const auto [node, per_row] = expr.results[k];
        outputs[k].set(per_row ? walker.row_number : walker.flat_point(), values[node]);
      }
    });
  }
}

Scalar decoded(const op::Product& product, int operand, DType sums, Walker& walker) {
  const DType wide = is_float(sums) ? DType::F64 : sums;
  const auto read = [&](int k) { return cast(walker.read(k), walker.type(k), wide); };
  const auto [zero_point, scale] = coding_of(product.codings, operand);
  Scalar value = read(operand);
  if (zero_point) value = apply(Fn::Sub, wide, wide, value, read(*zero_point));
  return scale ? apply(Fn::Mul, wide, wide, value, read(*scale)) : value;
}

Scalar evaluate_row(const op::Compute& compute, DType type, Walker& walker) {
  Scalar total;
  if (const auto* gather = std::get_if<op::Gather>(&compute.body)) {
    walker.go_to(Shape(compute.extents.size()));
    walker.point[gather->axis] = walker.read_index(gather->axis);
    return cast(walker.read(0), walker.type(0), type);
  }
  if (const auto* scatter = std::get_if<op::Scatter>(&compute.body)) {
    total = identity_of(scatter->reduction, type);
    walker.sweep([&] {
      if (walker.read_index(scatter->axis) != walker.point[scatter->axis]) return;
      total = combine(scatter->reduction, type, total, walker.read(0));
    });
  } else if (const auto* product = std::get_if<op::Product>(&compute.body)) {
    walker.sweep([&] {
      const Scalar left = decoded(*product, 0, type, walker);
      const Scalar term =
          combine(Fn::ReduceProduct, type, left, decoded(*product, 1, type, walker));
      total = combine(Fn::ReduceSum, type, total, term);
    });
  } else {
    walker.go_to(Shape(compute.extents.size()));
    for (size_t k = 0; k < compute.reads.size(); ++k) {
      if (walker.present(k)) total = walker.read(k);
    }
  }
  return total;
}

void evaluate_compute(const op::Compute& compute, const std::vector<Tensor>& inputs,
                      std::vector<Tensor>& outputs) {
  Walker walker(compute, inputs);
  const auto* expr = std::get_if<Expr>(&compute.body);
  const std::vector<int> depths = expr ? sweep_depths(*expr) : std::vector<int>{};
  do {
    if (expr) {
      evaluate_row(*expr, depths, walker, outputs);
    } else {
      outputs[0].set(walker.row_number, evaluate_row(compute, outputs[0].type, walker));
    }
  } while (walker.next_row());
}

std::vector<Tensor> evaluate_expansion(const Op& op, const std::vector<Tensor>& inputs) {
  Graph graph;
  Builder builder(graph);
  std::vector<TensorId> ids;
  for (const Tensor& input : inputs) ids.push_back(builder.constant(input));
  const std::vector<TensorId> results = expand(builder, op.body, ids);
  ensure(!results.empty(), "{} is not a function of its inputs", op.origin.name);
  Table<TensorId, Tensor> values(graph.tensors.size());
  const auto look_up = [&](const std::vector<TensorId>& tensors) {
    std::vector<Tensor> found;
    for (const TensorId tensor : tensors) found.push_back(values[tensor]);
    return found;
  };
  for (const Op& part : graph.ops) {
    std::vector<Tensor> outputs = evaluate(graph, part, look_up(part.inputs));
    for (size_t k = 0; k < outputs.size(); ++k) values[part.outputs[k]] = std::move(outputs[k]);
  }
  return look_up(results);
}

}  // namespace

std::vector<Tensor> evaluate(const Graph& graph, const Op& op, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs;
  for (const TensorId output : op.outputs) {
    outputs.emplace_back(graph.type(output), graph.shape(output));
  }
  if (const auto* stored = op.as<op::Stored>()) {
    if (stored->source) outputs[0].bytes = convert(stored->source(), outputs[0].type).bytes;
  } else if (op.as<op::Reshape>()) {
    outputs[0].bytes = inputs[0].bytes;
  } else if (op.is_view()) {
    evaluate_compute({outputs[0].shape, {}, {view_access(graph, op)}, op::Assemble{}}, inputs,
                     outputs);
  } else if (const auto* compute = op.as<op::Compute>()) {
    evaluate_compute(*compute, inputs, outputs);
  } else {
    return evaluate_expansion(op, inputs);
  }
  return outputs;
}

double evaluation_points(const Graph& graph, const Op& op) {
  const auto* compute = op.as<op::Compute>();
  const bool sweeps = compute && !std::holds_alternative<op::Gather>(compute->body);
  double points = 1;
  for (const int64_t extent : sweeps ? compute->extents : graph.shape(op.outputs[0])) {
    points *= static_cast<double>(extent);
  }
  return points;
}

}  // namespace quiltsim
