#pragma once

#include "compiler/lower/draft.h"

namespace quiltsim {

/// For each tile: the exchange code, kernels and descriptors of the steps whose code
/// lies in `buffer`; with none, of those whose code is resident.
std::vector<Bytes> code_bytes(const Draft& draft, BufferId buffer, const Machine& machine);

/// Gives the buffers that phases load their code into a size, on the tiles that compute.
void size_code_buffers(Draft& draft, const Machine& machine, int64_t compute_tiles);

}  // namespace quiltsim
