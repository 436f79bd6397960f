// A user's shared library that holds all of quiltsim.

#include <quiltsim/quiltsim.h>

extern "C" int64_t cycles_of(const char* model) {
  try {
    return quiltsim::api::run({model}, {{"dims", "batch=2"}, {"set", "tiles=4"}}).cycles;
  } catch (const quiltsim::api::InputError&) {
    return -1;
  }
}
