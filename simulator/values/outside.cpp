#include "simulator/values/outside.h"

#include <algorithm>

namespace quiltsim {

Outside::Outside(const Program& program, const StreamTensors& inputs, StreamTensors& stored)
    : program_(program), inputs_(inputs), stored_(stored) {
  for (StreamId id(0); program.streams.contains(id); ++id.value) {
    const Stream& stream = program.streams[id];
    if (stream.direction == Direction::Store && element_count(stream.shape) == 0) {
      stored[id].assign(program.replicas * program.micro_batches, {stream.host_type, stream.shape});
    }
  }
}

bool Outside::has(const OffChipCopy& copy, int64_t chip) const {
  const auto* link = std::get_if<LinkId>(&copy.endpoint);
  if (!link) return true;
  const auto queue = sent_.find({*link, chip});
  return queue != sent_.end() && !queue->second.empty();
}

Tensor Outside::take(const OffChipCopy& copy, int64_t chip, Tensor around) {
  if (const auto* stream = std::get_if<StreamId>(&copy.endpoint))
    return convert(take_input(*stream, chip), copy.layout.type);
  if (const auto* remote = std::get_if<RemoteId>(&copy.endpoint)) return read_remote(*remote, chip);
  Tensor tensor = copy.round ? std::move(around) : Tensor(copy.layout.type, copy.layout.shape);
  auto& queue = sent_[{std::get<LinkId>(copy.endpoint), chip}];
  const std::span part = part_of(tensor, copy, chip);
  if (queue.front().size() != part.size()) {
    throw InvalidProgram(fmt::format("invalid program: chip {} expects {} bytes, but {} arrive",
                                     chip, part.size(), queue.front().size()));
  }
  std::ranges::copy(queue.front(), part.begin());
  queue.pop_front();
  return tensor;
}

void Outside::give(const OffChipCopy& copy, int64_t chip, Tensor tensor) {
  if (const auto* id = std::get_if<StreamId>(&copy.endpoint)) {
    const Stream& stream = program_.streams[*id];
    const size_t index = next_index(*id, chip);
    std::vector<Tensor>& tensors = stored_[*id];
    tensors.resize(std::max(tensors.size(), index + 1));
    tensor.shape = stream.shape;
    tensors[index] = convert(std::move(tensor), stream.host_type);
  } else if (const auto* remote = std::get_if<RemoteId>(&copy.endpoint)) {
    overwritten_[{*remote, chip}] = std::move(tensor);
  } else {
    const LinkId link = std::get<LinkId>(copy.endpoint);
    const std::span part = part_of(tensor, copy, chip);
    sent_[{link, program_.receiver_of(link, chip)}].emplace_back(part.begin(), part.end());
  }
}

void Outside::read_variables(std::map<std::string, Tensor>& variables) const {
  for (RemoteId id(0); program_.remotes.contains(id); ++id.value) {
    const RemoteTensor& remote = program_.remotes[id];
    if (remote.variable) variables[remote.name] = read_remote(id, remote.stage);
  }
}

size_t Outside::next_index(StreamId id, int64_t chip) {
  return indices_[{id, chip}]++ * program_.replicas + replica_of(chip);
}

Tensor Outside::take_input(StreamId id, int64_t chip) {
  const Stream& stream = program_.streams[id];
  if (stream.supply == Supply::BatchNumber) {
    const auto number = static_cast<double>(next_index(id, chip));
    return Tensor::of_reals(DType::I64, {}, {number});
  }
  const auto found = inputs_.find(id);
  require(found != inputs_.end() && !found->second.empty(), "input '{}' has no value", stream.name);
  const Tensor& tensor = found->second[next_index(id, chip) % found->second.size()];
  require(tensor.shape == stream.shape, "input '{}' has shape {}, but {} is expected", stream.name,
          to_string(tensor.shape), to_string(stream.shape));
  return tensor;
}

Tensor Outside::read_remote(RemoteId id, int64_t chip) const {
  if (const auto found = overwritten_.find({id, chip}); found != overwritten_.end())
    return found->second;
  const RemoteTensor& remote = program_.remotes[id];
  return remote.source ? convert(remote.source(), remote.type) : Tensor(remote.type, remote.shape);
}

std::span<std::byte> Outside::part_of(Tensor& tensor, const OffChipCopy& copy, int64_t chip) const {
  if (!copy.round) return tensor.bytes;
  const int64_t part = floor_mod(replica_of(chip) - *copy.round, program_.replicas);
  const auto edge = [&](int64_t k) {
    return tensor.bytes.data() + tensor.size() * k / program_.replicas * size_of(tensor.type);
  };
  return {edge(part), edge(part + 1)};
}

}  // namespace quiltsim
