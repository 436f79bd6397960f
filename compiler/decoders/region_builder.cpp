#include "compiler/decoders/region_builder.h"

#include <algorithm>
#include <utility>

namespace quiltsim {
namespace {

Val itself(const std::vector<Val>& v) { return v[0]; }

}  // namespace

void RegionBuilder::begin_node(std::string name, std::string kind) {
  const LoopId loop = site.loop;
  begin(std::move(name), std::move(kind));
  site.loop = loop;
  origin.useful_share = useful_share;
}

Index RegionBuilder::open(int64_t count, std::optional<Index> trips) {
  site.loop = graph().loops.add({site.loop, count, std::move(trips)});
  return Index::of(site.loop.value);
}

void RegionBuilder::close() { site.loop = graph().loops[site.loop].outer; }

TensorId RegionBuilder::deferred(TensorId x) { return *deferred_.insert(map({x}, itself)).first; }

TensorId RegionBuilder::filled(DType type, const Shape& shape, double value) {
  Expr expr;
  expr.results.push_back({expr.add({.type = type, .constant = scalar_of(type, value)})});
  return add(op::Deferred{{.extents = shape, .body = expr}}, {}, {{type, shape, origin.name}})[0];
}

TensorId RegionBuilder::take(TensorId stack, const Index& slot) {
  Shape slab = shape(stack);
  slab.erase(slab.begin());
  return add(op::TakeSlab{slot}, {stack}, {{type(stack), slab, origin.name}})[0];
}

TensorId RegionBuilder::put(TensorId slab, const Index& slot, int64_t slots) {
  Shape stack = shape(slab);
  stack.insert(stack.begin(), slots);
  return add(op::PutSlab{slot}, {map({slab}, itself)}, {{type(slab), stack, origin.name}})[0];
}

TensorId RegionBuilder::hoisted(const std::function<TensorId()>& make) {
  std::vector<Op>& ops = graph().ops;
  const auto first = std::ssize(ops);
  const LoopId loop = std::exchange(site.loop, {});
  const TensorId made = make();
  site.loop = loop;
  std::rotate(ops.begin() + mark_, ops.begin() + first, ops.end());
  mark_ += std::ssize(ops) - first;
  return made;
}

void RegionBuilder::settle_deferred() {
  for (Op& op : graph().ops) {
    if (op.as<op::Compute>() && deferred_.contains(op.outputs[0]))
      op.body = op::Deferred{*op.as<op::Compute>()};
  }
}

}  // namespace quiltsim
