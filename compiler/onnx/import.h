#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "compiler/graph/graph.h"
#include "compiler/graph/roles.h"

namespace quiltsim {

struct ModelFile;

/// An extent that the model declares. One that it leaves blank gets the symbol INPUT.AXIS.
using DeclaredExtent = std::variant<int64_t, std::string>;

struct ModelInput {
  std::string name;
  DType type = DType::F32;
  std::optional<std::vector<DeclaredExtent>> dims;  ///< Empty if the model gives no rank.
  bool has_default = false;                         ///< An initializer of the same name exists.
  bool is_optional = false;                         ///< It is empty unless it is given.
};

/// By the name of an input or output. An empty axis means that it has none.
using BatchAxes = std::map<std::string, std::optional<int64_t>>;

struct ImportOptions {
  /// Values of symbolic dimensions. They win over `given`.
  std::map<std::string, int64_t> dims;
  /// The inputs that the user supplied. They bind symbolic dimensions, replace defaults, and give
  /// their values where the compiler needs them.
  std::map<std::string, Tensor> given;
  /// With 0, a given tensor has exactly its input's shape. With N, its batch axis may be any
  /// whole multiple of the input's, and a symbol there that `dims` leaves open takes 1/N of it.
  int64_t row_batches = 0;
  /// Gives each parameter an initializer of its own, and makes running statistics variables.
  bool training = false;
  BatchAxes batch_axes;    ///< They win over what the model suggests.
  bool keeps_fp64 = true;  ///< Otherwise an fp64 input must lie within fp32's range.
};

struct ImportedModel {
  /// In the model's own types, with dead ops left in. Any Assign ops come last.
  Graph graph;
  std::vector<FixedInput> fixed_inputs;
  std::vector<std::string> statistics;  ///< The names of batch norms' running means and variances.
  TensorRecords records;             ///< For training: what the export says about its initializers.
  std::vector<std::string> notices;  ///< What the user should know about how it was read.
};

/// An output with an open length has its bound along its batch axis. Another output, of this name,
/// says how much of that is in use.
inline std::string length_output(const std::string& name) { return "#length of " + name; }

/// An ONNX file. Weights stay in their files until a tensor's source is called, which remains
/// possible after the model is gone.
class OnnxModel {
 public:
  explicit OnnxModel(const std::filesystem::path& path);
  /// From the bytes that a file called `name` would hold. Its external data lies beside `name`.
  OnnxModel(const std::filesystem::path& name, std::string bytes);

  const std::vector<ModelInput>& inputs() const { return inputs_; }
  std::vector<std::string> output_names() const;
  /// The files of its external data. They need not exist.
  std::vector<std::filesystem::path> data_files() const;

  /// The model with only these outputs, and the nodes that lead to them. Its inputs stay, but those
  /// that it no longer reads are optional.
  OnnxModel until(const std::vector<std::string>& tensors) const;

  ImportedModel import(const ImportOptions& options) const;

  /// Writes a copy that holds all its weights, with these initializers of its training import
  /// replaced. Above Protobuf's limit of 2 GB, the weights go to PATH.data.
  void save_with(const std::filesystem::path& path,
                 const std::map<std::string, Tensor>& replacements) const;

 private:
  void adopt(ModelFile file);

  std::shared_ptr<const ModelFile> file_;
  std::vector<ModelInput> inputs_;
};

}  // namespace quiltsim
