#pragma once

#include <cstdint>
#include <exception>
#include <string>

namespace quiltsim {

/// What an exception means to a user.
struct Failure {
  enum class Kind : std::uint8_t { BadInput, DoesNotFit, Bug };

  Kind kind = Kind::Bug;
  std::string message;
};

Failure failure_of(const std::exception& error);

/// Made printable.
std::string first_line(const std::string& message);

}  // namespace quiltsim
