#include "simulator/values/execute.h"

#include <tbb/parallel_for.h>
#include <tbb/parallel_for_each.h>

#include <deque>

#include "simulator/step_walk.h"
#include "simulator/values/memory_check.h"
#include "simulator/values/outside.h"

namespace quiltsim {
namespace {

/// Gives a chip's steps in order, each with the addresses of its turn.
class TurningCursor {
 public:
  TurningCursor(const Program& program, const ChipProgram& chip) : cursor_(program, chip.main) {}

  /// Valid until the next call.
  const Step* next() {
    const Step* step = cursor_.next();
    if (!step || step->rotations.empty()) return step;
    return &(turned_ = rotated(*step, turns_[step]++));
  }

 private:
  StepCursor cursor_;
  std::map<const Step*, int64_t> turns_;
  Step turned_;
};

/// The bytes in one chip's SRAM, and what each kind of step does to them.
class ChipValues {
 public:
  ChipValues(const Program& program, const ProgramCode& code, Outside& outside, int64_t chip,
             int64_t tiles, Bytes bytes)
      : program_(program),
        code_(code),
        outside_(outside),
        chip_(chip),
        own_(program.chips[chip % program.chips.size()]),
        cursor_(program, own_),
        sram_(tiles, bytes) {
    load(own_.residents);
  }

  /// Performs one step. False if the chip has finished, or must wait for another.
  bool advance() {
    for (; !loads_.empty(); loads_.pop_front()) {
      const OffChipCopy& copy = loads_.front();
      if (!outside_.has(copy, chip_)) return false;
      Tensor around = copy.round ? sram_.read(copy) : Tensor();
      sram_.write(copy, outside_.take(copy, chip_, std::move(around)));
    }
    const Step* step = cursor_.next();
    if (!step) return false;
    std::visit([&](const auto& action) { perform(action, step->row); }, step->action);
    return true;
  }

  void read_variables(std::map<std::string, Tensor>& variables) {
    for (const Resident& resident : own_.residents) {
      if (resident.variable) variables[resident.name] = sram_.read(copy_of(resident));
    }
  }

 private:
  void load(const std::vector<Resident>& residents) {
    tbb::parallel_for_each(residents, [&](const Resident& resident) {
      if (!resident.source) return;
      sram_.write(copy_of(resident), convert(resident.source(), resident.layout.type));
    });
  }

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
      if (copy.background && !tickets_.admits(*copy.background)) continue;
      if (copy.direction == Direction::Store) {
        outside_.give(copy, chip_, sram_.read(copy));
      } else if (copy.background) {
        tickets_.start(*copy.background, copy);
      } else {
        loads_.push_back(copy);
      }
    }
  }

  void perform(const AwaitStep& step, RowId /*row*/) {
    for (OffChipCopy& copy : tickets_.redeem(step)) loads_.push_back(std::move(copy));
  }

  void perform(const CallStep& /*step*/, RowId /*row*/) {}

  const Program& program_;
  const ProgramCode& code_;
  Outside& outside_;
  const int64_t chip_;
  const ChipProgram& own_;
  TurningCursor cursor_;
  Sram sram_;
  Tickets<OffChipCopy> tickets_;
  std::deque<OffChipCopy> loads_;  ///< Those that must land before the next step.
};

}  // namespace

Values execute(const Program& program, const ProgramNeeds& needs, const SimulateOptions& options,
               const StreamTensors& inputs) {
  const ProgramCode code(program);
  const Bytes bytes = std::max(needs.sram_bytes, code.sram_bytes());
  const auto report = [&](std::string_view activity, double steps) {
    if (options.progress) options.progress(activity, steps / needs.executed_steps);
  };

  double checked = 0;
  for (const ChipProgram& chip : program.chips) {
    if (!options.check_memory) break;
    MemoryCheck state(program, code, needs.tiles, bytes);
    state.load(chip.residents);
    TurningCursor cursor(program, chip);
    while (const Step* step = cursor.next()) {
      state.perform(*step);
      report("checking memory", ++checked);
    }
    for (const Resident& resident : chip.residents) {
      if (resident.variable) state.read_back(resident);
    }
  }
  Values values;
  if (!options.values) return values;

  Outside outside(program, inputs, values.stored);
  std::deque<ChipValues> chips;
  for (int64_t chip = 0; chip < program.chip_count(); ++chip) {
    chips.emplace_back(program, code, outside, chip, needs.tiles, bytes);
  }
  // The timing has shown that no chip waits for ever.
  for (double done = 0, before = -1; done > before;) {
    before = done;
    for (ChipValues& chip : chips) {
      while (chip.advance()) report("computing values", ++done / program.replicas);
    }
  }
  for (size_t stage = 0; stage < program.chips.size(); ++stage) {
    chips[stage].read_variables(values.variables);
  }
  outside.read_variables(values.variables);
  return values;
}

}  // namespace quiltsim
