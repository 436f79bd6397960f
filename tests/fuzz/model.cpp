#include <onnx/onnx_pb.h>

#include "compiler/onnx/import.h"
#include "compiler/passes/precision.h"
#include "fuzz/input_file.h"
#include "support/reference.h"

namespace quiltsim {
namespace {

bool is_quick_to_run(const Graph& graph) {
  double points = 0;
  for (const Op& op : graph.ops) {
    if (!op.outputs.empty()) points += evaluation_points(graph, op);
  }
  return points < 3000;
}

void import_and_run(const std::filesystem::path& path) {
  Graph graph = OnnxModel(path).import({.training = true}).graph;
  verify(graph);
  set_precision(graph, DType::F16);
  verify(graph);
  if (!is_quick_to_run(graph)) return;
  NamedTensors feed;
  for (const Op& op : graph.ops) {
    if (const auto* input = op.as<op::Input>()) {
      feed[input->name] = Tensor(input->host_type, graph.shape(op.outputs[0]));
    }
  }
  Reference(std::move(graph)).step(feed);
}

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Field = std::pair<Message*, const FieldDescriptor*>;

/// The numbers and lists that are set, at any depth.
void collect(Message& message, std::vector<Field>& fields) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> present;
  reflection.ListFields(message, &present);
  for (const FieldDescriptor* field : present) {
    const bool is_message = field->message_type() != nullptr;
    if (is_message && !field->is_repeated()) {
      collect(*reflection.MutableMessage(&message, field), fields);
      continue;
    }
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_STRING || field->is_repeated()) {
      fields.emplace_back(&message, field);
    }
    for (int k = 0; is_message && k < reflection.FieldSize(message, field); ++k) {
      collect(*reflection.MutableRepeatedMessage(&message, field, k), fields);
    }
  }
}

int64_t awkward_integer(std::mt19937& random) {
  if (random() % 4 != 0) return static_cast<int64_t>(random() % 12) - 3;
  const int64_t large[] = {1 << 20, INT32_MAX, kMaxElements / 64, kMaxElements, INT64_MAX};
  const int64_t value = large[random() % std::size(large)];
  return random() % 3 == 0 ? ~value : value;
}

/// Changes a number or the length of a list. Changes to raw bytes seldom leave a model that parses.
void mutate(const Field& target, std::mt19937& random) {
  const auto [message, field] = target;
  const auto& reflection = *message->GetReflection();
  const auto type = field->cpp_type();
  const int64_t value = awkward_integer(random);
  const float real = value == 8 ? NAN : static_cast<float>(value) / 2;
  if (!field->is_repeated()) {
    if (type == field->CPPTYPE_INT64) reflection.SetInt64(message, field, value);
    if (type == field->CPPTYPE_INT32) reflection.SetInt32(message, field, int(random() % 17));
    if (type == field->CPPTYPE_FLOAT) reflection.SetFloat(message, field, real);
    return;
  }
  if (type == field->CPPTYPE_INT64) reflection.AddInt64(message, field, value);
  if (type == field->CPPTYPE_FLOAT) reflection.AddFloat(message, field, real);
  const int size = reflection.FieldSize(*message, field);
  reflection.SwapElements(message, field, int(random() % size), size - 1);
  for (auto count = std::min<int>(size, random() % 3); count > 0; --count) {
    reflection.RemoveLast(message, field);
  }
}

}  // namespace
}  // namespace quiltsim

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  std::mt19937 random(seed);
  onnx::ModelProto model;
  std::vector<quiltsim::Field> fields;
  if (model.ParseFromArray(data, static_cast<int>(size))) quiltsim::collect(model, fields);
  if (fields.empty() || random() % 8 == 0) return LLVMFuzzerMutate(data, size, room);
  quiltsim::mutate(fields[random() % fields.size()], random);
  return model.SerializeToArray(data, static_cast<int>(room)) ? model.ByteSizeLong() : size;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return quiltsim::try_reading({data, size}, quiltsim::import_and_run);
}
// NOLINTEND(readability-identifier-naming)
