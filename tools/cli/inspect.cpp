#include <iostream>

#include "simulator/program_check.h"
#include "target/program_file.h"
#include "tools/cli/commands.h"

namespace quiltsim {

ExitStatus inspect_command(const Arguments& arguments) {
  std::filesystem::path path;
  if (!parse_arguments({"inspect PROGRAM", &path}, arguments)) return ExitStatus::Done;
  const Program program = read_program(path);
  check(program);
  std::cout << listing(program);
  return ExitStatus::Done;
}

}  // namespace quiltsim
