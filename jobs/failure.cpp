#include "jobs/failure.h"

#include <filesystem>

#include "target/error.h"
#include "target/spelling.h"

namespace quiltsim {

Failure failure_of(const std::exception& error) {
  if (dynamic_cast<const InputError*>(&error) ||
      dynamic_cast<const std::filesystem::filesystem_error*>(&error)) {
    return {Failure::Kind::BadInput, error.what()};
  }
  if (dynamic_cast<const std::bad_alloc*>(&error)) {
    return {Failure::Kind::BadInput, "this computer has too little memory for the job"};
  }
  if (dynamic_cast<const DoesNotFit*>(&error)) return {Failure::Kind::DoesNotFit, error.what()};
  return {Failure::Kind::Bug, fmt::format("internal error (a bug in quiltsim): {}", error.what())};
}

std::string first_line(const std::string& message) {
  return printable(message.substr(0, message.find('\n')));
}

}  // namespace quiltsim
