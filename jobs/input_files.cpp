#include "jobs/input_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/onnx/tensor_file.h"
#include "target/spelling.h"

namespace quiltsim {

namespace fs = std::filesystem;

TensorFolder::TensorFolder(const fs::path& folder) : folder_(folder) {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    files_.insert(entry.path().filename());
  }
  require(!error, "cannot read the folder {}: {}", folder.string(), error.message());
}

std::optional<fs::path> TensorFolder::find(const std::string& name) const {
  for (const char* extension : {".npy", ".pb"}) {
    if (files_.contains(name + extension)) return folder_ / (name + extension);
  }
  return std::nullopt;
}

std::optional<fs::path> TensorFolder::find(const std::string& name, std::string_view prefix,
                                           size_t number) const {
  const std::string stem = fmt::format("{}_{}", prefix, number);
  if (files_.contains(stem + ".pb")) return folder_ / (stem + ".pb");
  // Keras calls a model's first input input_1, so only a file numbered 0 shows that numbers count.
  const bool counted = files_.contains(fmt::format("{}_0.npy", prefix));
  return find(counted && files_.contains(stem + ".npy") ? stem : name);
}

NamedTensors read_inputs(const Inputs& inputs, const std::vector<std::string>& numbered,
                         const std::vector<std::string>& others) {
  std::vector<std::string> names = numbered;
  names.insert(names.end(), others.begin(), others.end());
  const auto require_known = [&](const std::string& name) {
    if (std::ranges::count(names, name) > 0) return;
    require(!names.empty(), "'{}' is given, but the model has no inputs", name);
    refuse("the model has no input '{}'; the nearest is '{}'", name, nearest_word(name, names));
  };

  NamedTensors given;
  std::map<std::string, fs::path> files = inputs.files;
  if (inputs.folder.extension() == ".npz") {
    given = read_npz(inputs.folder);
    for (const auto& [name, tensor] : given) require_known(name);
  } else if (!inputs.folder.empty()) {
    const TensorFolder folder(inputs.folder);
    for (size_t k = 0; k < names.size(); ++k) {
      const auto path =
          k < numbered.size() ? folder.find(names[k], "input", k) : folder.find(names[k]);
      if (path) files.emplace(names[k], *path);
    }
  }
  for (const auto& [name, path] : files) {
    require_known(name);
    given[name] = read_tensor(path);
  }
  require(inputs.in_order.size() <= numbered.size(), "{} inputs are given, but the model takes {}",
          inputs.in_order.size(), numbered.size());
  for (size_t k = 0; k < inputs.in_order.size(); ++k) given[numbered[k]] = inputs.in_order[k];
  for (const auto& [name, tensor] : inputs.tensors) {
    require_known(name);
    given[name] = tensor;
  }
  return given;
}

Tensor as_declared(const std::string& name, const Tensor& tensor, DType type) {
  Tensor converted = convert(tensor, type);
  require(is_float(type) || converted.reals() == tensor.reals(),
          "input '{}' is {}, which cannot hold the {} values given", name, name_of(type),
          name_of(tensor.type));
  return converted;
}

void require_fixed_values(const Program& program, const NamedTensors& given) {
  for (const auto& [name, value] : program.fixed_inputs) {
    const auto found = given.find(name);
    require(found == given.end() || as_declared(name, found->second, value.type) == value,
            "the program was compiled for another value of input '{}'; compile it again", name);
  }
}

StreamTensors bind_inputs(const Program& program, const NamedTensors& given) {
  require_fixed_values(program, given);
  StreamTensors tensors;
  std::vector<std::string> missing;
  for (StreamId id(0); program.streams.contains(id); ++id.value) {
    const auto& stream = program.streams[id];
    if (stream.direction != Direction::Load || stream.supply != Supply::User) continue;
    const auto found = given.find(stream.name);
    if (found != given.end()) {
      require(found->second.shape == stream.shape, "input '{}' has shape {}, but {} is expected",
              stream.name, to_string(found->second.shape), to_string(stream.shape));
      tensors[id].push_back(as_declared(stream.name, found->second, stream.host_type));
    } else if (element_count(stream.shape) > 0) {
      missing.push_back(fmt::format("'{}' ({}{})", stream.name, name_of(stream.host_type),
                                    to_string(stream.shape)));
    }
  }
  require(missing.empty(), "no value for input {}; give --input NAME=FILE or --inputs DIR",
          fmt::join(missing, ", "));
  return tensors;
}

}  // namespace quiltsim
