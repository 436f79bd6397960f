#include "tools/batches.h"

#include <algorithm>

namespace quiltsim {

std::vector<Tensor> split_batches(const std::string& name, const Tensor& all, const Shape& shape) {
  if (all.shape == shape) return {all};
  Shape one = all.shape;
  if (shape.empty() && one.size() == 1) one.clear();
  if (!one.empty() && !shape.empty() && shape[0] > 0 && one[0] % shape[0] == 0) one[0] = shape[0];
  require(one == shape && all.size() > 0,
          "'{}' has shape {}, but {} is expected, or a whole multiple of its rows", name,
          to_string(all.shape), to_string(shape));
  std::vector<Tensor> batches(all.size() / element_count(shape), Tensor(all.type, shape));
  auto next = all.bytes.begin();
  for (Tensor& batch : batches) {
    std::copy_n(next, batch.bytes.size(), batch.bytes.begin());
    next += std::ssize(batch.bytes);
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

StreamTensors bind_rows(const Program& program, const NamedTensors& given) {
  const int64_t each_step = program.replicas * program.micro_batches;
  if (each_step == 1) return bind_inputs(program, given);
  Batches batches;
  for (const auto& [name, tensor] : given) batches[name] = {tensor};
  for (const Stream& stream : program.streams) {
    if (stream.direction == Direction::Load && given.contains(stream.name))
      batches[stream.name] = split_batches(stream.name, given.at(stream.name), stream.shape);
  }
  const auto count = static_cast<int64_t>(count_batches(batches, "", each_step));
  require(count <= each_step, "the inputs hold {} batches of rows, but the run takes only {}",
          count, each_step);
  return bind_batches(program, batches, count);
}

Tensor join_batches(std::span<const Tensor> batches) {
  if (batches.size() == 1) return batches[0];
  Tensor all = batches[0];
  if (all.shape.empty()) all.shape = {1};
  all.shape[0] *= std::ssize(batches);
  for (const Tensor& batch : batches.subspan(1))
    all.bytes.insert(all.bytes.end(), batch.bytes.begin(), batch.bytes.end());
  return all;
}

double mean_of_scalars(std::span<const Tensor> scalars) {
  double sum = 0;
  for (const Tensor& scalar : scalars) sum += scalar.reals()[0];
  return sum / static_cast<double>(scalars.size());
}

}  // namespace quiltsim
