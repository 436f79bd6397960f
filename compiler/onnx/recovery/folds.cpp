#include "compiler/onnx/recovery/folds.h"

#include <algorithm>

#include "compiler/onnx/recovery/fx_text.h"

namespace quiltsim {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> functions) {
  return std::ranges::count(functions, unnumbered(name)) > 0;
}

bool is_view(std::string_view name) {
  return is_one_of(
      name, {"_to_copy",   "_unsafe_view",     "alias",     "cat",     "chunk",   "clone",
             "contiguous", "flatten",          "flip",      "getitem", "narrow",  "numpy_t",
             "permute",    "reshape",          "select",    "slice",   "split",   "squeeze",
             "stack",      "split_with_sizes", "t",         "to",      "type_as", "transpose",
             "unbind",     "unflatten",        "unsqueeze", "view"});
}

bool is_lookup(std::string_view name) {
  return is_one_of(name, {"embedding", "index", "index_select"});
}

/// The indices of a folded lookup are gone, but one that was used twice leaves equal rows.
bool repeats_a_row(const TensorDef& fold) {
  const std::optional<Tensor> values = values_of(fold);
  if (!values || fold.shape.empty()) return false;
  const std::string_view bytes(reinterpret_cast<const char*>(values->bytes.data()),
                               values->bytes.size());
  const size_t length = fold.shape.back() * size_of(values->type);
  std::set<std::string_view> rows;
  for (size_t first = 0; first < bytes.size(); first += length) {
    if (!rows.insert(bytes.substr(first, length)).second) return true;
  }
  return false;
}

}  // namespace

bool may_be_identity(std::string_view name) {
  return is_view(name) || is_one_of(name, {"expand", "repeat", "dropout"});
}

bool is_one_to_one(const TensorDef& fold, const std::vector<std::string>& steps) {
  // The other steps of a lookup compute its indices.
  if (is_lookup(fold.name)) return !repeats_a_row(fold);
  return std::ranges::all_of(steps, [](const std::string& step) { return is_view(step); });
}

}  // namespace quiltsim
