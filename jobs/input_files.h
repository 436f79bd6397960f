#pragma once

#include <filesystem>
#include <set>

#include "simulator/simulate.h"

namespace quiltsim {

using NamedTensors = std::map<std::string, Tensor>;

/// A folder of tensor files. Names are looked up in its listing, so none becomes a path.
class TensorFolder {
 public:
  explicit TensorFolder(const std::filesystem::path& folder);

  /// NAME.npy or NAME.pb.
  std::optional<std::filesystem::path> find(const std::string& name) const;
  /// PREFIX_K.pb, PREFIX_K.npy, or else the file of that name.
  std::optional<std::filesystem::path> find(const std::string& name, std::string_view prefix,
                                            size_t number) const;

 private:
  std::filesystem::path folder_;
  std::set<std::string> files_;
};

/// Where a job's inputs come from. Tensors win over files, and files over the folder's.
struct Inputs {
  std::map<std::string, std::filesystem::path> files;
  std::filesystem::path folder;  ///< Or an .npz archive.
  NamedTensors tensors;
  std::vector<Tensor> in_order;  ///< For the model's first inputs.

  bool empty() const {
    return files.empty() && folder.empty() && tensors.empty() && in_order.empty();
  }
};

struct Labels {
  std::filesystem::path file;
  std::optional<Tensor> tensor;  ///< Wins over the file.

  bool empty() const { return file.empty() && !tensor; }
};

/// Gathers the inputs that are given. `numbered` are those that input_K.pb counts; `others` are
/// found by name only. A value for any other name is refused.
NamedTensors read_inputs(const Inputs& inputs, const std::vector<std::string>& numbered,
                         const std::vector<std::string>& others = {});

/// `tensor` in an input's declared type. Values that an integer type cannot hold are refused.
Tensor as_declared(const std::string& name, const Tensor& tensor, DType type);

/// Refuses an input that differs from the value that the program was compiled for.
void require_fixed_values(const Program& program, const NamedTensors& given);

/// One tensor for each stream that the user feeds. Refuses missing and misshapen ones.
StreamTensors bind_inputs(const Program& program, const NamedTensors& given);

}  // namespace quiltsim
