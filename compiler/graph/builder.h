#pragma once

#include <functional>

#include "compiler/graph/formula.h"
#include "compiler/graph/graph.h"

namespace quiltsim {

using Formula = std::function<Val(const std::vector<Val>&)>;

/// The result of numpy broadcasting. Throws InputError if there is none.
Shape broadcast_shapes(const Shape& left, const Shape& right);

/// Reads a tensor of `shape` from a space of rank `rank`, aligned and repeated as numpy does.
Access broadcast_access(const Shape& shape, size_t rank);

/// Appends ops to a graph. Shapes and types that do not suit throw InputError. A result with no
/// elements becomes a Stored op, so nothing later sees an empty iteration space.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  Graph& graph() { return graph_; }
  // By value: adding a tensor moves the table.
  Shape shape(TensorId tensor) const { return graph_.shape(tensor); }
  DType type(TensorId tensor) const { return graph_.type(tensor); }
  int rank(TensorId tensor) const { return static_cast<int>(graph_.shape(tensor).size()); }

  /// Given to every op that is added.
  Origin origin;
  Site site;

  /// Starts a node, to which the next ops belong.
  void begin(std::string name, std::string kind, Pass pass = Pass::Forward) {
    follow({{std::move(name), std::move(kind)}, {graph_.nodes.add(Idiom::Other), pass}});
  }
  void mark(Idiom idiom) { graph_.nodes[site.node] = idiom; }
  /// Goes on with an earlier node.
  void follow(const Stamp& stamp) {
    origin = stamp.origin;
    site = stamp.site;
  }
  Stamp stamp() const { return {origin, site}; }

  std::vector<TensorId> add(OpBody body, std::vector<TensorId> inputs,
                            std::vector<TensorInfo> outputs);

  // Their batch axis is the first.
  TensorId input(const std::string& name, DType type, Shape shape);
  void output(const std::string& name, TensorId tensor);

  TensorId stored(op::Stored stored, DType type, Shape shape);
  TensorId constant(Tensor value);
  TensorId scalar(DType type, double value);
  /// A broadcast scalar.
  TensorId full(DType type, const Shape& shape, double value);
  /// 0, 1, 2, ... along `axis`, with extent 1 in the other `rank` - 1 dimensions.
  TensorId iota(DType type, int64_t extent, int axis = 0, int rank = 1);
  void assign(TensorId variable, TensorId value);

  TensorId reshape(TensorId x, Shape shape);
  TensorId transpose(TensorId x, std::vector<int> order);
  TensorId slice(TensorId x, Shape starts, Shape extents, Shape steps);
  TensorId slice(TensorId x, int axis, int64_t start, int64_t extent, int64_t step = 1);
  /// Adds leading dimensions as numpy does.
  TensorId broadcast(TensorId x, const Shape& shape);
  TensorId concat(std::vector<TensorId> parts, int axis);
  /// Negative amounts crop.
  TensorId pad(TensorId x, const Shape& before, const Shape& after, Scalar fill = {});

  /// Adds the guards that keep each read inside its tensor. Outputs keep their reduced axes.
  std::vector<TensorId> compute(op::Compute compute, std::vector<TensorId> inputs);
  /// A Compute with one per-row result, given by a formula of the reads.
  TensorId compute(Shape extents, AxisSet reduced, std::vector<Access> reads,
                   std::vector<TensorId> inputs, const Formula& formula);

  /// Element-wise, with numpy broadcasting.
  TensorId map(std::vector<TensorId> inputs, const Formula& formula);
  TensorId map(Fn fn, std::vector<TensorId> inputs);
  TensorId cast(TensorId x, DType type);
  /// As `map`, for a formula that ends in a reduction over `axes`. They keep extent 1.
  TensorId reduce(std::vector<TensorId> inputs, AxisSet axes, const Formula& formula);
  /// The result has the type of `x`.
  TensorId reduce(Fn reduction, TensorId x, AxisSet axes);

  /// Batched over leading dimensions, which broadcast. Both need at least rank 2.
  TensorId matmul(TensorId left, TensorId right);
  /// Replaces `axis` of the table by the dimensions of `indices`.
  TensorId gather(TensorId table, TensorId indices, int axis);

  /// The result, the mean and the variance.
  std::vector<TensorId> norm(op::Norm norm, TensorId x, TensorId scale, TensorId bias);
  TensorId softmax(op::Softmax softmax, TensorId x);

 private:
  TensorId single(OpBody body, std::vector<TensorId> inputs, Shape shape);
  TensorId with_rank(TensorId x, size_t rank);

  Graph& graph_;
};

}  // namespace quiltsim
