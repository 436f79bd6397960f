#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace quiltsim {

/// The user's input is malformed or unsupported: exit status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The program needs more of the machine than there is: exit status 3.
class DoesNotFit : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A fault in quiltsim itself: exit status 70.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::vformat(format, fmt::make_format_args(args...)));
}

/// Refuses the input unless `holds`.
template <typename... Args>
void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) [[unlikely]] {
    throw InputError(fmt::vformat(format, fmt::make_format_args(args...)));
  }
}

/// An invariant of ours, checked in release builds too.
template <typename... Args>
void ensure(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) [[unlikely]] {
    throw InternalError(fmt::vformat(format, fmt::make_format_args(args...)));
  }
}

}  // namespace quiltsim
