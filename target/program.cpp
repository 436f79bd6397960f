#include "target/program.h"

#include <algorithm>

namespace quiltsim {
namespace {

int64_t count_runs(const MessageShape& shape, Bytes MessageShape::Loop::* stride) {
  Bytes run = shape.bytes;
  for (auto loop = shape.loops.rbegin(); loop != shape.loops.rend(); ++loop) {
    if (loop->count > 1 && (*loop).*stride != run) break;
    run *= loop->count;
  }
  return shape.total_bytes() / run;
}

}  // namespace

Bytes MessageShape::total_bytes() const {
  Bytes total = bytes;
  for (const Loop& loop : loops) total *= loop.count;
  return total;
}

int64_t MessageShape::source_runs() const { return count_runs(*this, &Loop::source_stride); }

int64_t MessageShape::destination_runs() const {
  return count_runs(*this, &Loop::destination_stride);
}

int64_t MessageShape::send_instructions(const Machine::Exchange& exchange) const {
  const int64_t runs = source_runs();
  return runs * ceil_div(total_bytes() / runs, exchange.send_words * kWordBytes);
}

std::vector<int32_t> Transfer::receivers_of(const Message& message) const {
  std::vector<int32_t> receivers = replica_offsets();
  for (int32_t& receiver : receivers) receiver += message.receiver;
  return receivers;
}

bool Transfer::suits_pairs() const {
  constexpr Bytes kDoubleWord = 2 * kWordBytes;
  const std::vector<int32_t> offsets = replica_offsets();
  for (size_t k = 0; k < offsets.size(); k += 2) {
    if (offsets[k] % 2 != 0 || k + 1 == offsets.size() || offsets[k + 1] != offsets[k] + 1) {
      return false;
    }
  }
  const auto whole = [](const MessageShape& shape) { return shape.bytes % kDoubleWord == 0; };
  const auto aligned = [](const Message& message) {
    return message.receiver % 2 == 0 &&
           (message.source_offset | message.destination_offset) % kDoubleWord == 0;
  };
  return std::ranges::all_of(shapes, whole) && std::ranges::all_of(messages, aligned);
}

std::vector<int32_t> Transfer::replica_offsets() const {
  std::vector<int32_t> offsets = {0};
  for (const auto& [count, stride] : replicas) {
    const size_t inner = offsets.size();
    for (size_t k = inner; k < inner * count; ++k) {
      offsets.push_back(static_cast<int32_t>(offsets[k - inner] + stride));
    }
  }
  return offsets;
}

std::pair<int64_t, Bytes> folded(const Layout& layout, int64_t tiles, int64_t cell_tile) {
  return {cell_tile % tiles, cell_tile / tiles * layout.cell_bytes()};
}

Bytes OffChipCopy::bytes(int64_t replicas) const {
  Bytes whole = layout.padded_bytes();
  if (part) {
    const int64_t all =
        ceil_div(layout.shape[part->dim], part->dim == layout.lane ? layout.group : 1);
    whole = whole / all *
            (all / part->period * part->size +
             std::clamp<int64_t>(all % part->period - part->begin, 0, part->size));
  }
  return round ? round_up(ceil_div(whole, replicas), kWordBytes) : whole;
}

std::vector<Address*> addresses_of(Step& step) {
  std::vector<Address*> addresses;
  if (auto* compute = std::get_if<ComputeStep>(&step.action)) {
    for (Address& operand : compute->operands) addresses.push_back(&operand);
    if (compute->scratch) addresses.push_back(&*compute->scratch);
  } else if (auto* exchange = std::get_if<ExchangeStep>(&step.action)) {
    for (Move& move : exchange->moves)
      addresses.insert(addresses.end(), {&move.source, &move.destination});
  } else if (auto* off_chip = std::get_if<OffChipStep>(&step.action)) {
    for (OffChipCopy& copy : off_chip->copies) addresses.push_back(&copy.address);
  }
  for (Region& region : step.fresh) addresses.push_back(&region.address);
  return addresses;
}

Step at_last_slots(Step step) {
  const std::vector<Address*> addresses = addresses_of(step);
  for (const Rotation& rotation : step.rotations)
    *addresses[rotation.address] += (rotation.count - 1) * rotation.stride;
  return step;
}

Step resolved(Step step, int64_t execution, std::span<const int64_t> counters) {
  const std::vector<Address*> addresses = addresses_of(step);
  for (const auto& [address, stride, count, slot, period] : step.rotations) {
    *addresses[address] +=
        floor_mod(slot ? slot->at(counters) : execution / period.value_or(1), count) * stride;
  }
  if (auto* off_chip = std::get_if<OffChipStep>(&step.action)) {
    for (OffChipCopy& copy : off_chip->copies) {
      if (!copy.window) continue;
      for (Index& start : copy.window->starts) start = {.offset = start.at(counters)};
    }
  }
  return step;
}

int64_t Program::batch_rows() const {
  for (const Stream& stream : streams) {
    if (stream.direction == Direction::Load && stream.batch_axis)
      return std::max<int64_t>(1, stream.shape[*stream.batch_axis]);
  }
  return 1;
}

bool Program::takes_time(const OffChipCopy& copy) const {
  const auto* stream = std::get_if<StreamId>(&copy.endpoint);
  return !stream || streams[*stream].place == Place::Host;
}

std::set<DType> Program::number_types() const {
  std::set<DType> types;
  for (const ComputePattern& pattern : compute_patterns) {
    for (const Vertex& vertex : pattern.vertices) {
      for (const auto* operands : {&vertex.reads, &vertex.writes}) {
        for (const Operand& operand : *operands) types.insert(operand.type);
      }
    }
  }
  for (const Function& function : functions) {
    for (const Step& step : function) {
      const auto* off_chip = std::get_if<OffChipStep>(&step.action);
      if (!off_chip) continue;
      for (const OffChipCopy& copy : off_chip->copies) types.insert(copy.layout.type);
    }
  }
  return types;
}

int64_t Program::receiver_of(LinkId link, int64_t chip) const {
  const int64_t distance = links[link].receiver - links[link].sender;
  return distance == 0 ? (chip + std::ssize(chips)) % chip_count() : chip + distance;
}

std::string_view name_of(Pass pass) {
  constexpr std::string_view kNames[] = {"forward", "recompute", "backward", "update"};
  return kNames[static_cast<int>(pass)];
}

}  // namespace quiltsim
