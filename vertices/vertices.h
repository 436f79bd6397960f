#pragma once

#include <functional>
#include <memory>
#include <span>

#include "target/program.h"
#include "vertices/work.h"

namespace quiltsim {

/// What a vertex executes on a tile with these workers, vectors and matrix shapes.
Work describe_work(const Kernel& kernel, const Vertex& vertex, const Machine& machine);

/// Throws InputError unless the vertex is well formed for its kernel. The other functions here
/// assume that it is.
void check(const Kernel& kernel, const Vertex& vertex);

/// Contiguous bytes, relative to an operand's address.
struct ByteRun {
  Bytes offset = 0;
  Bytes size = 0;
};

/// A vertex's arithmetic, prepared once and then run on any number of tiles at the same time.
class VertexCode {
 public:
  static std::unique_ptr<VertexCode> prepare(const Kernel& kernel, const Vertex& vertex);
  virtual ~VertexCode() = default;

  /// Runs on one tile. `operands` holds the reads' addresses, then the writes'. Throws InputError
  /// for an index out of range.
  virtual void run(std::byte* sram, std::span<const Address> operands) const = 0;

  /// Exactly the bytes that `run` touches through an operand, in the order of `operands`.
  virtual std::vector<ByteRun> footprint(size_t operand) const = 0;
  /// One run that covers the footprint.
  virtual ByteRun bounds(size_t operand) const = 0;
};

}  // namespace quiltsim
