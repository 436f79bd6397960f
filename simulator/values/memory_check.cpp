#include "simulator/values/memory_check.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "simulator/simulate.h"
#include "simulator/values/strided.h"

namespace quiltsim {
namespace {

constexpr Interval kNothing = {INT32_MAX, -1};

/// The first of the bytes that equals `mark`, or -1.
Address find_mark(const std::byte* tile, Address address, Bytes bytes, int mark) {
  const void* found = std::memchr(tile + address, mark, bytes);
  return found == nullptr ? -1 : static_cast<const std::byte*>(found) - tile;
}

void mark(Sram& marks, const OffChipCopy& copy, int value) {
  for_each_run(copy, [&](int64_t tile, Address address, Bytes bytes) {
    std::memset(marks.tile(tile) + address, value, bytes);
  });
}

}  // namespace

MemoryCheck::MemoryCheck(const Program& program, const ProgramCode& code, int64_t tiles,
                         Bytes bytes)
    : program_(program),
      code_(code),
      written_(tiles, bytes),
      claimed_(tiles, bytes),
      flying_(tiles, bytes),
      claimed_spans_(tiles, kNothing) {}

void MemoryCheck::load(const std::vector<Resident>& residents) {
  for (const Resident& resident : residents) {
    place_ = fmt::format("the load of '{}'", resident.name);
    load(copy_of(resident));
  }
}

void MemoryCheck::read_back(const Resident& resident) {
  begin(fmt::format("the final read of '{}'", resident.name));
  store(copy_of(resident));
}

void MemoryCheck::perform(const Step& step) {
  for (const Region& region : step.fresh) forget(region);
  if (std::holds_alternative<CallStep>(step.action)) return;
  constexpr std::string_view kKinds[] = {"a compute", "an exchange", "an off-chip", "a call",
                                         "an await"};
  begin(fmt::format("{} step of row {} '{}'", kKinds[step.action.index()], step.row.value,
                    program_.rows[step.row].name));
  if (step.queued && !queues_) queues_.emplace(program_, code_, written_.tiles(), written_.bytes());
  if (queues_) queues_->perform(step, place_);
  std::visit([&](const auto& action) { perform(action); }, step.action);
}

void MemoryCheck::forget(const Region& region) {
  const Bytes bytes = std::min(region.bytes, written_.bytes() - region.address);
  const int64_t end_tile = std::min(region.end_tile, written_.tiles());
  for (int64_t tile = region.first_tile; tile < end_tile && bytes > 0; ++tile) {
    std::memset(written_.tile(tile) + region.address, 0, bytes);
  }
}

void MemoryCheck::perform(const ComputeStep& step) {
  const ComputePattern& pattern = program_.compute_patterns[step.pattern];
  // Whatever lay in the scratch memory is lost, even to this step's reads.
  for (int64_t tile = 0; step.scratch && tile < std::ssize(pattern.vertex_of_tile); ++tile) {
    if (pattern.vertex_of_tile[tile] < 0 || pattern.scratch_bytes == 0) continue;
    claim(tile, *step.scratch, pattern.scratch_bytes);
    forget({tile, tile + 1, *step.scratch, pattern.scratch_bytes});
  }
  for (size_t operand = 0; operand < step.operands.size(); ++operand) {
    const auto touch = [&](int64_t tile, const Vertex& vertex, Address address, Bytes size) {
      const bool is_read = operand < vertex.reads.size();
      if (is_read || vertex.accumulate) require_written(tile, address, size);
      if (!is_read) write(tile, address, size);
    };
    code_.for_each_run(step, pattern, operand, touch);
  }
}

void MemoryCheck::perform(const ExchangeStep& step) {
  for (const Move& move : step.moves) {
    const Transfer& transfer = program_.transfers[move.transfer];
    const std::vector<int32_t> offsets = transfer.replica_offsets();
    for (const Message& message : transfer.messages) {
      const MessageShape& shape = transfer.shapes[message.shape];
      for (const int32_t offset : offsets) {
        for_each_run(
            shape, 0, move.destination + message.destination_offset,
            [&](Bytes, Address run) { claim(message.receiver + offset, run, shape.bytes); });
      }
    }
  }
  for (const Move& move : step.moves) {
    const Transfer& transfer = program_.transfers[move.transfer];
    for (const Message& message : transfer.messages) {
      const MessageShape& shape = transfer.shapes[message.shape];
      for_each_run(shape, move.source + message.source_offset, 0, [&](Address run, Bytes) {
        require_unclaimed(message.sender + move.sender_shift, run, shape.bytes,
                          "is both sent and overwritten");
      });
    }
    // Padding travels with its neighbours, and stays unwritten.
    written_.deliver(transfer, move);
  }
}

void MemoryCheck::perform(const OffChipStep& step) {
  for (const OffChipCopy& copy : step.copies) {
    if (copy.background) {
      start(copy);
    } else if (copy.direction == Direction::Load && !copy.round) {
      load(copy);
    } else {
      store(copy);  // Also for part of a tensor, which lands among values that must exist.
    }
  }
}

void MemoryCheck::start(const OffChipCopy& copy) {
  if (!tickets_.admits(*copy.background)) return;
  if (copy.direction == Direction::Load) {
    load(copy);
    mark(written_, copy, 0);
  } else {
    store(copy);
  }
  mark(flying_, copy, 1);
  tickets_.start(*copy.background, copy);
}

void MemoryCheck::perform(const AwaitStep& step) {
  for (const OffChipCopy& copy : tickets_.redeem(step)) {
    mark(flying_, copy, 0);
    if (copy.direction == Direction::Load) load(copy);
  }
}

void MemoryCheck::begin(std::string place) {
  place_ = std::move(place);
  for (int64_t tile = 0; tile < claimed_.tiles(); ++tile) {
    const Interval span = std::exchange(claimed_spans_[tile], kNothing);
    if (span.size() > 0) std::memset(claimed_.tile(tile) + span.low, 0, span.size());
  }
}

void MemoryCheck::load(const OffChipCopy& copy) {
  for_each_run(copy, std::bind_front(&MemoryCheck::write, this));
}

void MemoryCheck::store(const OffChipCopy& copy) {
  for_each_run(copy, std::bind_front(&MemoryCheck::require_written, this));
}

void MemoryCheck::require_written(int64_t tile, Address address, Bytes bytes) {
  const Address found = find_mark(written_.tile(tile), address, bytes, 0);
  if (found >= 0) fail(tile, found, "is read, but was never written");
}

void MemoryCheck::require_unclaimed(int64_t tile, Address address, Bytes bytes,
                                    std::string_view fault) {
  const Address found = find_mark(claimed_.tile(tile), address, bytes, 1);
  if (found >= 0) fail(tile, found, fault);
}

void MemoryCheck::claim(int64_t tile, Address address, Bytes bytes) {
  require_unclaimed(tile, address, bytes, "is written twice");
  if (tickets_.any()) {
    const Address found = find_mark(flying_.tile(tile), address, bytes, 1);
    if (found >= 0) fail(tile, found, "is written during a background copy");
  }
  std::memset(claimed_.tile(tile) + address, 1, bytes);
  Interval& span = claimed_spans_[tile];
  span = {std::min(span.low, address), std::max(span.high, address + bytes - 1)};
}

void MemoryCheck::write(int64_t tile, Address address, Bytes bytes) {
  claim(tile, address, bytes);
  std::memset(written_.tile(tile) + address, 1, bytes);
}

void MemoryCheck::fail(int64_t tile, Address address, std::string_view fault) const {
  throw InvalidProgram(
      fmt::format("memory check: address {} of tile {} {}, in {}", address, tile, fault, place_));
}

}  // namespace quiltsim
