#pragma once

#include <span>

#include "jobs/input_files.h"

namespace quiltsim {

using Batches = std::map<std::string, std::vector<Tensor>>;

/// A file holds whole batches one after another along the stream's batch axis. Scalars come as a
/// list.
std::vector<Tensor> split_batches(const Stream& stream, const Tensor& all);

/// Splits the tensors that go to these streams. Any others are one batch.
Batches split_batches(const Table<StreamId, Stream>& streams, const NamedTensors& given);

/// How many batches there are, which must be whole steps. An input may serve every step with one
/// batch, as a fixed mask does. Labels may not: they must match the model's inputs.
size_t count_batches(const Batches& batches, const std::string& labels, int64_t each_step);

/// Shares out the rows among the program's steps, replicas and micro-batches.
StreamTensors bind_rows(const Program& program, const NamedTensors& given);

/// Undoes `split_batches`. Without a batch axis, the batches follow each other along the first.
Tensor join_batches(std::span<const Tensor> batches, std::optional<int64_t> axis);

/// Drops the padding of an output with an open length, from each of its joined batches.
Tensor trim_batches(const Stream& stream, const Tensor& all, const Shape& lengths);

double mean_of_scalars(std::span<const Tensor> scalars);

}  // namespace quiltsim
