#pragma once

#include "target/program.h"

namespace quiltsim {

namespace stored {
class Program;
}

// A file of format 2 becomes one of format 3 in two steps: before its fields are read, and after.
void migrate_format_2(stored::Program& description);
void migrate_format_2(Program& program);

}  // namespace quiltsim
