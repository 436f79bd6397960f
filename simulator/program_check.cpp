#include "simulator/program_check.h"

#include <tbb/parallel_for.h>
#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <cmath>

#include "simulator/simulate.h"
#include "simulator/values/strided.h"
#include "target/checked.h"
#include "target/machine_keys.h"
#include "vertices/vertices.h"

namespace quiltsim {
namespace {

void check_encoding(const Expr& formula) {
  const auto load = std::ranges::find(formula.nodes, Fn::Load, &ExprNode::fn);
  require(load != formula.nodes.end() && formula.results.size() == 1 &&
              std::ranges::none_of(formula.nodes, is_reduction, &ExprNode::fn),
          "an input's encoding is malformed");
  check(formula, {load->type});
}

void check_quantised(const Stream& stream) {
  const auto& [type, block] = stream.quantised->quantisation;
  require(stream.direction == Direction::Load && is_narrow(type) &&
              is_float(stream.quantised->values) && !block.empty() &&
              block.size() == stream.shape.size() && element_count(block) > 0 &&
              element_count(stream.shape) > 0,
          "the blocks of input '{}' are malformed", stream.name);
}

constexpr int kMaxCallDepth = 64;
constexpr int kMaxLoops = 2 * kMaxRank;
constexpr Bytes kMaxAddress = Bytes{1} << 31;
constexpr int64_t kMaxSlab = int64_t{1} << 26;
constexpr int64_t kMaxFigure = int64_t{1} << 60;
/// Steps times tiles: as stored, which bounds memory, and as executed, which bounds time.
constexpr int64_t kMaxStoredTileSteps = int64_t{1} << 31;
constexpr int64_t kMaxExecutedTileSteps = int64_t{1} << 38;
constexpr int64_t kMaxExecutedSteps = int64_t{1} << 30;

void require_within(std::string_view what, int64_t value, int64_t least, int64_t most) {
  require(value >= least && value <= most, "{} is {}, outside {} to {}", what, value, least, most);
}

/// What a transfer touches, before a move shifts it.
struct TransferReach {
  Interval senders = {kMaxAddress, -kMaxAddress};
  Interval source = senders;
  Interval destination = senders;
  int64_t last_receiver = 0;
};

void include(Interval& all, int64_t offset, Interval part) {
  all = {std::min(all.low, offset + part.low), std::max(all.high, offset + part.high)};
}

void check_shape(const MessageShape& shape) {
  require_within("a message's run", shape.bytes, 1, kMaxAddress);
  require_within("a message's number of loops", std::ssize(shape.loops), 0, kMaxLoops);
  Bytes total = shape.bytes;
  for (const auto& [count, source_stride, destination_stride] : shape.loops) {
    require_within("a message's loop count", count, 1, kMaxAddress / total);
    require_within("a message's stride", source_stride, -kMaxAddress, kMaxAddress);
    require_within("a message's stride", destination_stride, -kMaxAddress, kMaxAddress);
    total *= count;
  }
}

/// Returns the offsets of a set's tiles from its first.
std::vector<int32_t> check_replicas(const Transfer& transfer, int64_t tiles) {
  int64_t receivers = 1;
  for (const auto& [count, stride] : transfer.replicas) {
    require_within("a multicast's count", count, 1, tiles / receivers);
    if (count > 1) require_within("a multicast's stride", stride, 1, tiles / (count - 1));
    receivers *= count;
  }
  return transfer.replica_offsets();
}

TransferReach check_transfer(const Transfer& transfer, int64_t tiles) {
  const std::vector<int32_t> offsets = check_replicas(transfer, tiles);
  std::vector<std::pair<Interval, Interval>> spans;
  for (const MessageShape& shape : transfer.shapes) {
    check_shape(shape);
    spans.emplace_back(source_span(shape), source_span(reversed(shape)));
  }
  TransferReach reach;
  std::vector<int32_t> set_of_tile(tiles, -1);
  for (const Message& message : transfer.messages) {
    require_within("a message's shape", message.shape, 0, std::ssize(spans) - 1);
    require_within("a message's receiver", message.receiver, 0, tiles - 1 - offsets.back());
    include(reach.senders, message.sender, {});
    include(reach.source, message.source_offset, spans[message.shape].first);
    include(reach.destination, message.destination_offset, spans[message.shape].second);
    if (set_of_tile[message.receiver] == message.receiver) continue;
    for (const int32_t offset : offsets) {
      const int32_t tile = message.receiver + offset;
      require(set_of_tile[tile] < 0, "tile {} is in two receiver sets of one transfer", tile);
      set_of_tile[tile] = message.receiver;
    }
    reach.last_receiver = std::max<int64_t>(reach.last_receiver, message.receiver + offsets.back());
  }
  require(transfer.on_second_network.empty() ||
              transfer.on_second_network.size() == transfer.messages.size(),
          "a transfer names the networks of only some of its messages");
  require(!transfer.paired || transfer.suits_pairs(),
          "a paired transfer must bring whole double words to whole pairs of tiles");
  return reach;
}

void check_pattern(const Machine& machine, const ComputePattern& pattern) {
  check(pattern, machine);
  for (const int32_t vertex : pattern.vertex_of_tile) {
    require_within("a tile's vertex", vertex, -1, std::ssize(pattern.vertices) - 1);
  }
}

void check_layout_part(const OffChipCopy& copy) {
  const auto [dim, period, begin, size] = *copy.part;
  require(copy.direction == Direction::Load && !copy.background, "only a plain load can be a part");
  require_within("a part's dimension", dim, 0, std::ssize(copy.layout.shape) - 1);
  require_within("a part's period", period, 1, copy.layout.shape[dim]);
  require_within("a part's beginning", begin, 0, period - 1);
  require_within("a part's size", size, 1, period - begin);
}

void check_queued(const Step& step) {
  const auto* off_chip = std::get_if<OffChipStep>(&step.action);
  const auto is_remote = [](const OffChipCopy& copy) {
    return port_of(copy.endpoint) == Port::Remote && !copy.background;
  };
  require(off_chip ? off_chip->hand_overs.empty() && !off_chip->copies.empty() &&
                         std::ranges::all_of(off_chip->copies, is_remote)
                   : std::holds_alternative<ExchangeStep>(step.action),
          "only an exchange, or copies of remote tensors, can be queued");
}

class Checker {
 public:
  explicit Checker(const Program& program)
      : program_(program), tiles_(program.machine.tiles), reaches_(program.transfers.size()) {}

