#include "jobs/batches.h"

#include <algorithm>

#include "jobs/labels.h"

namespace quiltsim {
namespace {

/// The bytes of one batch that stay together when batches are joined along `axis`.
Bytes run_bytes(const Tensor& batch, int64_t axis) {
  return element_count(Shape(batch.shape.begin() + axis, batch.shape.end())) * size_of(batch.type);
}

void require_batches(const Stream& stream, const Tensor& all) {
  const Shape& shape = stream.shape;
  Shape one = all.shape;
  if (shape.empty() && one.size() == 1) one.clear();
  const std::optional<int64_t> axis = stream.batch_axis;
  if (axis && one.size() == shape.size() && shape[*axis] > 0 && one[*axis] % shape[*axis] == 0) {
    one[*axis] = shape[*axis];
  }
  if (one == shape && all.size() > 0) return;
  refuse("'{}' has shape {}, but {} is expected{}", stream.name, to_string(all.shape),
         to_string(shape),
         axis ? fmt::format(", or a whole multiple of its rows along axis {}", *axis)
         : shape.empty()
             ? ", or a list"
             : ": it has no batch axis. --batch-axis gives one to a model's input or output");
}

StreamTensors bind_batches(const Program& program, const Batches& batches, size_t count) {
  StreamTensors streams;
  for (size_t k = 0; k < count; ++k) {
    NamedTensors batch;
    for (const auto& [name, tensors] : batches) batch[name] = tensors[k % tensors.size()];
    for (auto& [id, tensors] : bind_inputs(program, batch)) {
      streams[id].push_back(std::move(tensors[0]));
    }
  }
  return streams;
}

}  // namespace

std::vector<Tensor> split_batches(const Stream& stream, const Tensor& all) {
  if (all.shape == stream.shape) return {all};
  require_batches(stream, all);
  std::vector<Tensor> batches(all.size() / element_count(stream.shape),
                              Tensor(all.type, stream.shape));
  const Bytes run = run_bytes(batches[0], stream.batch_axis.value_or(0));
  auto next = all.bytes.begin();
  for (Bytes offset = 0; next != all.bytes.end(); offset += run) {
    for (Tensor& batch : batches) {
      std::copy_n(next, run, batch.bytes.begin() + offset);
      next += run;
    }
  }
  return batches;
}

Batches split_batches(const Table<StreamId, Stream>& streams, const NamedTensors& given) {
  Batches batches;
  for (const auto& [name, tensor] : given) batches[name] = {tensor};
  for (const Stream& stream : streams) {
    if (stream.direction == Direction::Load && given.contains(stream.name))
      batches[stream.name] = split_batches(stream, given.at(stream.name));
  }
  return batches;
}

size_t count_batches(const Batches& batches, const std::string& labels, int64_t each_step) {
  size_t count = 1;
  std::string longest;
  for (const auto& [name, tensors] : batches) {
    if (name == labels || (!longest.empty() && tensors.size() <= count)) continue;
    count = tensors.size();
    longest = name;
  }
  for (const auto& [name, tensors] : batches) {
    require(longest.empty() || tensors.size() == count || (tensors.size() == 1 && name != labels),
            "the numbers of batches differ: {} in '{}', and {} in '{}'", count, longest,
            tensors.size(), name);
    count = std::max(count, tensors.size());
  }
  require(
      batches.empty() || count % each_step == 0,
      "the inputs hold {} batches of rows, but each step takes {}: replicas times micro-batches",
      count, each_step);
  return count;
}

StreamTensors bind_rows(const Program& program, const NamedTensors& given) {
  const int64_t each_step = program.replicas * program.micro_batches;
  const int64_t steps = program.training.steps;
  if (each_step == 1 && steps == 0) return bind_inputs(program, given);
  const Batches batches = split_batches(program.streams, given);
  const auto count = static_cast<int64_t>(count_batches(batches, labels_name(program), each_step));
  require(steps > 0 || count <= each_step,
          "the inputs hold {} batches of rows, but the run takes only {}", count, each_step);
  StreamTensors streams =
      bind_batches(program, batches, std::min(count, std::max<int64_t>(steps, 1) * each_step));
  add_label_shares(program, streams);
  return streams;
}

Tensor join_batches(std::span<const Tensor> batches, std::optional<int64_t> axis) {
  if (batches.size() == 1) return batches[0];
  Shape shape = batches[0].shape.empty() ? Shape{1} : batches[0].shape;
  shape[axis.value_or(0)] *= std::ssize(batches);
  Tensor all(batches[0].type, shape);
  const Bytes run = run_bytes(batches[0], axis.value_or(0));
  auto next = all.bytes.begin();
  for (Bytes offset = 0; next != all.bytes.end(); offset += run) {
    for (const Tensor& batch : batches) next = std::copy_n(batch.bytes.begin() + offset, run, next);
  }
  return all;
}

Tensor trim_batches(const Stream& stream, const Tensor& all, const Shape& lengths) {
  const int64_t axis = stream.batch_axis.value_or(0);
  require(
      axis < std::ssize(all.shape) && all.shape[axis] == stream.shape[axis] * std::ssize(lengths),
      "the lengths of '{}' do not suit its shape", stream.name);
  const int64_t bound = stream.shape[axis];
  Shape shape = all.shape;
  shape[axis] = 0;
  for (const int64_t length : lengths) {
    require(length >= 0 && length <= bound, "'{}' has the length {}, but room for {}", stream.name,
            length, bound);
    shape[axis] += length;
  }
  Tensor trimmed(all.type, shape);
  const Bytes row = run_bytes(all, axis + 1);
  auto next = trimmed.bytes.begin();
  for (int64_t k = 0; next != trimmed.bytes.end(); ++k)
    next = std::copy_n(all.bytes.begin() + k * bound * row, lengths[k % std::ssize(lengths)] * row,
                       next);
  return trimmed;
}

double mean_of_scalars(std::span<const Tensor> scalars) {
  double sum = 0;
  for (const Tensor& scalar : scalars) sum += scalar.reals()[0];
  return sum / static_cast<double>(scalars.size());
}

}  // namespace quiltsim
