#include "compiler/onnx/input_shapes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/onnx/mapped_file.h"

namespace quiltsim {
namespace {

using Symbols = std::map<std::string, int64_t>;

std::vector<std::string> symbols_of(const ModelInput& input) {
  std::vector<std::string> symbols;
  for (const DeclaredExtent& dim : input.dims.value_or(std::vector<DeclaredExtent>{})) {
    if (const auto* symbol = std::get_if<std::string>(&dim)) symbols.push_back(*symbol);
  }
  return symbols;
}

template <typename Map>
void require_known(const Map& named, const std::set<std::string>& known, std::string_view what) {
  for (const auto& [name, value] : named) {
    if (known.contains(name)) continue;
    refuse("the model has no {} '{}'; it has {}", what, name,
           known.empty() ? "none" : fmt::format("{}", fmt::join(known, ", ")));
  }
}

void check_names(const std::vector<ModelInput>& inputs, const ImportOptions& options) {
  std::set<std::string> names;
  std::set<std::string> symbols;
  for (const ModelInput& input : inputs) {
    require(names.insert(input.name).second, "two inputs are named '{}'", input.name);
    for (const std::string& symbol : symbols_of(input)) symbols.insert(symbol);
  }
  require_known(options.given, names, "input");
  require_known(options.dims, symbols, "symbolic dimension");
}

/// The shape of one batch of a given tensor, as far as the tensor alone can tell.
Shape batch_shape(const Tensor& given, int64_t row_batches) {
  Shape shape = given.shape;
  if (row_batches > 1 && !shape.empty()) {
    require(shape[0] % row_batches == 0, "its {} rows do not divide into {} batches", shape[0],
            row_batches);
    shape[0] /= row_batches;
  }
  return shape;
}

void bind(const ModelInput& input, const Tensor& given, int64_t row_batches, Symbols& symbols) {
  if (!input.dims) return;
  require(given.shape.size() == input.dims->size(),
          "the file has shape {}, but rank {} is expected", to_string(given.shape),
          input.dims->size());
  for (size_t axis = 0; axis < given.shape.size(); ++axis) {
    const auto* symbol = std::get_if<std::string>(&(*input.dims)[axis]);
    if (symbol && !symbols.contains(*symbol)) {
      symbols[*symbol] = batch_shape(given, axis == 0 ? row_batches : 0)[axis];
    }
  }
}

void require_bound(const std::vector<const ModelInput*>& inputs, const Symbols& symbols) {
  std::set<std::string> open;
  for (const ModelInput* input : inputs) {
    for (const std::string& symbol : symbols_of(*input)) {
      if (!symbols.contains(symbol)) open.insert(symbol);
    }
  }
  if (open.empty()) return;
  refuse("no value for the symbolic dimension{} '{}'; add --dim {}=N, or give input files",
         open.size() > 1 ? "s" : "", fmt::join(open, "', '"), fmt::join(open, "=N --dim "));
}

void check_given(const Tensor& given, DType type, const Shape& shape, int64_t row_batches) {
  Shape one_batch = given.shape;
  const bool in_batches = row_batches > 0 && !shape.empty() && shape[0] > 0;
  if (in_batches && one_batch[0] > 0 && one_batch[0] % shape[0] == 0) one_batch[0] = shape[0];
  require(one_batch == shape, "the file has shape {}, but {} is expected{}", to_string(given.shape),
          to_string(shape), in_batches ? ", or a whole multiple of its rows" : "");
  require(type != DType::BF16 || given.type != DType::U16,
          "uint16 could hold numbers or the bits of bf16; save the values as floats");
  if (type == DType::F64) {
    const double limit = largest_finite(DType::F32);
    for (const double value : given.reals()) {
      require(!std::isfinite(value) || std::abs(value) <= limit,
              "it holds {}, but tiles keep fp64 as fp32, which ends at {:.3g}", value, limit);
    }
  }
  if (!is_float(type) && given.type != type) {
    require(convert(given, type).reals() == given.reals(),
            "the file holds {} values that {} cannot", name_of(given.type), name_of(type));
  }
}

Shape shape_of(const ModelInput& input, const Symbols& symbols, const ImportOptions& options) {
  const auto given = options.given.find(input.name);
  const bool is_given = given != options.given.end();
  Shape shape;
  if (input.dims) {
    for (const DeclaredExtent& dim : *input.dims) {
      const auto* symbol = std::get_if<std::string>(&dim);
      shape.push_back(symbol ? symbols.at(*symbol) : std::get<int64_t>(dim));
    }
  } else {
    require(is_given, "the model gives it no shape; supply one with --input {}=FILE", input.name);
    shape = batch_shape(given->second, options.row_batches);
  }
  element_count(shape);  // Enforces the size limits.
  if (is_given) check_given(given->second, input.type, shape, options.row_batches);
  return shape;
}

std::string subject(const ModelInput& input) { return fmt::format("input '{}'", input.name); }

}  // namespace

std::map<std::string, Shape> input_shapes(const std::vector<ModelInput>& inputs,
                                          const ImportOptions& options) {
  check_names(inputs, options);
  Symbols symbols = options.dims;
  std::vector<const ModelInput*> fed;
  for (const ModelInput& input : inputs) {
    const auto given = options.given.find(input.name);
    if (given != options.given.end()) {
      about(subject(input), [&] { bind(input, given->second, options.row_batches, symbols); });
    }
    if (given != options.given.end() || !input.has_default) fed.push_back(&input);
  }
  require_bound(fed, symbols);
  std::map<std::string, Shape> shapes;
  for (const ModelInput* input : fed) {
    shapes[input->name] =
        about(subject(*input), [&] { return shape_of(*input, symbols, options); });
  }
  return shapes;
}

}  // namespace quiltsim
