#pragma once

#include "compiler/graph/loops.h"

namespace quiltsim {

/// Makes a chip's steps into functions, with a call for each loop.
class Calls {
 public:
  /// Gives the step that calls a loop's body, with the buffers that begin their life there.
  using Caller = std::function<Step(LoopId, const CallStep&)>;

  Calls(Program& program, const Graph& graph, Caller caller)
      : program_(program), graph_(graph), caller_(std::move(caller)) {}

  /// Steps come in their order. Their indices number loops as the graph does.
  void add(Step step, Section section, LoopId loop);
  /// The same, for a step that the last trip of its loop leaves out.
  void add_unless_last(Step step, Section section, LoopId loop);

  /// The chip's main function.
  FunctionId finish() &&;

 private:
  void enter(Section section, LoopId loop);
  void append(Step step);

  Program& program_;
  const Graph& graph_;
  Caller caller_;
  std::array<Function, kSections> sections_;
  Section section_ = Section::Start;
  std::vector<LoopId> open_;
  std::vector<Function> bodies_;  ///< Of the open loops.
};

}  // namespace quiltsim