  ProgramNeeds run() {
    check_sizes();
    tbb::parallel_for_each(program_.compute_patterns,
                           std::bind_front(check_pattern, program_.machine));
    tbb::parallel_for(size_t{0}, reaches_.size(), [&](size_t k) {
      reaches_[TransferId(k)] = check_transfer(program_.transfers[TransferId(k)], tiles_);
    });
    for (const ComputePattern& pattern : program_.compute_patterns) check_tiles(pattern);
    for (const Stream& stream : program_.streams) {
      element_count(stream.shape);
      if (!stream.encoding.nodes.empty()) check_encoding(stream.encoding);
      if (stream.quantised) check_quantised(stream);
      if (stream.batch_axis)
        require_within("a batch axis", *stream.batch_axis, 0, std::ssize(stream.shape) - 1);
    }
    check_outside();
    for (const Function& function : program_.functions) check_function(function);
    for (const ChipProgram& chip : program_.chips) check_chip(chip);
    check_estimates();
    return needs_;
  }

 private:
  struct FunctionSize {
    int64_t steps = 0;
    int depth = 0;
    int32_t counters = 0;  ///< How many calls must be under way for its steps' indices.
  };

  void check_sizes() const {
    check(program_.machine);
    require_within("the number of chips", std::ssize(program_.chips), 1, program_.machine.chips);
    require_within("the number of replicas", program_.replicas, 1,
                   program_.machine.chips / std::ssize(program_.chips));
    require_within("the number of micro-batches", program_.micro_batches, 1, kMaxExecutedSteps);
    size_t stored = program_.compute_patterns.size() + program_.transfers.size();
    for (const Function& function : program_.functions) stored += function.size();
    require_within("the number of steps and patterns", stored, 0, kMaxStoredTileSteps / tiles_);
  }

