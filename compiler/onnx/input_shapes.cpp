#include "compiler/onnx/input_shapes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/graph/shell_word.h"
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

/// How much of a given tensor's axis is one batch, as far as the tensor alone can tell.
int64_t batch_extent(const std::string& name, size_t axis, const ImportOptions& options) {
  const int64_t extent = options.given.at(name).shape[axis];
  const auto known = options.batch_axes.find(name);
  const std::optional<int64_t> batch_axis = known == options.batch_axes.end() ? 0 : known->second;
  if (options.row_batches <= 1 || batch_axis != static_cast<int64_t>(axis)) return extent;
  require(extent % options.row_batches == 0, "its {} rows do not divide into {} batches", extent,
          options.row_batches);
  return extent / options.row_batches;
}

void bind(const ModelInput& input, const ImportOptions& options, Symbols& symbols) {
  if (!input.dims) return;
  const Shape& shape = options.given.at(input.name).shape;
  require(shape.size() == input.dims->size(), "the file has shape {}, but rank {} is expected",
          to_string(shape), input.dims->size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto* symbol = std::get_if<std::string>(&(*input.dims)[axis]);
    if (symbol && !symbols.contains(*symbol)) {
      symbols[*symbol] = batch_extent(input.name, axis, options);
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
  std::string advice;
  for (const std::string& symbol : open) advice += " --dim " + shell_word(symbol + "=N");
  refuse("no value for the symbolic dimension{} '{}'; add{}, or give the inputs that have {}",
         open.size() > 1 ? "s" : "", fmt::join(open, "', '"), advice,
         open.size() > 1 ? "them" : "it");
}

/// Whether `all` is `shape`, or a whole multiple of it along one axis.
bool holds_batches(Shape all, const Shape& shape) {
  const auto [own, expected] = std::ranges::mismatch(all, shape);
  if (own != all.end() && expected != shape.end() && *own > 0 && *expected > 0 &&
      *own % *expected == 0) {
    *own = *expected;
  }
  return all == shape;
}

void check_given(const Tensor& given, DType type, const Shape& shape,
                 const ImportOptions& options) {
  const bool in_batches = options.row_batches > 0 && !shape.empty();
  require(in_batches ? holds_batches(given.shape, shape) : given.shape == shape,
          "the file has shape {}, but {} is expected{}", to_string(given.shape), to_string(shape),
          in_batches ? ", or a whole multiple of its rows" : "");
  require(type != DType::BF16 || given.type != DType::U16,
          "uint16 could hold numbers or the bits of bf16; save the values as floats");
  if (type == DType::F64 && !options.keeps_fp64) {
    const double limit = largest_finite(DType::F32);
    for (const double value : given.reals()) {
      require(!std::isfinite(value) || std::abs(value) <= limit,
              "it holds {}, but --precision narrows fp64, and fp32 ends at {:.3g}", value, limit);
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
    require(is_given, "the model gives it no shape; supply one with --input {}",
            shell_word(input.name + "=FILE"));
    for (size_t axis = 0; axis < given->second.shape.size(); ++axis) {
      shape.push_back(batch_extent(input.name, axis, options));
    }
  }
  element_count(shape);  // Enforces the size limits.
  if (is_given) check_given(given->second, input.type, shape, options);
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
      about(subject(input), [&] { bind(input, options, symbols); });
    }
    if (given != options.given.end() || !(input.has_default || input.is_optional))
      fed.push_back(&input);
  }
  require_bound(fed, symbols);
  std::map<std::string, Shape> shapes;
  for (const ModelInput* input : fed) {
    shapes[input->name] =
        about(subject(*input), [&] { return shape_of(*input, symbols, options); });
  }
  return shapes;
}

bool shapes_need_batch_axes(const std::vector<ModelInput>& inputs, const ImportOptions& options) {
  const auto is_open = [&](const std::string& symbol) { return !options.dims.contains(symbol); };
  return options.row_batches > 1 && std::ranges::any_of(inputs, [&](const ModelInput& input) {
           return options.given.contains(input.name) && !options.batch_axes.contains(input.name) &&
                  (!input.dims || std::ranges::any_of(symbols_of(input), is_open));
         });
}

}  // namespace quiltsim
