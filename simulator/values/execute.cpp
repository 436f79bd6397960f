#include "simulator/values/execute.h"

#include <tbb/parallel_for.h>
#include <tbb/parallel_for_each.h>

#include "simulator/step_walk.h"
#include "simulator/values/memory_check.h"

namespace quiltsim {
namespace {

/// The host's end of every stream.
class Host {
 public:
  Host(const Program& program, const StreamTensors& inputs, StreamTensors& stored)
      : program_(program), inputs_(inputs), stored_(stored), turns_(program.streams.size()) {
    for (StreamId id(0); program.streams.contains(id); ++id.value) {
      const Stream& stream = program.streams[id];
      if (stream.direction == Direction::Store && element_count(stream.shape) == 0) {
        stored[id].emplace_back(stream.host_type, stream.shape);
      }
    }
  }

  Tensor take(StreamId id, DType type) {
    const Stream& stream = program_.streams[id];
    const auto found = inputs_.find(id);
    require(found != inputs_.end() && !found->second.empty(), "input '{}' has no value",
            stream.name);
    const Tensor& tensor = found->second[turns_[id]++ % found->second.size()];
    require(tensor.shape == stream.shape, "input '{}' has shape {}, but {} is expected",
            stream.name, to_string(tensor.shape), to_string(stream.shape));
    return convert(tensor, type);
  }

  void give(StreamId id, Tensor tensor) {
    const Stream& stream = program_.streams[id];
    tensor.shape = stream.shape;
    stored_[id].push_back(convert(std::move(tensor), stream.host_type));
  }

 private:
  const Program& program_;
  const StreamTensors& inputs_;
  StreamTensors& stored_;
  Table<StreamId, size_t> turns_;
};

/// The bytes in one chip's SRAM, and what each kind of step does to them.
class ChipValues {
 public:
  ChipValues(const Program& program, const ProgramCode& code, Host& host, int64_t tiles,
             Bytes bytes)
      : program_(program), code_(code), host_(host), sram_(tiles, bytes) {}

  void load(const std::vector<Resident>& residents) {
    tbb::parallel_for_each(residents, [&](const Resident& resident) {
      if (!resident.source) return;
      sram_.write(resident.layout, resident.address,
                  convert(resident.source(), resident.layout.type));
    });
  }

  Tensor read_back(const Resident& resident) {
    return sram_.read(resident.layout, resident.address);
  }

  void perform(const Step& step) {
    std::visit([&](const auto& action) { perform(action, step.row); }, step.action);
  }

 private:
  void perform(const ComputeStep& step, RowId row) {
    const auto& vertex_of_tile = program_.compute_patterns[step.pattern].vertex_of_tile;
    try {
      tbb::parallel_for(size_t{0}, vertex_of_tile.size(), [&](size_t tile) {
        if (vertex_of_tile[tile] < 0) return;
        code_.of(step.pattern, vertex_of_tile[tile]).run(sram_.tile(tile), step.operands);
      });
    } catch (const InputError& error) {
      refuse("'{}': {}", program_.rows[row].name, error.what());
    }
  }

  void perform(const ExchangeStep& step, RowId /*row*/) {
    for (const Move& move : step.moves) sram_.deliver(program_.transfers[move.transfer], move);
  }

  void perform(const OffChipStep& step, RowId /*row*/) {
    for (const OffChipCopy& copy : step.copies) {
      if (copy.direction == Direction::Load) {
        sram_.write(copy.layout, copy.address, host_.take(copy.stream, copy.layout.type));
      } else {
        host_.give(copy.stream, sram_.read(copy.layout, copy.address));
      }
    }
  }

  void perform(const CallStep& /*step*/, RowId /*row*/) {}

  const Program& program_;
  const ProgramCode& code_;
  Host& host_;
  Sram sram_;
};

}  // namespace

Values execute(const Program& program, const ProgramNeeds& needs, const SimulateOptions& options,
               const StreamTensors& inputs) {
  const ProgramCode code(program);
  const Bytes bytes = std::max(needs.sram_bytes, code.sram_bytes());
  // Takes a MemoryCheck or a ChipValues through its chip's program.
  const auto run = [&](const ChipProgram& chip, auto& state, std::string_view activity) {
    if (options.progress) options.progress(activity, 0);
    state.load(chip.residents);
    double done = 0;
    for_each_executed_step(program, chip.main, [&](const Step& step) {
      state.perform(step);
      if (options.progress) options.progress(activity, ++done / needs.executed_steps);
    });
  };

  Values values;
  for (const ChipProgram& chip : program.chips) {
    if (!options.check_memory) break;
    MemoryCheck state(program, code, needs.tiles, bytes);
    run(chip, state, "checking memory");
    for (const Resident& resident : chip.residents) {
      if (resident.variable) state.read_back(resident);
    }
  }
  if (!options.values) return values;

  Host host(program, inputs, values.stored);
  for (const ChipProgram& chip : program.chips) {
    ChipValues state(program, code, host, needs.tiles, bytes);
    run(chip, state, "computing values");
    for (const Resident& resident : chip.residents) {
      if (resident.variable) values.variables[resident.name] = state.read_back(resident);
    }
  }
  return values;
}

}  // namespace quiltsim
