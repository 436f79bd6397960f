#pragma once

#include <span>

#include "tools/input_files.h"

namespace quiltsim {

using Batches = std::map<std::string, std::vector<Tensor>>;

/// A file holds whole batches one after another. Scalars come as a list.
std::vector<Tensor> split_batches(const std::string& name, const Tensor& all, const Shape& shape);

/// How many batches there are, which must be whole steps. An input may serve every step with one
/// batch, as a fixed mask does. Labels may not: they must match the model's inputs.
size_t count_batches(const Batches& batches, const std::string& labels, int64_t each_step);

StreamTensors bind_batches(const Program& program, const Batches& batches, size_t count);

/// Shares out the rows of one step among the program's replicas and micro-batches.
StreamTensors bind_rows(const Program& program, const NamedTensors& given);

/// Undoes `split_batches`.
Tensor join_batches(std::span<const Tensor> batches);

double mean_of_scalars(std::span<const Tensor> scalars);

}  // namespace quiltsim
