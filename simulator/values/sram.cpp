#include "simulator/values/sram.h"

#include <sys/mman.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "simulator/simulate.h"
#include "simulator/values/strided.h"
#include "vertices/vertices.h"

namespace quiltsim {
namespace {

/// A gap of an odd number of cache lines keeps equal addresses of tiles in different cache sets.
Bytes stride_for(Bytes bytes) { return round_up(bytes, 128) + 192; }

OffChipCopy in_bytes(OffChipCopy copy) {
  copy.layout = copy.layout.as_bytes();
  return copy;
}

/// One move's messages, grouped by receiver set. A set's data is put together on its first tile
/// and copied from there in long ranges, because the messages' own runs are short.
class Delivery {
 public:
  Delivery(Sram& sram, const Transfer& transfer, const Move& move)
      : sram_(sram),
        transfer_(transfer),
        move_(move),
        offsets_(transfer.replica_offsets()),
        set_ends_(sram.tiles() + 1),
        sorted_(transfer.messages.size()) {
    for (const Message& message : transfer.messages) ++set_ends_[message.receiver + 1];
    for (int32_t tile = 0; tile < sram.tiles(); ++tile) {
      if (set_ends_[tile + 1] > 0) firsts_.push_back(tile);
    }
    std::partial_sum(set_ends_.begin(), set_ends_.end(), set_ends_.begin());
    for (const Message& message : transfer.messages) {
      sorted_[set_ends_[message.receiver]++] = &message;
    }
    for (const MessageShape& shape : transfer.shapes) {
      landings_.push_back({source_span(reversed(shape)), shape.total_bytes()});
    }
  }

  void run() const {
    tbb::parallel_for(size_t{0}, firsts_.size(), [&](size_t set) { deliver(firsts_[set]); });
  }

 private:
  using Messages = std::span<const Message* const>;
  struct Landing {
    Interval span;
    Bytes bytes = 0;
  };

  void deliver(int32_t first) const {
    const Messages messages(sorted_.data() + (first == 0 ? 0 : set_ends_[first - 1]),
                            sorted_.data() + set_ends_[first]);
    for (const Message* message : messages) {
      copy_strided(transfer_.shapes[message->shape],
                   sram_.tile(message->sender + move_.sender_shift) +
                       (move_.source + message->source_offset),
                   sram_.tile(first) + (move_.destination + message->destination_offset));
    }
    if (offsets_.size() == 1) return;
    const std::vector<ByteRun> ranges = written_ranges(messages);
    const auto replicate = [&](const tbb::blocked_range<size_t>& replicas) {
      for (size_t k = replicas.begin(); k < replicas.end(); ++k) {
        for (const auto& [offset, size] : ranges) {
          const Address address = move_.destination + offset;
          std::memcpy(sram_.tile(first + offsets_[k]) + address, sram_.tile(first) + address, size);
        }
      }
    };
    constexpr size_t kReplicasInATask = 64;
    tbb::parallel_for(tbb::blocked_range<size_t>(1, offsets_.size(), kReplicasInATask), replicate);
  }

  std::vector<ByteRun> written_ranges(Messages messages) const {
    Landing all = {{INT64_MAX, INT64_MIN}};
    for (const Message* message : messages) {
      const auto& [span, bytes] = landings_[message->shape];
      all.span.low = std::min(all.span.low, message->destination_offset + span.low);
      all.span.high = std::max(all.span.high, message->destination_offset + span.high);
      all.bytes += bytes;
    }
    if (all.bytes == all.span.size()) return {{all.span.low, all.bytes}};

    // The gaps may hold other data, which differs from tile to tile.
    std::string written(all.span.size() + 1, 'n');
    for (const Message* message : messages) {
      const MessageShape& shape = transfer_.shapes[message->shape];
      for_each_run(shape, 0, message->destination_offset - all.span.low,
                   [&](Bytes, Bytes offset) { std::memset(&written[offset], 'y', shape.bytes); });
    }
    std::vector<ByteRun> ranges;
    for (size_t start = 0; start != std::string::npos;) {
      const size_t end = written.find('n', start);
      ranges.push_back({all.span.low + static_cast<Bytes>(start), static_cast<Bytes>(end - start)});
      start = written.find('y', end);
    }
    return ranges;
  }

  Sram& sram_;
  const Transfer& transfer_;
  const Move& move_;
  const std::vector<int32_t> offsets_;
  std::vector<int32_t> firsts_;
  std::vector<int32_t> set_ends_;  ///< In `sorted_`, by each set's first tile.
  std::vector<const Message*> sorted_;
  std::vector<Landing> landings_;  ///< By shape.
};

}  // namespace

Sram::Sram(int64_t tiles, Bytes bytes)
    : tiles_(tiles),
      bytes_(bytes),
      stride_(stride_for(bytes)),
      mapped_(std::max<int64_t>(tiles, 1) * stride_) {
  void* memory = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED,
          "this computer cannot hold {} bytes of simulated SRAM; a timing-only run needs none",
          mapped_);
  madvise(memory, mapped_, MADV_HUGEPAGE);  // Only a hint: page faults would dominate without it.
  memory_ = static_cast<std::byte*>(memory);
}

Sram::~Sram() { munmap(memory_, mapped_); }

void Sram::write(const OffChipCopy& copy, const Tensor& tensor) {
  const Layout& layout = copy.layout;
  if (tensor.type != layout.type || tensor.size() != element_count(layout.shape)) {
    throw InvalidProgram(fmt::format("invalid program: a tensor of {}{} has the layout {}",
                                     name_of(tensor.type), to_string(tensor.shape),
                                     to_string(layout)));
  }
  if (is_packed(layout.type)) {
    Tensor shaped = tensor;
    shaped.shape = layout.shape;
    return write(in_bytes(copy), packed(shaped, layout.lane));
  }
  tbb::parallel_for_each(pieces_of(copy), [&](const CellPiece& piece) {
    copy_strided(piece.shape, &tensor.bytes[piece.tensor_offset],
                 tile(piece.tile) + copy.address + piece.cell_offset);
  });
}

Tensor Sram::read(const OffChipCopy& copy) {
  const Layout& layout = copy.layout;
  if (is_packed(layout.type))
    return unpacked(read(in_bytes(copy)), layout.lane, layout.type, layout.shape);
  Tensor tensor(layout.type, layout.shape);
  tbb::parallel_for_each(pieces_of(copy), [&](const CellPiece& piece) {
    copy_strided(reversed(piece.shape), tile(piece.tile) + copy.address + piece.cell_offset,
                 &tensor.bytes[piece.tensor_offset]);
  });
  return tensor;
}

void Sram::deliver(const Transfer& transfer, const Move& move) {
  Delivery(*this, transfer, move).run();
}

}  // namespace quiltsim
