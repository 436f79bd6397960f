#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace quiltsim::api {

/// A file, an option or a tensor is malformed or unsupported.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The program needs more of the machine than there is.
class DoesNotFit : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Row-major. Values are converted to and from the type that the model declares.
struct Tensor {
  std::vector<int64_t> shape;
  std::vector<double> values;
};
using Tensors = std::map<std::string, Tensor>;

struct Result {
  int64_t cycles = 0;
  int64_t estimated_cycles = 0;  ///< The planner's.
  double seconds = 0;
  double utilisation = 0;
  int64_t peak_tile_bytes = 0;
  Tensors outputs;      ///< Empty after a run without inputs.
  std::string summary;  ///< What `quiltsim run` prints.
  std::string json;     ///< Every figure, as --json writes them.
};

/// A compiled model. One program serves one thread at a time.
class Program {
 public:
  /// Compiles an ONNX model, or loads a program file. `options` are the words that `quiltsim run`
  /// takes for inputs, the machine, the compiler, scaling and the simulator.
  explicit Program(const std::filesystem::path& path, const std::vector<std::string>& options = {});
  Program(Program&&) noexcept;
  Program& operator=(Program&&) noexcept;
  ~Program();

  /// `inputs` win over those that the options name. With neither, the run is timing only.
  Result simulate(const Tensors& inputs = {});

  void save(const std::filesystem::path& path) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quiltsim::api
