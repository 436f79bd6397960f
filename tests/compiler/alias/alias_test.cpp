#include <gmock/gmock.h>

#include <numeric>
#include <random>
#include <set>

#include "compiler/alias/graph_aliases.h"
#include "compiler/graph/builder.h"

namespace quiltsim::alias {
namespace {

using testing::ElementsAre;

std::vector<Shape> indices_of(const Shape& shape) {
  std::vector<Shape> indices;
  Shape index(shape.size());
  do indices.push_back(index);
  while (advance(index, shape));
  return indices;
}

/// Grows a random view graph, and beside it the address of every element of every tensor.
class RandomViews {
 public:
  explicit RandomViews(int seed) : random_(seed) {
    add_storage({pick(1, 4), pick(2, 6), pick(1, 6)});
    add_storage({pick(2, 6), pick(2, 8)});
    for (int k = 0; k < 10; ++k) add_view(AliasId(pick(std::max(0, k - 3), k + 1)));
  }

  int64_t pick(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }

  Analysis analysis;
  Table<AliasId, std::vector<int>> addresses;

 private:
  static constexpr int kFresh = -1;

  /// `address_at` gives the address of the element at an index of the new tensor.
  void record(AliasId tensor, const std::function<int(Shape)>& address_at) {
    std::vector<int> found;
    for (const Shape& index : indices_of(analysis.shape(tensor))) {
      const int address = address_at(index);
      found.push_back(address == kFresh ? next_address_++ : address);
    }
    addresses.add(found);
  }

  int at(AliasId tensor, const Shape& index) const {
    int64_t flat = 0;
    for (size_t dim = 0; dim < index.size(); ++dim) {
      if (index[dim] < 0 || index[dim] >= analysis.shape(tensor)[dim]) return kFresh;
      flat = flat * analysis.shape(tensor)[dim] + index[dim];
    }
    return addresses[tensor][flat];
  }

  void add_storage(const Shape& shape) {
    record(analysis.storage(shape), [](const Shape&) { return kFresh; });
  }

  Shape random_factors(int64_t count) {
    Shape shape;
    for (int64_t rank = pick(0, 2); rank > 0; --rank) {
      shape.push_back(std::gcd(count, pick(1, 12)));
      count /= shape.back();
    }
    shape.push_back(count);
    return shape;
  }

  void add_view(AliasId x) {
    const Shape from = analysis.shape(x);
    const int axis = static_cast<int>(pick(0, std::ssize(from) - 1));
    const auto along_axis = [&](AliasId view, int64_t start, int64_t step) {
      record(view, [&](Shape index) {
        index[axis] = start + step * index[axis];
        return at(x, index);
      });
    };
    const auto with = [&](Shape shape, int64_t value) {
      shape[axis] = value;
      return shape;
    };
    const Shape zeros(from.size());
    const int64_t kind = pick(0, element_count(from) > 100 ? 6 : 9);
    if (kind <= 1) {
      analysis.reshape(x, random_factors(element_count(from)));
      addresses.add(addresses[x]);
    } else if (kind == 2) {
      std::vector<int> order(from.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random_);
      record(analysis.transpose(x, order), [&](const Shape& index) {
        Shape source = index;
        for (size_t k = 0; k < order.size(); ++k) source[order[k]] = index[k];
        return at(x, source);
      });
    } else if (kind <= 4) {
      const int64_t start = pick(0, from[axis] - 1);
      const int64_t step = pick(1, 3) * (pick(0, 1) == 0 ? 1 : -1);
      const int64_t most = (step > 0 ? from[axis] - 1 - start : start) / std::abs(step) + 1;
      along_axis(analysis.slice(x, with(zeros, start), with(from, pick(ceil_div(most, 2), most)),
                                with(Shape(from.size(), 1), step)),
                 start, step);
    } else if (kind == 5) {
      along_axis(analysis.reverse(x, axis), from[axis] - 1, -1);
    } else if (kind == 6) {
      analysis.link_in_place(analysis.storage(from), x);
      addresses.add(addresses[x]);
    } else if (from[axis] == 1 && kind == 7) {
      along_axis(analysis.broadcast(x, with(from, 3)), 0, 0);
    } else if (kind == 7) {
      const int64_t before = pick(-1, 2);
      along_axis(analysis.pad(x, with(zeros, before), with(zeros, pick(0, 2))), -before, 1);
    } else {
      AliasId other(pick(0, std::ssize(addresses) - 1));
      const Shape shape = analysis.shape(other);
      if (shape.size() != from.size() || with(shape, 1) != with(from, 1)) other = x;
      record(analysis.concat({x, other}, axis), [&](const Shape& index) {
        return index[axis] < from[axis] ? at(x, index)
                                        : at(other, with(index, index[axis] - from[axis]));
      });
    }
  }

