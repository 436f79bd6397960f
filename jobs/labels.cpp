#include "jobs/labels.h"

#include <algorithm>

#include "compiler/onnx/tensor_file.h"
#include "compiler/training/training.h"

namespace quiltsim {
namespace {

void check_classes(const Tensor& labels, int64_t classes) {
  const std::vector<double> values = labels.reals();
  for (size_t k = 0; k < values.size(); ++k) {
    require(
        values[k] == kIgnoredLabel || (values[k] >= 0 && values[k] < static_cast<double>(classes)),
        "label {} is {}, but the model has {} classes: 0 to {} is expected, or {} to ignore it", k,
        values[k], classes, classes - 1, kIgnoredLabel);
  }
}

template <typename Test>
StreamId find_input(const Program& program, Test test) {
  for (StreamId id(0); program.streams.contains(id); ++id.value) {
    if (program.streams[id].direction == Direction::Load && test(program.streams[id])) return id;
  }
  return {};
}

int64_t count_ignored(const Tensor& labels) {
  return std::ranges::count(labels.reals(), static_cast<double>(kIgnoredLabel));
}

}  // namespace

std::string labels_name(const Program& program) {
  if (program.training.steps == 0 || !program.training.labels.empty())
    return program.training.labels;
  // Older program files do not record it.
  const StreamId id = find_input(program, [&](const Stream& stream) {
    return stream.name.substr(0, stream.name.find('\'')) == "labels" &&
           std::ranges::count(program.input_names, stream.name) == 0;
  });
  return id.valid() ? program.streams[id].name : "";
}

void add_labels(NamedTensors& given, const std::string& name, int64_t classes,
                const Labels& labels) {
  if (name.empty()) return;
  if (!labels.empty()) given[name] = labels.tensor ? *labels.tensor : read_tensor(labels.file);
  require(given.contains(name), "computing the loss needs --labels FILE");
  if (classes > 0) check_classes(given[name], classes);
}

void add_label_shares(const Program& program, StreamTensors& streams) {
  const std::string name = labels_name(program);
  const StreamId source =
      find_input(program, [&](const Stream& each) { return each.name == name; });
  if (name.empty() || !streams.contains(source)) return;
  const std::vector<Tensor>& labels = streams.at(source);
  const StreamId target =
      find_input(program, [](const Stream& each) { return each.supply == Supply::LabelShare; });
  if (!target.valid()) {
    require(is_float(labels[0].type) || std::ranges::none_of(labels, count_ignored),
            "this program is too old to ignore the label {}; compile it again", kIgnoredLabel);
    return;
  }
  const size_t each_step = program.replicas * program.micro_batches;
  for (size_t first = 0; first + each_step <= labels.size(); first += each_step) {
    int64_t counted = 0;
    for (const Tensor& batch : std::span(labels).subspan(first, each_step)) {
      counted += batch.size() - count_ignored(batch);
    }
    const double share = counted == 0 ? 0 : static_cast<double>(each_step) / counted;
    streams[target].resize(first + each_step,
                           Tensor::of_reals(program.streams[target].host_type, {}, {share}));
  }
}

}  // namespace quiltsim
