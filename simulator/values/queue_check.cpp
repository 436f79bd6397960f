#include "simulator/values/queue_check.h"

#include <algorithm>

#include "simulator/simulate.h"
#include "simulator/values/strided.h"

namespace quiltsim {

QueueCheck::QueueCheck(const Program& program, const ProgramCode& code, int64_t tiles, Bytes bytes)
    : program_(program), code_(code), landing_(tiles, bytes), leaving_(tiles, bytes) {}

/// Calls `visit(tile, address, bytes, writes)`.
template <typename Visit>
void QueueCheck::for_each_use(const Step& step, const Visit& visit) const {
  if (const auto* compute = std::get_if<ComputeStep>(&step.action)) {
    const ComputePattern& pattern = program_.compute_patterns[compute->pattern];
    for (size_t operand = 0; operand < compute->operands.size(); ++operand) {
      code_.for_each_run(*compute, pattern, operand,
                         [&](int64_t tile, const Vertex& vertex, Address address, Bytes bytes) {
                           visit(tile, address, bytes, operand >= vertex.reads.size());
                         });
    }
    for (int64_t tile = 0; compute->scratch && tile < std::ssize(pattern.vertex_of_tile); ++tile) {
      if (pattern.vertex_of_tile[tile] >= 0)
        visit(tile, *compute->scratch, pattern.scratch_bytes, true);
    }
  } else if (const auto* exchange = std::get_if<ExchangeStep>(&step.action)) {
    for (const Move& move : exchange->moves) {
      const Transfer& transfer = program_.transfers[move.transfer];
      const std::vector<int32_t> offsets = transfer.replica_offsets();
      for (const Message& message : transfer.messages) {
        const MessageShape& shape = transfer.shapes[message.shape];
        for_each_run(shape, move.source + message.source_offset,
                     move.destination + message.destination_offset, [&](Address from, Address to) {
                       visit(message.sender + move.sender_shift, from, shape.bytes, false);
                       for (const int32_t offset : offsets)
                         visit(message.receiver + offset, to, shape.bytes, true);
                     });
      }
    }
  } else if (const auto* off_chip = std::get_if<OffChipStep>(&step.action)) {
    for (const OffChipCopy& copy : off_chip->copies) {
      for_each_run(copy, [&](int64_t tile, Address address, Bytes bytes) {
        visit(tile, address, bytes, copy.direction == Direction::Load);
      });
    }
  }
}

void QueueCheck::count(const Step& step, int change) {
  for_each_use(step, [&](int64_t tile, Address address, Bytes bytes, bool writes) {
    for (std::byte& count : std::span((writes ? landing_ : leaving_).tile(tile) + address, bytes))
      count = static_cast<std::byte>(static_cast<int>(count) + change);
  });
}

void QueueCheck::count_earlier(const Step& step, int change) {
  if (!step.queued) return;
  for (const auto& [ticket, earlier] : queued_) {
    if (std::ranges::count(step.queued->after, ticket) > 0) count(earlier, change);
  }
}

void QueueCheck::check_remotes(const OffChipStep& step, const std::optional<Queued>& queued,
                               const std::string& place) {
  std::vector<RemoteUse> uses;
  const Ticket ticket = queued ? queued->ticket : Ticket();
  for (const OffChipCopy& copy : step.copies) {
    if (const auto* remote = std::get_if<RemoteId>(&copy.endpoint))
      uses.push_back({*remote, copy.direction == Direction::Store, ticket});
    if (copy.rows) uses.push_back({*copy.rows, false, ticket});
  }
  for (const RemoteUse& use : uses) {
    for (const RemoteUse& earlier : remote_uses_) {
      if (earlier.remote != use.remote || !(earlier.writes || use.writes)) continue;
      throw InvalidProgram(fmt::format(
          "memory check: remote tensor '{}' is {} with no wait and sync since it was {}, in {}",
          program_.remotes[use.remote].name, use.writes ? "written" : "read",
          earlier.writes ? "written" : "read", place));
    }
  }
  if (queued) remote_uses_.insert(remote_uses_.end(), uses.begin(), uses.end());
}

void QueueCheck::perform(const Step& step, const std::string& place) {
  if (const auto* await = std::get_if<AwaitStep>(&step.action)) {
    for (const Ticket ticket : await->tickets) {
      if (const auto node = queued_.extract(ticket)) count(node.mapped(), -1);
      for (RemoteUse& use : remote_uses_) use.ticket = use.ticket == ticket ? Ticket() : use.ticket;
    }
    return;
  }
  const auto* off_chip = std::get_if<OffChipStep>(&step.action);
  const auto takes_time = [&](const OffChipCopy& copy) { return program_.takes_time(copy); };
  const bool syncs = off_chip ? std::ranges::any_of(off_chip->copies, takes_time)
                              : std::holds_alternative<ExchangeStep>(step.action);
  if (syncs && !step.queued)
    std::erase_if(remote_uses_, [](const RemoteUse& use) { return !use.ticket.valid(); });
  if (off_chip) check_remotes(*off_chip, step.queued, place);

  count_earlier(step, -1);
  for_each_use(step, [&](int64_t tile, Address address, Bytes bytes, bool writes) {
    const auto require_none = [&](Sram& counts, std::string_view fault) {
      const std::span run(counts.tile(tile) + address, bytes);
      const auto found =
          std::ranges::find_if(run, [](std::byte count) { return count != std::byte{}; });
      if (found == run.end()) return;
      throw InvalidProgram(fmt::format(
          "memory check: address {} of tile {} is {} with no wait for the queued step that {} it, "
          "in {}",
          address + (found - run.begin()), tile, writes ? "written" : "read", fault, place));
    };
    require_none(landing_, "writes");
    if (writes) require_none(leaving_, "reads");
  });
  count_earlier(step, 1);
  if (step.queued) count(queued_[step.queued->ticket] = step, 1);
}

}  // namespace quiltsim
