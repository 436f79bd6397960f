#pragma once

#include "jobs/settings/invocation.h"
#include "simulator/simulate.h"

namespace quiltsim {

struct NamedTensor {
  std::string name;
  Tensor value;
};

/// How far a node's results are from those of an fp32 run.
struct NodeError {
  std::string name;
  std::string kind;
  double error = 0;   ///< The RMS of the differences, over the RMS of the fp32 results.
  double growth = 0;  ///< That, less the largest error of its inputs.
};

struct Generation;

/// Everything that the summary, the JSON and the other writers report about one run.
struct Results {
  std::string model;  ///< The file's name.
  Program program;
  Machine machine;  ///< The simulated one.
  SimulateOptions options;
  bool stored = false;           ///< The program came from a file, so its faults are not ours.
  std::optional<Timing> timing;  ///< Absent if the program was not run.
  Bytes memory_budget = 0;       ///< 0 means all of SRAM.
  std::string misfit;            ///< Why the program does not fit, if it does not.
  Values values;
  std::vector<NamedTensor> tensors;  ///< The model's outputs in order, then any others.
  std::vector<double> losses;
  std::vector<NodeError> errors;
  Invocation invocation;
  std::vector<std::string> notices;              ///< About how the model was read.
  std::shared_ptr<const Generation> generation;  ///< Null unless a language model ran.
};

/// Each row's useful FLOPs at the peak of one chip of the simulated machine, in cycles.
Table<RowId, double> ideal_cycles(const Results& results);

/// Useful FLOPs over the peak of all the machine's chips.
double utilisation(const Results& results);

std::string_view name_of(TimeKind kind);
std::string_view name_of(Port port);

/// The share of their time in which the chips in use wait for each other, or have finished.
double bubble(const Timing& timing);

double seconds(const Results& results);

/// The memory of the chip that has the fullest tile.
const MemoryUse& fullest_memory(const Program& program);

/// The name of the file that holds `results.tensors[index]`. It never depends on a tensor's name.
std::string tensor_file_name(size_t index);

}  // namespace quiltsim
