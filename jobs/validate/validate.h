#pragma once

#include "jobs/settings/setting.h"
#include "jobs/validate/chain.h"
#include "jobs/validate/silicon.h"

namespace quiltsim {

using Validation = std::variant<std::vector<Agreement>, Regret, std::vector<SiliconFigure>>;

/// Checks one link of the chain from estimates to silicon, and writes the JSON if the job asks for
/// it. `link` is Estimates, Regret, Stepped or Silicon.
Validation validate(Command link, const Job& job);

/// Throws InputError.
inline Command link_named(const std::string& name) {
  return command_named(name, Command::Estimates, Command::Silicon);
}

std::string describe(const Validation& validation);
/// docs/commands.md defines the keys.
std::string to_json(const Validation& validation);

}  // namespace quiltsim
