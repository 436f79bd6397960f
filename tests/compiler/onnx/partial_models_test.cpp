// Models that are cut, annotated, or missing some of their data.

#include <onnx/onnx_pb.h>

#include "text_model.h"

namespace quiltsim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string changed(const std::string& text, const std::function<void(onnx::GraphProto&)>& change) {
  onnx::ModelProto model;
  model.ParseFromString(model_bytes(text));
  change(*model.mutable_graph());
  return model.SerializeAsString();
}

const std::string kBlocked = R"((float[2] x, float[N] late) => (float y, float side) {
    a = Neg(x) b = Abs(a) s = Shape(a) c = my.Odd(b, s, late) y = Add(c, a) side = Relu(x) })";

TEST(Until, ARefusalGivesTheCutThatAvoidsIt) {
  EXPECT_THAT([] { import_text(kBlocked); }, RefusesWith("add --until a --until b --until side"));
}

TEST(Until, LeavesOutLaterNodesAndTheInputsThatOnlyTheyRead) {
  const OnnxModel cut = open_bytes(model_bytes(kBlocked)).until({"b", "a", "b"});
  EXPECT_THAT(cut.output_names(), ElementsAre("b", "a"));
  const ImportedModel imported = cut.import({});
  EXPECT_THAT(imported.notices, testing::IsEmpty());
  const NamedTensors results = Reference(imported.graph).step({{"x", floats({2}, {1, -2})}});
  EXPECT_THAT(results.at("a"), Holds({2}, {-1, 2}));
  EXPECT_THAT(results.at("b"), Holds({2}, {1, 2}));
  EXPECT_THAT([&] { cut.until({"bb"}); }, RefusesWith("no tensor 'bb'; the nearest is 'b'"));
}

TEST(Annotations, AreIgnoredAndNamedOnce) {
  const ImportedModel imported = import_text(
      "(float[1] x) => (float y) { a = Neg<bits=8, alpha=2.0>(x) y = Relu<bits=4>(a) }");
  EXPECT_THAT(imported.notices, ElementsAre(testing::EndsWith(": alpha, bits")));
  EXPECT_THAT(Reference(imported.graph).step({{"x", floats({1}, {-3})}}).at("y"), Holds({1}, {3}));
}

TEST(AbsentData, AWeightWithOnlyAShapeServesForTiming) {
  const OnnxModel model = open_bytes(
      changed("(float[1,2] x) => (float y) <float[2,1] w = {1, 2}> { y = MatMul(x, w) }",
              [](onnx::GraphProto& graph) { graph.mutable_initializer(0)->clear_float_data(); }));
  const Graph graph = model.import({}).graph;
  EXPECT_THAT(graph.shape(graph.ops.back().inputs[0]), ElementsAre(1, 1));
  EXPECT_THAT([&] { Reference{graph}; }, RefusesWith("tensor 'w' has a shape, but no data"));
}

TEST(AbsentData, ADeclaredShapeStandsInForAReshapesTarget) {
  const auto result = [](const std::string& declared) {
    const Graph graph =
        open_bytes(changed("(float[N,12] x) => (" + declared +
                               " y) <int64[3] to = {0, 0, 0}> { y = Reshape(x, to) }",
                           [](onnx::GraphProto& proto) {
                             onnx::TensorProto& target = *proto.mutable_initializer(0);
                             target.clear_int64_data();
                             target.set_data_location(onnx::TensorProto::EXTERNAL);
                             target.add_external_data()->set_key("location");
                             target.mutable_external_data(0)->set_value("absent.bin");
                           }))
            .import({.dims = {{"N", 2}}})
            .graph;
    return graph.shape(graph.ops.back().inputs[0]);
  };
  EXPECT_THAT(result("float[N,4,M]"), ElementsAre(2, 4, 3));
  EXPECT_THAT([&] { result("float[N,K,M]"); }, RefusesWith("absent.bin"));
}

TEST(OptionalInputs, AreEmptyUnlessGiven) {
  const OnnxModel model = open_bytes(changed(
      R"((float[1] x, float[1] extra) => (float y) { has = OptionalHasElement(extra)
          y = If<then_branch = a () => (float r) { e = OptionalGetElement(extra) r = Add(x, e) },
                 else_branch = b () => (float r) { r = Neg(x) }>(has) })",
      [](onnx::GraphProto& graph) {
        onnx::TypeProto& type = *graph.mutable_input(1)->mutable_type();
        const onnx::TypeProto element = type;
        *type.mutable_optional_type()->mutable_elem_type() = element;
      }));
  NamedTensors feed = {{"x", floats({1}, {2})}};
  const ImportedModel without = model.import({.given = feed});
  EXPECT_THAT(Reference(without.graph).step(feed).at("y"), Holds({1}, {-2}));
  EXPECT_THAT(without.notices, ElementsAre(HasSubstr("'extra' is empty")));
  feed["extra"] = floats({1}, {5});
  EXPECT_THAT(Reference(model.import({.given = feed}).graph).step(feed).at("y"), Holds({1}, {7}));
}

}  // namespace
}  // namespace quiltsim
