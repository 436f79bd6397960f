#pragma once

#include <map>
#include <set>

#include "compiler/onnx/mapped_file.h"

namespace quiltsim {

/// The weights in a folder's model.safetensors, or in the shards that its index names. The files
/// are mapped, and a weight's bytes are read only when its source is called.
class Safetensors {
 public:
  /// Throws AbsentWeights if there are none, and InputError for a damaged file.
  explicit Safetensors(const std::filesystem::path& folder);

  /// Refuses a weight that is missing, or has another shape.
  TensorSource source(const std::string& name, const Shape& shape);
  /// If there is a weight called `copy`, it must hold what `name` does.
  void require_copy(const std::string& copy, const std::string& name);
  /// Refuses any weight that was not asked for.
  void require_all_used() const;

 private:
  struct Entry {
    std::shared_ptr<const MappedFile> file;
    std::string file_name;
    std::string_view bytes;
    DType type = DType::F32;
    Shape shape;
  };
  void add_file(const std::filesystem::path& path);

  std::filesystem::path folder_;
  std::map<std::string, Entry> entries_;
  std::set<std::string> used_;
};

}  // namespace quiltsim