  void check_outside() {
    const auto last_stage = std::ssize(program_.chips) - 1;
    std::vector<Bytes> held(program_.chips.size());
    for (const RemoteTensor& remote : program_.remotes) {
      require_within("a remote tensor's stage", remote.stage, 0, last_stage);
      held[remote.stage] = checked_sum(held[remote.stage], remote.bytes());
    }
    needs_.remote_bytes = std::ranges::max(held);
    for (const Link& link : program_.links) {
      require_within("a link's sender", link.sender, 0, last_stage);
      require_within("a link's receiver", link.receiver, 0, last_stage);
    }
  }

  void use_tile(int64_t tile) {
    require_within("a tile", tile, 0, tiles_ - 1);
    needs_.tiles = std::max(needs_.tiles, tile + 1);
  }

  void use_bytes(Address address, Interval offsets) {
    require_within("an address", address, -kMaxAddress, kMaxAddress);
    const Bytes last = program_.machine.tile.sram_bytes - 1;
    require_within("an address", address + offsets.low, 0, last);
    require_within("an address", address + offsets.high, 0, last);
    needs_.sram_bytes = std::max(needs_.sram_bytes, address + offsets.high + 1);
  }

  void check_tiles(const ComputePattern& pattern) {
    auto end = std::ssize(pattern.vertex_of_tile);
    while (end > 0 && pattern.vertex_of_tile[end - 1] < 0) --end;
    if (end > 0) use_tile(end - 1);
  }

  void check_layout(const Layout& layout, Address address,
                    const std::optional<Background>& background = {}) {
    const auto rank = std::ssize(layout.shape);
    require(element_count(layout.shape) > 0 && std::ssize(layout.chunks) == rank &&
                std::ssize(layout.tile_strides) == rank && element_count(layout.chunks) > 0,
            "a layout's shape, cells and strides disagree");
    require_within("a layout's lane", layout.lane, 0, rank - 1);
    require(layout.group > 0 && layout.chunks[layout.lane] % layout.group == 0,
            "a layout's cells are not whole groups");
    use_bytes(address, {0, layout.cell_bytes() - 1});
    require_within("a layout's number of cells", layout.cell_count(), 1, tiles_);
    use_tile(layout.first_tile);
    Transfer cells;
    for (int dim = 0; dim < rank; ++dim) {
      cells.replicas.push_back({layout.cells(dim), layout.tile_strides[dim]});
    }
    std::vector<int32_t> offsets = check_replicas(cells, tiles_);
    if (background) {
      require_within("the number of I/O tiles", background->tiles, 1, tiles_);
      use_tile(layout.first_tile + std::min<int64_t>(offsets.back(), background->tiles - 1));
      const Bytes last_cell = folded(layout, background->tiles, offsets.back()).second;
      use_bytes(address, {0, last_cell + layout.cell_bytes() - 1});
    } else {
      use_tile(layout.first_tile + offsets.back());
    }
    std::ranges::sort(offsets);
    require(std::ranges::adjacent_find(offsets) == offsets.end(), "two cells share a tile");
  }

  void check_action(const ComputeStep& step) {
    require(program_.compute_patterns.contains(step.pattern), "a step names no compute pattern");
    for (const Vertex& vertex : program_.compute_patterns[step.pattern].vertices) {
      require(vertex.reads.size() + vertex.writes.size() == step.operands.size(),
              "a step's addresses do not match its vertices' operands");
    }
    for (const Address address : step.operands) {
      require_within("an address", address, -kMaxAddress, kMaxAddress);
    }
    if (const Bytes bytes = program_.compute_patterns[step.pattern].scratch_bytes) {
      require(step.scratch.has_value(), "a step has no address for its scratch memory");
      use_bytes(*step.scratch, {0, bytes - 1});
    }
  }

  void check_action(const ExchangeStep& step) {
    for (const Move& move : step.moves) {
      require(program_.transfers.contains(move.transfer), "a move names no transfer");
      if (program_.transfers[move.transfer].messages.empty()) continue;
      const TransferReach& reach = reaches_[move.transfer];
      use_tile(reach.senders.low + move.sender_shift);
      use_tile(reach.senders.high + move.sender_shift);
      use_tile(reach.last_receiver);
      use_bytes(move.source, reach.source);
      use_bytes(move.destination, reach.destination);
    }
  }

