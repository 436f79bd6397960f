#include <iostream>

#include "tools/cli/commands.h"
#include "tools/validate/chain.h"
#include "tools/validate/silicon.h"

namespace quiltsim {
namespace {

constexpr std::string_view kOverview =
    "Usage: quiltsim validate LINK [OPTION]...\n\n"
    "  estimates MODEL|PROGRAM  The planner's estimates against the simulation\n"
    "  regret MODEL             The chosen plans against their runners-up\n"
    "  stepped MODEL|PROGRAM    The fast model against the cycle-stepped one\n"
    "  silicon                  The simulator against measurements of real chips\n";

void validate_silicon(const Arguments& arguments) {
  std::filesystem::path model;
  const Option option = path_option("resnet50", "MODEL.onnx", "Compare its throughput too", model);
  if (!parse_arguments({"validate silicon", nullptr, {{"Models", {option}}}}, arguments)) return;
  std::cout << describe(compare_with_silicon(model));
}

void validate_model(const std::string& link, const Arguments& arguments) {
  Job job;
  int64_t steps = 20;
  Usage usage = {
      "validate " + link + " MODEL", &job.model, {machine_options(job), compiler_options(job)}};
  if (link == "regret") {
    usage.groups.push_back(
        {"Regret",
         {{"costliest", "N", "Try the runners-up of this many steps (default: 20)",
           [&](const std::string& text) { steps = parse_integer(text, 1, kMaxElements); }}}});
  }
  if (!parse_arguments(usage, arguments)) return;
  std::cout << (link == "regret"    ? measure_regret(job, steps)
                : link == "stepped" ? compare_fidelities(job)
                                    : compare_estimates(job));
}

}  // namespace

ExitStatus validate_command(const Arguments& arguments) {
  require(!arguments.empty(), "{}", kOverview);
  const std::string& link = arguments[0];
  if (link == "--help" || link == "-h") {
    std::cout << kOverview;
    return ExitStatus::Done;
  }
  parse_choice(link, {"estimates", "regret", "stepped", "silicon"});
  const Arguments rest(arguments.begin() + 1, arguments.end());
  link == "silicon" ? validate_silicon(rest) : validate_model(link, rest);
  return ExitStatus::Done;
}

}  // namespace quiltsim
