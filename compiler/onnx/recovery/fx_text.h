#pragma once

#include <string>
#include <vector>

#include "compiler/graph/roles.h"

// The texts in the metadata of PyTorch's default exporter. Whatever does not parse is left out.

namespace quiltsim {

/// A line of a graph signature, such as: p_fc_weight: PARAMETER target='fc.weight'
struct StateEntry {
  std::string placeholder;
  std::string target;
  TensorRole role = TensorRole::Unknown;
};
std::vector<StateEntry> parse_signature(const std::string& text);

/// %y : [num_users=1] = call_function[target=torch.ops.aten.linear.default](args = (%x, %p_w), ...
struct FxCall {
  std::string result;
  std::string function;  ///< Here "linear".
  std::vector<std::string> operands;
};
FxCall parse_fx_call(std::string_view text);

/// The items of a Python list of strings.
std::vector<std::string> parse_names(std::string_view text);

/// Drops a suffix such as _12, with which exporters tell apart the calls of one function.
std::string_view unnumbered(std::string_view name);

}  // namespace quiltsim
