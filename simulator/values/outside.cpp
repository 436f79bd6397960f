#include "simulator/values/outside.h"

#include <algorithm>
#include <utility>

namespace quiltsim {
namespace {

/// Visits each run that a window of shape `part` shares with its tensor, as (offset in the tensor,
/// offset in the window, bytes).
template <typename Visit>
void for_each_shared_run(const Tensor& whole, const RemoteWindow& window, const Shape& part,
                         Visit visit) {
  const Shape whole_strides = row_major_strides(whole.shape), strides = row_major_strides(part);
  Shape firsts, rows;
  for (size_t dim = 0; dim < part.size(); ++dim) {
    const int64_t start = window.starts[dim].offset;
    firsts.push_back(std::max<int64_t>(0, -start));
    rows.push_back(std::min(part[dim], whole.shape[dim] - start) - firsts[dim]);
    if (rows[dim] <= 0) return;
  }
  const Bytes size = size_of(whole.type);
  const Bytes run = std::exchange(rows.back(), 1) * size;
  Shape row(part.size());
  do {
    int64_t outer = 0, inner = 0;
    for (size_t dim = 0; dim < part.size(); ++dim) {
      inner += (firsts[dim] + row[dim]) * strides[dim];
      outer += (firsts[dim] + row[dim] + window.starts[dim].offset) * whole_strides[dim];
    }
    visit(outer * size, inner * size, run);
  } while (advance(row, rows));
}

/// Calls `visit(offset in the table, offset in the part, bytes)` for each numbered row. Negative
/// numbers count from the end, as a lookup's do on a tile.
template <typename Visit>
void for_each_row(const Tensor& table, const std::string& name, const Tensor& numbers,
                  Visit visit) {
  const int64_t count = table.shape[0];
  const Bytes bytes = std::ssize(table.bytes) / count;
  for (int64_t k = 0; k < numbers.size(); ++k) {
    const int64_t number = numbers.at(k).integer;
    require(number >= -count && number < count, "'{}': index {} is out of range: expected {} to {}",
            name, number, -count, count - 1);
    visit(floor_mod(number, count) * bytes, k * bytes, bytes);
  }
}

}  // namespace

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
  if (const auto* remote = std::get_if<RemoteId>(&copy.endpoint))
    return load_remote(*remote, copy, chip);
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
    give_output(*id, chip, std::move(tensor));
  } else if (const auto* remote = std::get_if<RemoteId>(&copy.endpoint);
             remote && (copy.window || copy.rows)) {
    Tensor& whole = held(*remote, chip);
    const auto put = [&](Bytes to, Bytes from, Bytes bytes) {
      std::copy_n(&tensor.bytes[from], bytes, &whole.bytes[to]);
    };
    if (copy.rows) {
      for_each_row(whole, program_.remotes[*remote].name, held(*copy.rows, chip), put);
    } else {
      for_each_shared_run(whole, *copy.window, tensor.shape, put);
    }
  } else if (remote) {
    tensor.shape = program_.remotes[*remote].shape;
    held_[{*remote, chip}] = std::move(tensor);
  } else {
    const LinkId link = std::get<LinkId>(copy.endpoint);
    const std::span part = part_of(tensor, copy, chip);
    sent_[{link, program_.receiver_of(link, chip)}].emplace_back(part.begin(), part.end());
  }
}

const Tensor& Outside::hand_over(const HandOver& hand_over, int64_t chip) {
  if (program_.streams[hand_over.stream].direction == Direction::Store) {
    give_output(hand_over.stream, chip, held(hand_over.remote, chip));
    return held(hand_over.remote, chip);
  }
  const RemoteTensor& remote = program_.remotes[hand_over.remote];
  Tensor tensor = convert(take_input(hand_over.stream, chip), remote.type);
  tensor.shape = remote.shape;
  return held_[{hand_over.remote, chip}] = std::move(tensor);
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
  if (!stream.quantised) return encode(tensor, stream.encoding);
  return stream.quantised->of(convert(tensor, stream.quantised->values));
}

void Outside::give_output(StreamId id, int64_t chip, Tensor tensor) {
  const Stream& stream = program_.streams[id];
  const size_t index = next_index(id, chip);
  std::vector<Tensor>& tensors = stored_[id];
  tensors.resize(std::max(tensors.size(), index + 1));
  tensor.shape = stream.shape;
  tensors[index] = convert(std::move(tensor), stream.host_type);
}

Tensor& Outside::held(RemoteId id, int64_t chip) {
  if (const auto found = held_.find({id, chip}); found != held_.end()) return found->second;
  Tensor tensor = read_remote(id, chip);
  const RemoteTensor& remote = program_.remotes[id];
  if (tensor.size() != element_count(remote.shape))
    throw InvalidProgram(fmt::format("invalid program: '{}' has the wrong size", remote.name));
  tensor.shape = remote.shape;
  return held_[{id, chip}] = std::move(tensor);
}

Tensor Outside::load_remote(RemoteId id, const OffChipCopy& copy, int64_t chip) {
  if (!copy.window && !copy.rows) return read_remote(id, chip);
  const Tensor& whole = held(id, chip);
  Tensor part(whole.type, copy.layout.shape);
  const auto take = [&](Bytes from, Bytes to, Bytes bytes) {
    std::copy_n(&whole.bytes[from], bytes, &part.bytes[to]);
  };
  if (copy.rows) {
    for_each_row(whole, program_.remotes[id].name, held(*copy.rows, chip), take);
  } else {
    for_each_shared_run(whole, *copy.window, part.shape, take);
  }
  return part;
}

Tensor Outside::read_remote(RemoteId id, int64_t chip) const {
  if (const auto found = held_.find({id, chip}); found != held_.end()) return found->second;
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
