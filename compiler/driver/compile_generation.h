#pragma once

#include "compiler/decoders/generation_graph.h"
#include "compiler/driver/compile.h"

namespace quiltsim {

struct GenerationProgram {
  Program program;
  int64_t chunk = 1;
  GenerationBytes bytes;
  bool cache_is_resident = false;
};

/// Chooses the size of the prompt's chunks and what stays in SRAM, and asks for less until the
/// program fits. As with `compile`, it may still not. Throws DoesNotFit if remote memory is too
/// small.
GenerationProgram compile_generation(const Decoder& decoder, const GenerationRequest& request,
                                     const Machine& machine, CompileOptions options);

}  // namespace quiltsim
