#pragma once

#include <deque>

#include "simulator/simulate.h"

namespace quiltsim {

/// The values that are off the chips: at the host, in remote memory, and on links.
class Outside {
 public:
  Outside(const Program& program, const StreamTensors& inputs, StreamTensors& stored);

  /// Whether a load can go ahead.
  bool has(const OffChipCopy& copy, int64_t chip) const;
  /// A load of one part of a tensor takes the other parts from `around`.
  Tensor take(const OffChipCopy& copy, int64_t chip, Tensor around);
  void give(const OffChipCopy& copy, int64_t chip, Tensor tensor);
  /// Returns the tensor that changes hands.
  const Tensor& hand_over(const HandOver& hand_over, int64_t chip);

  /// Adds the first replica's remote variables.
  void read_variables(std::map<std::string, Tensor>& variables) const;

 private:
  int64_t replica_of(int64_t chip) const { return chip / std::ssize(program_.chips); }
  /// The number of the tensor that a chip takes from a stream, or gives it, next.
  size_t next_index(StreamId id, int64_t chip);
  Tensor take_input(StreamId id, int64_t chip);
  void give_output(StreamId id, int64_t chip, Tensor tensor);
  Tensor read_remote(RemoteId id, int64_t chip) const;
  /// A remote tensor's value, kept at hand from now on.
  Tensor& held(RemoteId id, int64_t chip);
  Tensor load_remote(RemoteId id, const OffChipCopy& copy, int64_t chip);
  /// The bytes of a tensor that a copy moves.
  std::span<std::byte> part_of(Tensor& tensor, const OffChipCopy& copy, int64_t chip) const;

  const Program& program_;
  const StreamTensors& inputs_;
  StreamTensors& stored_;
  std::map<std::pair<StreamId, int64_t>, size_t> indices_;
  std::map<std::pair<RemoteId, int64_t>, Tensor> held_;
  /// By link and receiving chip.
  std::map<std::pair<LinkId, int64_t>, std::deque<std::vector<std::byte>>> sent_;
};

}  // namespace quiltsim