  void check_endpoint(StreamId id, const OffChipCopy& copy) const {
    require(program_.streams.contains(id), "a copy names no stream");
    const Stream& stream = program_.streams[id];
    require(copy.direction == stream.direction && !copy.round && stream.place != Place::Remote &&
                (stream.place == Place::Host || !copy.background) &&
                element_count(copy.layout.shape) == element_count(stream.shape_on_chip()),
            "a copy does not match its stream '{}'", stream.name);
  }

  /// The limits keep its value within 64 bits.
  void check_index(const Index& index) {
    require_within("an index's number of terms", std::ssize(index.terms), 0, kMaxCallDepth);
    require_within("an index's offset", index.offset, -kMaxElements, kMaxElements);
    for (const auto& [variable, coefficient] : index.terms) {
      require_within("a counter's number", variable, 0, kMaxCallDepth - 1);
      require_within("a counter's coefficient", coefficient, -kMaxSlab, kMaxSlab);
      counters_ = std::max(counters_, variable + 1);
    }
  }

  /// Whether the layout has the shape of what the copy takes from the tensor.
  bool check_part(const RemoteTensor& remote, const OffChipCopy& copy) {
    const Shape& shape = copy.layout.shape;
    if (copy.window) {
      for (const Index& start : copy.window->starts) check_index(start);
      return !copy.rows && shape.size() == remote.shape.size() &&
             shape.size() == copy.window->starts.size();
    }
    if (!copy.rows) return element_count(shape) == element_count(remote.shape);
    require(program_.remotes.contains(*copy.rows), "a lookup names no remote tensor");
    const RemoteTensor& numbers = program_.remotes[*copy.rows];
    return !is_float(numbers.type) && !remote.shape.empty() && remote.shape[0] > 0 &&
           element_count(shape) == checked_product(element_count(numbers.shape),
                                                   element_count(remote.shape) / remote.shape[0]);
  }

  void check_hand_over(const HandOver& hand_over) const {
    require(program_.streams.contains(hand_over.stream) &&
                program_.remotes.contains(hand_over.remote) &&
                program_.streams[hand_over.stream].place == Place::Remote &&
                element_count(program_.streams[hand_over.stream].shape_on_chip()) ==
                    element_count(program_.remotes[hand_over.remote].shape),
            "a stream does not match its remote tensor");
  }

  void check_endpoint(RemoteId id, const OffChipCopy& copy) {
    require(program_.remotes.contains(id), "a copy names no remote tensor");
    const RemoteTensor& remote = program_.remotes[id];
    require(copy.layout.type == remote.type && !copy.round && check_part(remote, copy),
            "a copy does not match its remote tensor '{}'", remote.name);
  }

  void check_endpoint(LinkId id, const OffChipCopy& copy) const {
    require(program_.links.contains(id), "a copy names no link");
    require_within("a ring's round", copy.round.value_or(0), 0, kMaxExecutedSteps);
  }

  void check_action(const OffChipStep& step) {
    for (const OffChipCopy& copy : step.copies) {
      check_layout(copy.layout, copy.address, copy.background);
      require(!copy.row.valid() || program_.rows.contains(copy.row), "a copy names no row");
      require(port_of(copy.endpoint) == Port::Remote || !(copy.window || copy.rows || copy.part),
              "only remote tensors can be copied in part");
      if (copy.part) check_layout_part(copy);
      std::visit([&](auto id) { check_endpoint(id, copy); }, copy.endpoint);
    }
    for (const HandOver& hand_over : step.hand_overs) check_hand_over(hand_over);
  }

  void check_action(const AwaitStep& /*step*/) const {}

  void check_step(const Step& step) {
    std::visit([&](const auto& action) { check_action(action); }, step.action);
    for (const Region& region : step.fresh) check_region(region);
    if (step.queued) check_queued(step);
  }

  void check_rotations(Step step) {
    const auto addresses = std::ssize(addresses_of(step));
    int32_t least = 0;
    Bytes span = 0;
    for (const auto& [address, stride, count, slot, period] : step.rotations) {
      require_within("the number of a rotating address", address, least, addresses - 1);
      if (slot) check_index(*slot);
      require_within("a stash's period", period.value_or(1), 1, kMaxExecutedSteps);
      require_within("a stash's stride", stride, 0, kMaxAddress);
      require_within("a stash's depth", count, 1, kMaxAddress);
      // A stack can lie in a stash, whose rotation then follows its own.
      least = slot ? address : address + 1;
      span = checked_sum(span, stride * (count - 1));
    }
    require_within("the span of a step's rotations", span, 0, kMaxElements);
    check_step(at_last_slots(std::move(step)));
  }

