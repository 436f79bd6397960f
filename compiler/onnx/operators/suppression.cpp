// NonMaxSuppression. A row is one class of one image, and all rows go through the same steps.

#include "compiler/onnx/operators/open_axes.h"
#include "compiler/onnx/operators/sorting.h"

namespace quiltsim {
namespace {

using Tensors = std::vector<TensorId>;

/// The boxes that one step of a sweep settles. Each takes a read.
constexpr int64_t kBlock = 8;

/// Whether two boxes overlap by more than `threshold`. Each has its two low and two high edges.
Val overlap(std::span<const Val> one, std::span<const Val> other, Val threshold) {
  const auto side = [](Val low, Val high) {
    return call(Fn::Max, widened(high) - widened(low), 0.0);
  };
  const auto area = [&](std::span<const Val> box) {
    return side(box[0], box[2]) * side(box[1], box[3]);
  };
  const auto common = [&](size_t k) {
    return side(call(Fn::Max, one[k], other[k]), call(Fn::Min, one[k + 2], other[k + 2]));
  };
  const Val shared = common(0) * common(1);
  const Val total = area(one) + area(other) - shared;
  return shared / select(total > 0, total, total.constant(1)) > widened(threshold);
}

/// Each row's boxes in the order of their scores, and whether each is kept. Both are [rows, any].
struct Picks {
  TensorId boxes, kept;
};

class Suppressor {
 public:
  /// `boxes` is [images, 4, boxes]. `scores` is [images, classes, boxes], and -inf rules a box out.
  Suppressor(Builder& builder, TensorId boxes, TensorId scores, TensorId threshold)
      : builder_(builder),
        boxes_(boxes),
        scores_(scores),
        threshold_(threshold),
        shape_(builder.shape(scores)) {}

  /// Each round takes the best box that is left, and rules out those that overlap it.
  Picks by_rounds(int64_t most) {
    const Tensors all = split(builder_, boxes_, 1, Shape(4, 1));
    const TensorId places = positions(builder_, scores_, 2);
    TensorId live = scores_;
    Tensors chosen;
    for (int64_t round = 0; round < most; ++round) {
      const TensorId peak = builder_.reduce(Fn::ReduceMax, live, AxisSet::of(2));
      const TensorId best =
          builder_.reduce({live, peak, places}, AxisSet::of(2), [](const Vals& v) {
            const Val wins = call(Fn::And, equal(v[0], v[1]), v[0] > -kInfinity);
            return call(Fn::ReduceMax,
                        select(wins, v[2].constant(kLast) - v[2], v[2].constant(-1)));
          });
      const TensorId index = builder_.map({best}, [](const Vals& v) {
        return select(v[0] < 0, v[0], v[0].constant(kLast) - v[0]);
      });
      chosen.push_back(index);
      if (round + 1 == most) break;
      live = builder_.map(operands(all, edges_of(index), {live, places, index}), [](const Vals& v) {
        return select(call(Fn::Or, overlap_in(v), equal(v[10], v[11])), v[9].constant(-kInfinity),
                      v[9]);
      });
    }
    const TensorId boxes = builder_.concat(chosen, 2);
    return {boxes, builder_.map({boxes}, [](const Vals& v) { return v[0] >= 0; })};
  }

  /// Sorts the boxes. Each step then settles a block, and rules out the later boxes that it hides.
  Picks by_sweep(int64_t most) {
    const TensorId order = first_in_order(builder_, scores_, 2, shape_[2], true);
    const int64_t blocks = ceil_div(shape_[2], kBlock);
    const auto in_blocks = [&](TensorId x) {
      return builder_.reshape(builder_.pad(x, {0, 0, 0}, {0, 0, blocks * kBlock - shape_[2]}),
                              {shape_[0], shape_[1], blocks, kBlock, 1});
    };
    Tensors edges = edges_of(order);
    for (TensorId& edge : edges) edge = in_blocks(edge);
    const TensorId alive = in_blocks(builder_.map({gather_along(builder_, scores_, order, 2)},
                                                  [](const Vals& v) { return v[0] > -kInfinity; }));
    const TensorId words = sweep(edges, alive);
    const TensorId marks = builder_.map({words, builder_.iota(DType::I32, kBlock, 0, 2)},
                                        [](const Vals& v) { return bit(v[0], v[1]); });
    const TensorId flags = builder_.slice(
        builder_.reshape(marks, {shape_[0], shape_[1], blocks * kBlock}), 2, 0, shape_[2]);
    if (most >= shape_[2]) return {order, builder_.cast(flags, DType::Bool)};
    return {order, builder_.map({flags, accumulated(builder_, Fn::ReduceSum, flags, 2)},
                                [&](const Vals& v) {
                                  return call(Fn::And, v[0] > 0, v[1] <= static_cast<double>(most));
                                })};
  }