  std::mt19937 random_;
  int next_address_ = 0;
};

TEST(Aliases, RegionsMatchAnElementByElementOracle) {
  for (int seed = 0; seed < 250; ++seed) {
    RandomViews views(seed);
    const Analysis& analysis = views.analysis;
    for (int query = 0; query < 12; ++query) {
      const AliasId from(views.pick(0, 11)), to(views.pick(0, 11));
      Box box;
      for (const int64_t extent : analysis.shape(from)) {
        const int64_t start = views.pick(0, (extent - 1) / 2);
        const int64_t step = views.pick(1, 3);
        box.push_back(Range::of(start, views.pick(1, (extent - 1 - start) / step + 1), step));
      }
      std::set<int> touched;
      auto address = views.addresses[from].begin();
      for (const Shape& index : indices_of(analysis.shape(from))) {
        if (contains({box}, index)) touched.insert(*address);
        ++address;
      }
      const Region region = analysis.aliased_region(from, {box}, to);
      address = views.addresses[to].begin();
      for (const Shape& index : indices_of(analysis.shape(to))) {
        ASSERT_EQ(contains(region, index), touched.contains(*address++)) << "seed " << seed;
      }
    }
  }
}

TEST(Aliases, WholeTensorQueriesMatchTheOracle) {
  for (int seed = 0; seed < 150; ++seed) {
    const RandomViews views(seed);
    for (AliasId tensor(0); views.addresses.contains(tensor); ++tensor.value) {
      const std::set own(views.addresses[tensor].begin(), views.addresses[tensor].end());
      ASSERT_EQ(views.analysis.overlaps_itself(tensor), own.size() < views.addresses[tensor].size())
          << "seed " << seed;
      std::vector<AliasId> expected;
      for (AliasId other(0); views.addresses.contains(other); ++other.value) {
        const bool shares = std::ranges::any_of(views.addresses[other],
                                                [&](int address) { return own.contains(address); });
        if (shares) expected.push_back(other);
        ASSERT_EQ(views.analysis.overlap(tensor, other), shares) << "seed " << seed;
      }
      ASSERT_EQ(views.analysis.aliases(tensor), expected) << "seed " << seed;
    }
  }
}

TEST(Aliases, TenThousandChainedViewsOfAHugeTensorStayOneBox) {
  Analysis analysis;
  const int64_t side = 1 << 16;
  const AliasId root = analysis.storage({side, side});
  AliasId x = root;
  for (int k = 0; k < 2000; ++k) {
    x = analysis.transpose(analysis.reshape(x, {side / 4, side * 4}), {1, 0});
    const Shape half = {side * 2, side / 4};
    x = analysis.concat(
        {analysis.slice(x, {side * 2, 0}, half, {1, 1}), analysis.slice(x, {0, 0}, half, {1, 1})},
        0);
  }
  EXPECT_EQ(analysis.aliases(root).size(), 10001);
  EXPECT_EQ(analysis.aliased_region(x, whole(analysis.shape(x)), root), whole({side, side}));
  EXPECT_FALSE(analysis.overlaps_itself(x));
}

TEST(Aliases, MergedAnalysesAreApartUntilLinked) {
  Analysis caller, callee;
  const AliasId argument = caller.storage({6});
  const AliasId input = callee.storage({6});
  const AliasId odd = callee.slice(input, {1}, {3}, {2});
  const auto ids = caller.merge(callee);
  EXPECT_FALSE(caller.overlap(argument, ids[odd]));
  caller.link_in_place(ids[input], argument);
  EXPECT_EQ(caller.aliased_region(ids[odd], whole({3}), argument), (Region{{{1, 3, 2}}}));
  caller.clear();
  EXPECT_EQ(caller.size(), 0);
}

TEST(Aliases, AnEmptyTensorAliasesOnlyItself) {
  Analysis analysis;
  const AliasId empty = analysis.slice(analysis.storage({4}), {0}, {0}, {1});
  EXPECT_THAT(analysis.aliases(empty), ElementsAre(empty));
}

TEST(Aliases, ComeFromAGraphsViews) {
  Graph graph;
  Builder builder(graph);
  const TensorId x = builder.input("x", DType::F32, {4, 6});
  const TensorId left = builder.slice(x, 1, 0, 3);
  const TensorId right = builder.slice(x, 1, 3, 3);
  const TensorId y = builder.map(Fn::Neg, {left});
  GraphAliases aliases(graph);
  EXPECT_FALSE(aliases.overlap(left, right));
  EXPECT_THAT(aliases.aliases(y), ElementsAre(y));
  EXPECT_THAT(aliases.aliases(left), ElementsAre(x, left));
}

}  // namespace
}  // namespace quiltsim::alias
