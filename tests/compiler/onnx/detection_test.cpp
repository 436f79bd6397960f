#include <numeric>

#include "backend_case.h"
#include "text_model.h"

namespace quiltsim {
namespace {

/// The part in use of y, whose first axis is open.
Tensor run_open(const std::string& text, const NamedTensors& feed) {
  const NamedTensors results = Reference(import_text(text).graph).step(feed);
  return in_use(results.at("y"), 0, results.at(length_output("y")).integers()[0]);
}

/// The nodes see `rows`, which are those of x whose first element is above t, and their `mask`.
std::string filter(const std::string& nodes, const std::string& type = "float") {
  return "(float[4,2] x, float t) => (" + type + R"( y)
      <int64 zero = {0}, int64[1] l0 = {0}, int64[1] l1 = {1}, int64[1] l2 = {2}, int64[1] last = {-1},
       int64[2] wide = {4, -1}> {
      first = Gather<axis=1>(x, zero) mask = Greater(first, t) found = NonZero(mask)
      places = Transpose(found) rows = GatherND(x, places) )" +
         nodes + "}";
}

NamedTensors above(double threshold) {
  return {{"x", floats({4, 2}, {5, 6, 1, 2, 7, 8, 3, 4})}, {"t", floats({}, {threshold})}};
}

TEST(OpenLengths, OneGraphServesEveryCount) {
  const std::string text = filter("same = Compress<axis=0>(x, mask) y = Add(rows, same)");
  EXPECT_THAT(run_open(text, above(4)), Holds({2, 2}, {10, 12, 14, 16}));
  EXPECT_THAT(run_open(text, above(9)), Holds({0, 2}, {}));
  EXPECT_THAT(run_open(text, above(0)), Holds({4, 2}, {10, 12, 2, 4, 14, 16, 6, 8}));
  EXPECT_THAT(import_text(text, {.given = above(4)}).fixed_inputs, testing::IsEmpty());
}

TEST(OpenLengths, FlowThroughShapesAndLookups) {
  const auto run = [](const std::string& nodes) { return run_open(filter(nodes), above(2)); };
  EXPECT_THAT(run("y = Reshape(rows, last)"), Holds({6}, {5, 6, 7, 8, 3, 4}));
  EXPECT_THAT(run("y = Slice(rows, l0, l2)"), Holds({2, 2}, {5, 6, 7, 8}));
  EXPECT_THAT(run("a = Slice(rows, l0, l1) y = Concat<axis=0>(a, rows, a)"),
              Holds({5, 2}, {5, 6, 5, 6, 7, 8, 3, 4, 5, 6}));
  EXPECT_THAT(run("s = Shape(rows) y = Expand(t, s)"), Holds({3, 2}, std::vector<double>(6, 2)));
  EXPECT_THAT(
      run_open(filter("m = Greater(x, t) n = NonZero(m) y = Transpose(n)", "int64"), above(5)),
      Holds({3, 2}, {0, 1, 2, 0, 2, 1}));
}

TEST(OpenLengths, SortScatterAndBranch) {
  const std::string best = filter(R"(s = Shape<end=1>(rows) k = Min(s, l2)
      y, i = TopK<axis=0, largest=0>(rows, k))");
  EXPECT_THAT(run_open(best, above(2)), Holds({2, 2}, {3, 4, 5, 6}));
  EXPECT_THAT(run_open(best, above(6)), Holds({1, 2}, {7, 8}));
  const std::string negated = filter("n = Neg(rows) y = ScatterND(x, places, n)");
  EXPECT_THAT(Reference(import_text(negated).graph).step(above(6)).at("y"),
              Holds({4, 2}, {5, 6, 1, 2, -7, -8, 3, 4}));
  const std::string several = filter(R"(s = Shape<end=1>(rows) many = Greater(s, l1)
      y = If<then_branch = a () => (float r) { r = Neg(rows) },
             else_branch = b () => (float r) { r = Slice(x, l0, l0) }>(many))");
  EXPECT_THAT(run_open(several, above(4)), Holds({2, 2}, {-5, -6, -7, -8}));
  EXPECT_THAT(run_open(several, above(6)), Holds({0, 2}, {}));
}

TEST(OpenLengths, PaddingIsNeverSeen) {
  const auto run = [](const std::string& nodes, const std::string& type = "float") {
    return Reference(import_text(filter(nodes, type)).graph).step(above(4)).at("y");
  };
  EXPECT_THAT(run("y = ReduceSum(rows, l0)"), Holds({1, 2}, {12, 14}));
  EXPECT_THAT(run("y = Gather(rows, last)"), Holds({1, 2}, {7, 8}));
  EXPECT_THAT(run("y = Shape(rows)", "int64"), Holds({2}, {2, 2}));
  EXPECT_THROW(run("y = Gather(rows, l2)"), InputError);
}

TEST(OpenLengths, UsesThatWouldSeeTheBoundAreRefusedWithACut) {
  for (const char* nodes :
       {"y = Softmax<axis=0>(rows)", "y = ReduceMean<axes=[0]>(rows)", "y = Slice(rows, l0, last)",
        "y = Reshape(rows, wide)", "y = EyeLike(rows)", "d, m = Dropout(rows) y = Cast<to=1>(m)",
        "y = CumSum(rows, zero)", "y = Gemm<transA=1>(rows, rows)",
        "s = Shape(rows) u = Sub(s, l1) y = ConstantOfShape(u)"}) {
    EXPECT_THAT([&] { import_text(filter(nodes)); }, RefusesWith("depends on values")) << nodes;
  }
  EXPECT_THAT([] { import_text(filter("y = Softmax<axis=0>(rows)")); },
              RefusesWith("--until rows"));
  EXPECT_THAT(
      [] { import_text(filter("m = Not(mask) o = Compress<axis=0>(x, m) y = Add(rows, o)")); },
      RefusesWith("depend on different values"));
}

TEST(OpenLengths, GivenInputsSettleWhatCannotBeFollowed) {
  const std::string text = filter("y = ReduceMean<axes=[0]>(rows)");
  EXPECT_THAT(run_text(text, above(4)), Holds({1, 2}, {6, 7}));
  EXPECT_EQ(import_text(text, {.given = above(4)}).fixed_inputs.size(), 2);
}

/// Triples of image, class and box, for one image whose boxes are [low, low, high, high].
std::vector<double> suppress_slowly(const std::vector<double>& boxes,
                                    const std::vector<double>& scores, size_t most) {
  const size_t count = boxes.size() / 4;
  const auto overlap = [&](size_t a, size_t b) {
    const auto side = [&](size_t one, size_t other, size_t k) {
      return std::max(0.0, std::min(boxes[4 * one + k + 2], boxes[4 * other + k + 2]) -
                               std::max(boxes[4 * one + k], boxes[4 * other + k]));
    };
    const auto area = [&](size_t one, size_t other) {
      return side(one, other, 0) * side(one, other, 1);
    };
    return area(a, b) / (area(a, a) + area(b, b) - area(a, b));
  };
  std::vector<double> triples;
  for (size_t kind = 0; kind * count < scores.size(); ++kind) {
    const auto score = [&](size_t box) { return scores[kind * count + box]; };
    std::vector<size_t> order(count), kept;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), score);
    for (const size_t box : order) {
      const auto hides = [&](size_t other) { return overlap(box, other) > 0.25; };
      if (kept.size() == most || score(box) <= 1 || std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      triples.insert(triples.end(), {0, static_cast<double>(kind), static_cast<double>(box)});
    }
  }
  return triples;
}

TEST(NonMaxSuppression, RoundsAndSweepsAgreeWithThePlainAlgorithm) {
  std::mt19937 random(3);
  const auto draw = [&](int most) { return static_cast<double>(random() % most); };
  for (const size_t most : {1, 4, 7, 1000}) {
    std::vector<double> boxes, scores;
    for (int box = 0; box < 37; ++box) {
      const double y = draw(8), x = draw(8);
      boxes.insert(boxes.end(), {y, x, y + 1 + draw(5), x + 1 + draw(5)});
      scores.insert(scores.end(), {draw(9), draw(9)});
    }
    const std::vector<double> wanted = suppress_slowly(boxes, scores, most);
    EXPECT_THAT(
        run_open(fmt::format("(float[1,37,4] b, float[1,2,37] s) => (int64 y) <int64 k = {{{}}},"
                             "float i = {{0.25}}, float t = {{1.0}}> {{"
                             "y = NonMaxSuppression(b, s, k, i, t) }}",
                             most),
                 {{"b", floats({1, 37, 4}, boxes)}, {"s", floats({1, 2, 37}, scores)}}),
        Holds({std::ssize(wanted) / 3, 3}, wanted));
  }
}

TEST(RoiAlign, AnAdaptiveRatioEqualsTheFixedOneThatItComesTo) {
  std::mt19937 random(5);
  // Bins of 2.2 to 3 pixels take 3 samples. The second region hangs over every edge.
  const NamedTensors feed = {{"x", random_tensor(random, DType::F32, {2, 2, 4, 4})},
                             {"r", floats({2, 4}, {0.2, 0, 4.6, 5, -1.5, -1, 4.5, 5})}};
  const auto align = [&](int ratio) {
    return run_text(
        fmt::format("(float[2,2,4,4] x, float[2,4] r) => (float y) <int64[2] n = {{1, 0}}> {{"
                    "y = RoiAlign<output_height=2, output_width=2, sampling_ratio={}>(x, r, n) }}",
                    ratio),
        feed);
  };
  EXPECT_THAT(align(0), Holds({2, 2, 2, 2}, align(3).reals()));
}

TEST(DeformConv, InterpolatesAndSeesZerosOutside) {
  EXPECT_THAT(
      run_text("(float[1,1,2,2] x) => (float y) <float[1,1,1,1] w = {2}, float[1] b = {100},"
               "float[1,2,2,2] o = {0.5, 0, -1, 0.5, 0.5, 0.25, 0, 0},"
               "float[1,1,2,2] m = {1, 1, 3, 1}> { y = DeformConv(x, w, o, b, m) }",
               {{"x", counting({1, 1, 2, 2}, 1)}}, 19),
      Holds({1, 1, 2, 2}, {105, 103, 106, 104}));
}

}  // namespace
}  // namespace quiltsim