 private:
  static constexpr double kLast = std::numeric_limits<int32_t>::max();

  static Val bit(Val word, Val place) {
    return call(Fn::And, call(Fn::ShiftRight, word, place), 1.0);
  }

  /// Two boxes and the threshold, which `overlap_in` reads, and then the others.
  Tensors operands(Tensors one, const Tensors& other, const Tensors& rest) const {
    one.insert(one.end(), other.begin(), other.end());
    one.push_back(threshold_);
    one.insert(one.end(), rest.begin(), rest.end());
    return one;
  }
  static Val overlap_in(const Vals& v) {
    return overlap(std::span(v).first(4), std::span(v).subspan(4, 4), v[8]);
  }

  /// The four edges of the boxes that [images, classes, any] indices name. -1 is the last box.
  Tensors edges_of(TensorId indices) {
    const Shape shape = builder_.shape(indices);
    const int64_t count = shape[1] * shape[2];
    const TensorId spread =
        builder_.broadcast(builder_.reshape(indices, {shape[0], 1, count}), {shape[0], 4, count});
    Tensors edges = split(builder_, gather_along(builder_, boxes_, spread, 2), 1, Shape(4, 1));
    for (TensorId& edge : edges) edge = builder_.reshape(edge, shape);
    return edges;
  }

  /// All are [images, classes, blocks, kBlock, 1]. Gives a word for each block, with a bit for each
  /// box that is kept.
  TensorId sweep(const Tensors& edges, TensorId alive) {
    const int64_t blocks = builder_.shape(alive)[2];
    const auto some = [&](Tensors all, int64_t first, int64_t count, bool across) {
      for (TensorId& x : all) {
        x = builder_.slice(x, 2, first, count);
        if (across) x = move_axis(builder_, x, 3, 4);
      }
      return all;
    };
    const TensorId down = builder_.iota(DType::I32, kBlock, 0, 2);
    const TensorId across = builder_.iota(DType::I32, kBlock);
    // For each box, the later ones of its own block that it would hide.
    const TensorId hidden = builder_.reduce(
        operands(edges, some(edges, 0, blocks, true), {down, across}), AxisSet::of(4),
        [](const Vals& v) {
          const Val hides = call(Fn::And, overlap_in(v), v[9] < v[10]);
          return call(Fn::ReduceSum, call(Fn::ShiftLeft, hides.to(DType::I32), v[10]));
        });
    Tensors words;
    for (int64_t block = 0; block < blocks; ++block) {
      Tensors inputs = split(builder_, builder_.slice(hidden, 2, block, 1), 3, Shape(kBlock, 1));
      inputs.back() = builder_.reduce(
          {builder_.slice(alive, 2, 0, 1), down}, AxisSet::of(3), [](const Vals& v) {
            return call(Fn::ReduceSum, call(Fn::ShiftLeft, v[0].to(DType::I32), v[1]));
          });
      words.push_back(builder_.map(inputs, [](const Vals& v) {
        Val word = v.back();
        for (int k = 0; k + 1 < kBlock; ++k)
          word = call(Fn::And, word, call(Fn::Not, v[k] * bit(word, word.constant(k))));
        return word;
      }));
      const int64_t later = blocks - block - 1;
      if (later == 0) break;
      alive = builder_.reduce(
          operands(some(edges, block + 1, later, false), some(edges, block, 1, true),
                   {words.back(), across, builder_.slice(alive, 2, 1, later)}),
          AxisSet::of(4), [](const Vals& v) {
            const Val hiders = call(Fn::ReduceMax, overlap_in(v).to(DType::I32) * bit(v[9], v[10]));
            return call(Fn::And, v[11], hiders < 1);
          });
    }
    return builder_.concat(words, 2);
  }