  void check_action(const CallStep& call) {
    require(functions_.contains(call.function), "a call names no earlier function");
    require_within("a call's count", call.count, 0, kMaxExecutedSteps);
    if (call.trips) check_index(*call.trips);
    counters_ = std::max(counters_, functions_[call.function].counters - 1);
  }

  void check_region(const Region& region) const {
    require_within("a buffer's first tile", region.first_tile, 0, tiles_);
    require_within("a buffer's end tile", region.end_tile, region.first_tile, tiles_);
    require_within("a buffer's address", region.address, 0, kMaxAddress);
    require_within("a buffer's size", region.bytes, 0, kMaxAddress);
  }

  void check_function(const Function& function) {
    FunctionSize size = {.steps = std::ssize(function)};
    counters_ = 0;
    for (const Step& step : function) {
      check_step(step);
      if (!step.rotations.empty()) check_rotations(step);
      if (const auto* call = std::get_if<CallStep>(&step.action)) {
        // An empty body still takes time to walk.
        const FunctionSize& body = functions_[call->function];
        const int64_t trip = std::max<int64_t>(body.steps, 1);
        size.steps = checked_sum(size.steps, checked_product(trip, call->count));
        size.depth = std::max(size.depth, body.depth + 1);
      } else {
        require(program_.rows.contains(step.row), "a step names no row");
      }
    }
    require_within("the depth of calls", size.depth, 0, kMaxCallDepth);
    size.counters = counters_;
    functions_.add(size);
  }

  void check_chip(const ChipProgram& chip) {
    require(functions_.contains(chip.main), "a chip names no function");
    require(functions_[chip.main].counters == 0,
            "a step uses the counter of a call that is not there");
    needs_.executed_steps = checked_sum(needs_.executed_steps, functions_[chip.main].steps);
    for (const Resident& resident : chip.residents) check_layout(resident.layout, resident.address);
    const MemoryUse& memory = chip.memory;
    for (const auto* figures : {&memory.tile_bytes, &memory.code_bytes}) {
      require_within("the number of tiles with memory figures", std::ssize(*figures), 0, tiles_);
      for (const Bytes bytes : *figures) require_within("a tile's memory", bytes, 0, kMaxElements);
    }
    require_within("the fullest tile", memory.fullest_tile, 0,
                   std::max<int64_t>(std::ssize(memory.tile_bytes) - 1, 0));
    for (const MemoryUse::Moment& moment : memory.timeline) {
      require(!moment.row.valid() || program_.rows.contains(moment.row), "a moment names no row");
    }
  }

  void check_estimates() const {
    require_within("the estimate", program_.estimated_cycles, 0, kMaxFigure);
    require_within("the number of samples", program_.samples, 0, kMaxFigure);
    Cycles total = 0;
    for (const Row& row : program_.rows) {
      require_within("a row's estimate", row.estimated_cycles, 0, kMaxFigure - total);
      total += row.estimated_cycles;
      require(
          row.flops >= 0 && row.ideal_cycles >= 0 && std::isfinite(row.flops + row.ideal_cycles),
          "the FLOPs of row '{}' are not a count", row.name);
    }
  }

  const Program& program_;
  const int64_t tiles_;
  Table<TransferId, TransferReach> reaches_;
  Table<FunctionId, FunctionSize> functions_;  ///< Those checked so far.
  int32_t counters_ = 0;  ///< Those that the function being checked uses so far.
  ProgramNeeds needs_;
};

}  // namespace

ProgramNeeds check(const Program& program) {
  ProgramNeeds needs;
  try {
    needs = Checker(program).run();
  } catch (const InputError& error) {
    throw InvalidProgram(fmt::format("invalid program: {}", error.what()));
  }
  // A sound program can be too long, if its user asks for that.
  const int64_t most =
      std::min(kMaxExecutedSteps, kMaxExecutedTileSteps / program.machine.tiles) / program.replicas;
  require(needs.executed_steps <= most,
          "the number of steps executed is {}, above the limit of {}; use fewer --steps, "
          "--micro-batches or --replicas",
          needs.executed_steps, most);
  return needs;
}

}  // namespace quiltsim
