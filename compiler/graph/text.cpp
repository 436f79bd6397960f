// The graph's text form.

#include <fmt/format.h>

#include "compiler/graph/graph.h"

namespace quiltsim {
namespace {

std::string describe(const std::optional<RemoteWindow>& window) {
  return window ? " at " + to_string(Access{window->starts}) : "";
}

std::string describe(const OpBody& body) {
  return std::visit(
      Overloaded{
          [](const op::Input& input) { return "input " + input.name; },
          [](const op::Output& output) { return "output " + output.name; },
          [](const op::Stored& stored) { return "stored " + stored.name; },
          [](const op::Assign&) { return std::string("assign"); },
          [](const op::Load& load) {
            return (load.rows ? "load rows" : "load") + describe(load.window);
          },
          [](const op::Store& store) {
            return (store.rows ? "store rows" : "store") + describe(store.window);
          },
          [](const op::Deferred& op) { return "deferred " + to_string(op.compute); },
          [](const op::TakeSlab& take) { return "take slot " + to_string(take.slot); },
          [](const op::PutSlab& put) { return "put slot " + to_string(put.slot); },
          [](const op::LoadCode&) { return std::string("load code"); },
          [](const op::AllReduce&) { return std::string("all-reduce"); },
          [](const op::RingRound& ring) { return fmt::format("ring round {}", ring.round); },
          [](const op::Reshape&) { return std::string("reshape"); },
          [](const op::Broadcast&) { return std::string("broadcast"); },
          [](const op::Transpose& view) {
            return fmt::format("transpose [{}]", fmt::join(view.order, ", "));
          },
          [](const op::Slice& view) {
            return fmt::format("slice from {} by {}", to_string(view.starts),
                               to_string(view.steps));
          },
          [](const op::Concat& concat) { return fmt::format("concat on {}", concat.axis); },
          [](const op::Compute& compute) { return to_string(compute); },
          [](const op::Norm& norm) { return fmt::format("norm over {:#b}", norm.axes.bits); },
          [](const op::Softmax& softmax) {
            return fmt::format("{}softmax over {:#b}",
                               softmax.log                  ? "log-"
                               : softmax.zeroes_masked_rows ? "masked "
                                                            : "",
                               softmax.axes.bits);
          },
      },
      body);
}

std::string to_string(const op::Product& product) {
  std::string text = "product";
  if (product.operands) text += fmt::format(" in {}", name_of(*product.operands));
  for (size_t k = 0; k < product.codings.size(); ++k) {
    const auto [zero_point, scale] = product.codings[k];
    if (zero_point) text += fmt::format(" read{}-read{}", k, *zero_point);
    if (scale) text += fmt::format(" read{}*read{}", k, *scale);
  }
  return text;
}

}  // namespace

std::string to_string(const op::Compute& compute) {
  std::string text = "for";
  for (int axis = 0; axis < std::ssize(compute.extents); ++axis) {
    text +=
        fmt::format(" {}i{}<{}", compute.reduced.has(axis) ? "~" : "", axis, compute.extents[axis]);
  }
  for (const Access& read : compute.reads) text += " read" + to_string(read);
  return text + ": " +
         std::visit(
             Overloaded{
                 [](const Expr& expr) { return to_string(expr); },
                 [](const op::Product& product) { return to_string(product); },
                 [](const op::Assemble&) { return std::string("assemble"); },
                 [](const op::Gather& gather) { return fmt::format("gather i{}", gather.axis); },
                 [](const op::Scatter& scatter) {
                   return fmt::format("scatter i{} {}", scatter.axis, info(scatter.reduction).name);
                 },
             },
             compute.body);
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (LoopId id(0); graph.loops.contains(id); ++id.value) {
    const Loop& loop = graph.loops[id];
    text += fmt::format("loop {}: {} trips{}{}\n", id.value, loop.count,
                        loop.trips ? ", or " + to_string(*loop.trips) : "",
                        loop.outer.valid() ? fmt::format(", in loop {}", loop.outer.value) : "");
  }
  for (const Op& op : graph.ops) {
    if (op.site.loop.valid()) text += fmt::format("in loop {}: ", op.site.loop.value);
    for (const TensorId output : op.outputs) {
      text += fmt::format("%{}:{}{} ", output.value, name_of(graph.type(output)),
                          to_string(graph.shape(output)));
    }
    text += "<-";
    for (const TensorId input : op.inputs) text += fmt::format(" %{}", input.value);
    text += fmt::format(" {}  # {} {}\n", describe(op.body), op.origin.name, name_of(op.site.pass));
  }
  return text;
}

}  // namespace quiltsim
