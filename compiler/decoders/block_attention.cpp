#include "compiler/decoders/block_attention.h"

namespace quiltsim {
namespace {

using Vals = std::vector<Val>;

const AxisSet kRow = AxisSet::of(4);

}  // namespace

BlockAttention::BlockAttention(RegionBuilder& builder, TensorId queries, int64_t groups,
                               int64_t value_size, double scale)
    : builder_(builder), type_(builder.type(queries)), shape_(builder.shape(queries)) {
  shape_[1] /= groups;
  shape_.insert(shape_.begin() + 1, groups);
  // Scaling the queries first keeps fp16 scores in range.
  queries_ =
      builder.map({builder.reshape(queries, shape_)}, [&](const Vals& v) { return v[0] * scale; });
  shape_.back() = value_size;
}

BlockAttention::Partial BlockAttention::over(const Block& block) {
  const auto shared = [&](TensorId x) {
    Shape shape = builder_.shape(x);
    shape.insert(shape.begin() + 2, 1);
    return builder_.reshape(x, shape);
  };
  TensorId scores =
      builder_.matmul(queries_, builder_.transpose(shared(block.keys), {0, 1, 2, 4, 3}));
  if (block.mask.valid()) scores = builder_.map(Fn::Add, {scores, block.mask});
  // A row that is all masked has a finite peak, and the only sum below 1.
  const TensorId peak = builder_.reduce({scores}, kRow, [&](const Vals& v) {
    return call(Fn::Max, call(Fn::ReduceMax, v[0]), -largest_finite(type_));
  });
  const auto weight = [](const Vals& v) { return call(Fn::Exp, v[0] - v[1]); };
  const TensorId sum = builder_.reduce({scores, peak}, kRow, [&](const Vals& v) {
    return call(Fn::Max, call(Fn::ReduceSum, weight(v)), 1.0);
  });
  const TensorId share = builder_.map({sum}, [&](const Vals& v) { return (1 / v[0]).to(type_); });
  const TensorId weights =
      builder_.map({scores, peak, share}, [&](const Vals& v) { return weight(v) * v[2]; });
  return {builder_.matmul(weights, shared(block.values)),
          builder_.map({peak, sum},
                       [](const Vals& v) { return v[0].to(v[1].type()) + call(Fn::Log, v[1]); })};
}

BlockAttention::Partial BlockAttention::merged(const Partial& one, const Partial& other) {
  const DType wide = wide_type(type_);
  const TensorId share = builder_.map({one.log_sum, other.log_sum},
                                      [](const Vals& v) { return call(Fn::Sigmoid, v[1] - v[0]); });
  const TensorId result = builder_.map({one.result, other.result, share}, [&](const Vals& v) {
    return v[0].to(wide) + (v[1].to(wide) - v[0].to(wide)) * v[2];
  });
  return {result, builder_.map({one.log_sum, other.log_sum}, [](const Vals& v) {
            const Val lesser = call(Fn::Exp, -call(Fn::Abs, v[0] - v[1]));
            return call(Fn::Max, v[0], v[1]) + call(Fn::Log, 1 + lesser);
          })};
}

void BlockAttention::add(const Block& block) {
  so_far_ = so_far_ ? merged(*so_far_, over(block)) : over(block);
}

void BlockAttention::add_loop(int64_t count, std::optional<Index> trips,
                              const std::function<Block(const Index&)>& block) {
  if (count == 1 && !trips) return add(block({}));
  const DType wide = wide_type(type_);
  const Partial carried =
      so_far_ ? Partial{builder_.deferred(builder_.cast(so_far_->result, wide)),
                        builder_.deferred(so_far_->log_sum)}
              : Partial{builder_.filled(wide, shape_, 0),
                        builder_.filled(wide, row_shape(shape_, kRow), -largest_finite(type_))};
  const Index counter = builder_.open(count, std::move(trips));
  const Partial next = merged(carried, over(block(counter)));
  builder_.assign(carried.result, next.result);
  builder_.assign(carried.log_sum, next.log_sum);
  builder_.close();
  so_far_ = carried;
}

TensorId BlockAttention::result() {
  return builder_.reshape(builder_.cast(so_far_->result, type_),
                          {shape_[0], shape_[1] * shape_[2], shape_[3], shape_[4]});
}

}  // namespace quiltsim
