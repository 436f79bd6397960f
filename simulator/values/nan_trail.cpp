#include "simulator/values/nan_trail.h"

#include <cmath>

namespace quiltsim {
namespace {

bool has_nan(const std::byte* first, Bytes bytes, DType type) {
  for (Bytes offset = 0; is_float(type) && !is_packed(type) && offset < bytes;
       offset += size_of(type)) {
    if (std::isnan(load_scalar(first + offset, type).real)) return true;
  }
  return false;
}

}  // namespace

bool holds_nan(const Tensor& tensor) {
  return has_nan(tensor.bytes.data(), std::ssize(tensor.bytes), tensor.type);
}

bool NanTrail::holds_nan(const ComputeStep& step, size_t operand, Sram& sram) const {
  const ComputePattern& pattern = program_.compute_patterns[step.pattern];
  bool found = false;
  const auto look = [&](int64_t tile, const Vertex& vertex, Address address, Bytes size) {
    const size_t reads = vertex.reads.size();
    const DType type =
        (operand < reads ? vertex.reads[operand] : vertex.writes[operand - reads]).type;
    found = found || has_nan(sram.tile(tile) + address, size, type);
  };
  code_.for_each_run(step, pattern, operand, look);
  return found;
}

RowId NanTrail::maker_of(Buffer buffer) const {
  const auto found = buffers_.find(buffer);
  return found == buffers_.end() ? RowId() : found->second;
}

RowId NanTrail::suspect(const ComputeStep& step, RowId row, int64_t chip, Sram& sram) const {
  const ComputePattern& pattern = program_.compute_patterns[step.pattern];
  if (pattern.vertices.empty()) return row;
  const Vertex& vertex = pattern.vertices[0];
  for (size_t k = 0; k < (vertex.accumulate ? step.operands.size() : vertex.reads.size()); ++k) {
    if (holds_nan(step, k, sram)) return maker_of({chip, step.operands[k]});
  }
  return row;
}

void NanTrail::computed(const ComputeStep& step, RowId suspect, int64_t chip, Sram& sram) {
  const size_t reads = program_.compute_patterns[step.pattern].kernel.staged.size();
  for (size_t k = reads; k < step.operands.size(); ++k) {
    const Buffer buffer = {chip, step.operands[k]};
    if (holds_nan(step, k, sram)) buffers_[buffer] = suspect;
  }
}

void NanTrail::moved(const Move& move, int64_t chip) {
  const auto found = buffers_.find({chip, move.source});
  if (found != buffers_.end()) buffers_[{chip, move.destination}] = found->second;
}

void NanTrail::loaded(const OffChipCopy& copy, int64_t chip, const Tensor& tensor) {
  if (quiltsim::holds_nan(tensor)) buffers_[{chip, copy.address}] = outside_[copy.endpoint];
}

void NanTrail::stored(const OffChipCopy& copy, int64_t chip, const Tensor& tensor) {
  if (!quiltsim::holds_nan(tensor)) return;
  const RowId maker = outside_[copy.endpoint] = maker_of({chip, copy.address});
  const auto* stream = std::get_if<StreamId>(&copy.endpoint);
  if (stream && maker.valid() && !first) first = {*stream, maker};
}

void NanTrail::handed_over(const HandOver& hand_over, const Tensor& tensor) {
  const RowId maker = outside_[hand_over.remote];
  if (!first && maker.valid() && quiltsim::holds_nan(tensor)) first = {hand_over.stream, maker};
}

}  // namespace quiltsim
