#include "text_model.h"

namespace quiltsim {
namespace {

BatchAxes axes_of(const std::string& text, const ImportOptions& options = {}) {
  BatchAxes axes;
  for (const Op& op : import_text(text, options).graph.ops) {
    if (const auto* input = op.as<op::Input>()) axes[input->name] = input->batch_axis;
    if (const auto* output = op.as<op::Output>()) axes[output->name] = output->batch_axis;
  }
  return axes;
}

const std::string kSequenceFirst =
    "(float[s0,s1,2] x, float[2,2] w) => (float y) {"
    "p = Softmax<axis = 0>(x) h = MatMul(p, w) y = Transpose<perm = [2, 0, 1]>(h) }";

TEST(BatchAxis, IsTheOneThatNothingMixes) {
  EXPECT_EQ(axes_of(kSequenceFirst, {.dims = {{"s0", 4}, {"s1", 3}}}),
            (BatchAxes{{"x", 1}, {"w", std::nullopt}, {"y", 2}}));
}

TEST(BatchAxis, IsTheOneThatMicroBatchesDivide) {
  const Graph graph =
      import_text(kSequenceFirst, {.given = {{"x", counting({5, 2, 2})}}, .row_batches = 2}).graph;
  EXPECT_EQ(graph.shape(graph.ops[0].outputs[0]), (Shape{5, 1, 2}));
  EXPECT_EQ(graph.ops.back().as<op::Output>()->batch_axis, 2);
}

TEST(BatchAxis, FollowsTheUserAndThenASymbolsName) {
  const std::string text = "(float[seq,Batch] x) => (float y) { y = Neg(x) }";
  ImportOptions options{.dims = {{"seq", 2}, {"Batch", 3}}};
  EXPECT_EQ(axes_of(text, options), (BatchAxes{{"x", 1}, {"y", 1}}));
  options.batch_axes["x"] = 0;
  EXPECT_EQ(axes_of(text, options), (BatchAxes{{"x", 0}, {"y", 0}}));
  options.batch_axes["x"] = 2;
  EXPECT_THAT([&] { axes_of(text, options); }, RefusesWith("cannot be 2"));
}

TEST(BatchAxis, IsAskedForOnlyIfItIsOpenAndNeeded) {
  const std::string text = "(float[2,3,4] x) => (float y) { y = Softmax<axis = 0>(x) }";
  EXPECT_EQ(axes_of(text).at("x"), 0);
  const ImportOptions split{.given = {{"x", counting({4, 3, 4})}}, .row_batches = 2};
  EXPECT_THAT([&] { axes_of(text, split); }, RefusesWith("--batch-axis x=AXIS"));
}

TEST(Advice, CanBePastedIntoAShell) {
  std::string bytes = model_bytes("(float[past_and_1] x) => (float y) { y = Neg(x) }");
  bytes.replace(bytes.find("past_and_1"), 10, "past's + 1");
  EXPECT_THAT([&] { open_bytes(bytes).import({}); }, RefusesWith(R"(--dim 'past'\''s + 1=N')"));
}

}  // namespace
}  // namespace quiltsim
