#include "simulator/values/execute.h"

#include <tbb/parallel_for.h>
#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <deque>

#include "simulator/step_walk.h"
#include "simulator/values/memory_check.h"
#include "simulator/values/nan_trail.h"
#include "simulator/values/outside.h"

namespace quiltsim {
namespace {

/// Gives a chip's steps in order, each with the addresses and windows of this execution.
class RotatingCursor {
 public:
  RotatingCursor(const Program& program, const ChipProgram& chip) : cursor_(program, chip.main) {}

  /// Valid until the next call.
  const Step* next() {
    const Step* step = cursor_.next();
    if (!step || (step->rotations.empty() && !std::holds_alternative<OffChipStep>(step->action)))
      return step;
    return &(resolved_ = resolved(*step, executions_[step]++, cursor_.counters()));
  }

 private:
  StepCursor cursor_;
  std::map<const Step*, int64_t> executions_;
  Step resolved_;
};

/// The bytes in one chip's SRAM, and what each kind of step does to them.
class ChipValues {
 public:
  ChipValues(const Program& program, const ProgramCode& code, Outside& outside, NanTrail* trail,
             int64_t chip, int64_t tiles, Bytes bytes)
      : program_(program),
        code_(code),
        outside_(outside),
        trail_(trail),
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
      const Tensor tensor = outside_.take(copy, chip_, std::move(around));
      if (trail_) trail_->loaded(copy, chip_, tensor);
      sram_.write(copy, tensor);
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
    const ComputePattern& pattern = program_.compute_patterns[step.pattern];
    const auto& vertex_of_tile = pattern.vertex_of_tile;
    const RowId suspect = trail_ ? trail_->suspect(step, row, chip_, sram_) : row;
    try {
      tbb::parallel_for(size_t{0}, vertex_of_tile.size(), [&](size_t tile) {
        if (vertex_of_tile[tile] < 0) return;
        std::byte* const memory = sram_.tile(tile);
        code_.of(step.pattern, vertex_of_tile[tile])
            .run(memory, step.operands,
                 std::span(memory + step.scratch.value_or(0), pattern.scratch_bytes));
      });
    } catch (const InputError& error) {
      refuse("'{}': {}", program_.rows[row].name, error.what());
    }
    if (trail_) trail_->computed(step, suspect, chip_, sram_);
  }

  void perform(const ExchangeStep& step, RowId /*row*/) {
    for (const Move& move : step.moves) {
      sram_.deliver(program_.transfers[move.transfer], move);
      if (trail_) trail_->moved(move, chip_);
    }
  }

  void perform(const OffChipStep& step, RowId /*row*/) {
    for (const HandOver& hand_over : step.hand_overs) {
      const Tensor& tensor = outside_.hand_over(hand_over, chip_);
      if (trail_) trail_->handed_over(hand_over, tensor);
    }
    for (const OffChipCopy& copy : step.copies) {
      if (copy.background && !tickets_.admits(*copy.background)) continue;
      if (copy.direction == Direction::Store) {
        Tensor tensor = sram_.read(copy);
        if (trail_) trail_->stored(copy, chip_, tensor);
        outside_.give(copy, chip_, std::move(tensor));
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
  NanTrail* trail_;  ///< Null unless a NaN is being traced.
  const int64_t chip_;
  const ChipProgram& own_;
  RotatingCursor cursor_;
  Sram sram_;
  Tickets<OffChipCopy> tickets_;
  std::deque<OffChipCopy> loads_;  ///< Those that must land before the next step.
};

class Executor {
 public:
  Executor(const Program& program, const ProgramNeeds& needs, const SimulateOptions& options)
      : program_(program),
        needs_(needs),
        options_(options),
        code_(program),
        bytes_(std::max(needs.sram_bytes, code_.sram_bytes())) {}

  void check_memory() const {
    double checked = 0;
    for (const ChipProgram& chip : program_.chips) {
      MemoryCheck state(program_, code_, needs_.tiles, bytes_);
      state.load(chip.residents);
      RotatingCursor cursor(program_, chip);
      while (const Step* step = cursor.next()) {
        state.perform(*step);
        report("checking memory", ++checked);
      }
      for (const Resident& resident : chip.residents) {
        if (resident.variable) state.read_back(resident);
      }
    }
  }

  /// Looking for NaNs is slow, so a run that ends with one is repeated.
  Values compute(const StreamTensors& inputs) const {
    Values values = run(inputs, nullptr);
    const auto has_nan = [](const auto& stream) {
      return std::ranges::any_of(stream.second, holds_nan);
    };
    if (std::ranges::none_of(values.stored, has_nan)) return values;
    NanTrail trail(program_, code_);
    run(inputs, &trail);
    values.first_nan = trail.first;
    return values;
  }

 private:
  Values run(const StreamTensors& inputs, NanTrail* trail) const {
    Values values;
    Outside outside(program_, inputs, values.stored);
    std::deque<ChipValues> chips;
    for (int64_t chip = 0; chip < program_.chip_count(); ++chip) {
      chips.emplace_back(program_, code_, outside, trail, chip, needs_.tiles, bytes_);
    }
    // The timing has shown that no chip waits for ever.
    for (double done = 0, before = -1; done > before;) {
      before = done;
      for (ChipValues& chip : chips) {
        while (!(trail && trail->first) && chip.advance()) {
          report(trail ? "tracing a NaN" : "computing values", ++done / program_.replicas);
        }
      }
    }
    for (size_t stage = 0; stage < program_.chips.size(); ++stage) {
      chips[stage].read_variables(values.variables);
    }
    outside.read_variables(values.variables);
    return values;
  }

  void report(std::string_view activity, double steps) const {
    if (options_.progress) options_.progress(activity, steps / needs_.executed_steps);
  }

  const Program& program_;
  const ProgramNeeds& needs_;
  const SimulateOptions& options_;
  const ProgramCode code_;
  const Bytes bytes_;
};

}  // namespace

Values execute(const Program& program, const ProgramNeeds& needs, const SimulateOptions& options,
               const StreamTensors& inputs) {
  const Executor executor(program, needs, options);
  if (options.check_memory) executor.check_memory();
  return options.values ? executor.compute(inputs) : Values();
}

}  // namespace quiltsim
