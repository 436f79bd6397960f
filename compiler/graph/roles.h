#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace quiltsim {

/// What an initializer was in the model that was exported.
enum class TensorRole : std::uint8_t { Unknown, Parameter, Buffer, Constant };

enum class Doubt : std::uint8_t {
  None,
  Guess,  ///< Training goes on, and says so.
  Open,   ///< Training would probably differ from the exported model's.
};

struct TensorRecord {
  TensorRole role = TensorRole::Unknown;
  Doubt doubt = Doubt::None;
  std::string reason;  ///< For the doubt.
};

/// By name. A name that is no initializer is state of the model that the file has lost.
using TensorRecords = std::map<std::string, TensorRecord>;

}  // namespace quiltsim