  Builder& builder_;
  TensorId boxes_, scores_, threshold_;
  Shape shape_;
};

/// [images, 4, boxes]: the low edges on both axes, and then the high ones.
TensorId ordered_edges(Builder& builder, TensorId boxes, bool by_centres) {
  const Tensors halves = split(builder, builder.transpose(boxes, {0, 2, 1}), 1, {2, 2});
  Tensors edges;
  for (const Fn fn : {Fn::Min, Fn::Max}) {
    edges.push_back(builder.map(halves, [&](const Vals& v) {
      return by_centres ? v[0] + v[1] * (fn == Fn::Min ? -0.5 : 0.5) : call(fn, v[0], v[1]);
    }));
  }
  return builder.concat(edges, 1);
}

/// The scores, with -inf for padding and for those that do not pass the threshold.
TensorId eligible_scores(Node& node) {
  Builder& builder = node.builder;
  Tensors inputs = {node.input(1)};
  if (node.has(4)) inputs.push_back(builder.reshape(node.input(4), {}));
  const TensorId scores = builder.map(inputs, [](const Vals& v) {
    const Val passes = v.size() > 1 ? v[0] > v[1].to(v[0].type()) : equal(v[0], v[0]);
    return select(passes, call(Fn::Max, v[0], -largest_finite(v[0].type())),
                  v[0].constant(-kInfinity));
  });
  return node.state.lengths.filled(scores, scalar_of(node.type(1), -kInfinity));
}

ValueList suppress(Node& node) {
  Builder& builder = node.builder;
  Lengths& lengths = node.state.lengths;
  const Shape shape = builder.shape(node.input_of_rank(1, 3, 3));
  require(node.shape(0) == Shape{shape[0], shape[2], 4},
          "boxes of shape {} do not suit scores of shape {}", to_string(node.shape(0)),
          to_string(shape));
  const int64_t most = std::clamp<int64_t>(node.has(2) ? node.integer(2) : 0, 0, shape[2]);
  const TensorId boxes =
      ordered_edges(builder, lengths.padded(node.input(0)), node.flag("center_point_box"));
  const TensorId threshold = builder.reshape(node.input_or(3, 0), {});
  Suppressor suppressor(builder, boxes, eligible_scores(node), threshold);
  const int64_t bound = shape[0] * shape[1] * most;
  if (bound == 0) return builder.stored({}, DType::I64, {0, 3});
  // A round and a block take about as many steps, and a block compares more pairs.
  const int64_t blocks = ceil_div(shape[2], kBlock);
  constexpr int64_t kOpsPerStep = 16;
  node.state.spend(std::min(most, blocks) * kOpsPerStep);
  const Picks picks = most <= blocks ? suppressor.by_rounds(most) : suppressor.by_sweep(most);

  const auto each = static_cast<double>(builder.shape(picks.kept)[2]);
  const auto classes = static_cast<double>(shape[1]);
  const Selection found = select_flagged(builder, flatten(builder, picks.kept), bound);
  const TensorId indices = builder.gather(flatten(builder, picks.boxes), found.places, 0);
  const TensorId triples =
      builder.map({unsqueeze(builder, found.places, 1), unsqueeze(builder, indices, 1),
                   builder.iota(DType::I32, 3)},
                  [&](const Vals& v) {
                    const Val row = v[0] / each;
                    return select(v[2] < 1, row / classes,
                                  select(v[2] < 2, call(Fn::TruncMod, row, classes), v[1]))
                        .to(DType::I64);
                  });
  return lengths.opened(triples, {0, found.count});
}

}  // namespace

Operators suppression_operators() {
  return {{"NonMaxSuppression", suppress,
           "Gives an [open length](models.md#lengths-that-depend-on-values). "
           "`max_output_boxes_per_class` is needed at compile time"}};
}

}  // namespace quiltsim
