#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace quiltsim {
struct OffChipModels;
}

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

/// Python's keywords, each with one value as text: {{"precision", "fp16"}, {"dims", "batch=4"}}. A
/// keyword that takes a list or a map comes once for each entry.
using Settings = std::vector<std::pair<std::string, std::string>>;

/// An ONNX model or a program file, or an ONNX model in memory.
struct Model {
  std::filesystem::path path;
  std::string bytes;  ///< If there are any, they stand for the file's content.
};

struct Result {
  int64_t cycles = 0;
  int64_t estimated_cycles = 0;  ///< The planner's.
  double seconds = 0;
  double utilisation = 0;
  int64_t peak_tile_bytes = 0;
  Tensors outputs;      ///< Empty after a run without inputs.
  std::string summary;  ///< What `quiltsim run` prints.
  std::string json;     ///< Every figure, as --json writes them.
  Tensors weights;      ///< After training with values.
  bool matches = true;  ///< False if the outputs differ from those that `expect` names.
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

  /// Has later runs use the user's own TLM-2.0 models, which must outlive them; or with null, the
  /// built-in ones. See <simulator/off_chip_models.h>, in the target quiltsim::models.
  void attach(const OffChipModels* models);

  void save(const std::filesystem::path& path) const;

 private:
  struct State;
  explicit Program(std::unique_ptr<State> state);
  friend Program compile(const Model& model, const Settings& settings);

  std::unique_ptr<State> state_;
};

// The commands. Each also writes the files that its settings name.

Result run(const Model& model, const Settings& settings = {}, const Tensors& inputs = {});
Program compile(const Model& model, const Settings& settings = {});
/// `labels` count if they have any values.
Result train(const Model& model, const Settings& settings = {}, const Tensors& inputs = {},
             const Tensor& labels = {});
/// The model is a Hugging Face folder or an ONNX decoder. Without a `prompt` the run is timing
/// only.
Result generate(const Model& model, const Settings& settings = {}, const Tensor& prompt = {});

/// A row of results.csv, by column. A cell is empty where the point has no value.
using Row = std::map<std::string, std::variant<std::monostate, bool, int64_t, double, std::string>>;
std::vector<Row> sweep(const std::filesystem::path& study, const std::filesystem::path& folder,
                       const Settings& settings = {});

struct Calibration {
  std::string file;  ///< The text of the cost file, or of the machine file.
  std::string summary;
};
Calibration calibrate(const Settings& settings = {});

/// Times the transfers in a CSV file on a machine's network alone.
struct Traffic {
  int64_t cycles = 0;
  std::string json;
  std::string summary;
};
Traffic traffic(const std::filesystem::path& file, const Settings& settings = {},
                const OffChipModels* models = nullptr);

struct Validation {
  std::string json;
  std::string summary;
};
/// `link` is estimates, regret, stepped or silicon. The last takes no model.
Validation validate(const std::string& link, const Model& model = {},
                    const Settings& settings = {});

}  // namespace quiltsim::api
