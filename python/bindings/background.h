#pragma once

#include <pybind11/pybind11.h>

#include "jobs/progress.h"

namespace quiltsim::python {

/// Does `work` on a thread of its own, while this one lets go of the GIL, calls `show` with the
/// progress, and listens for Ctrl-C. The kernels' OpenMP settings then never touch the caller's
/// thread either. Work that does not stop soon after Ctrl-C is left to end by itself, so it must
/// own all that it uses.
void in_background(std::function<void(const Progress&)> work, const pybind11::object& show);

/// Keeps the process from destroying static objects under work that was left to end by itself.
void guard_the_exit();

}  // namespace quiltsim::python
