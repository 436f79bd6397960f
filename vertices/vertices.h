#pragma once

#include <memory>
#include <span>

#include "target/program.h"
#include "vertices/work.h"

namespace quiltsim {

/// Throws InputError unless every vertex is well formed, and is one that its kernel can run on this
/// machine. The other functions here assume that.
void check(const ComputePattern& pattern, const Machine& machine);

/// Throws InputError, with the modes that there are, if the kernel needs one that the machine
/// lacks.
void require_mode(const Kernel& kernel, const Machine& machine);
bool uses_matrix_unit(const Kernel& kernel);

/// What a vertex executes on a tile with these workers, vectors and matrix shapes.
Work describe_work(const Kernel& kernel, const Vertex& vertex, const Machine& machine,
                   Bytes scratch_limit = kMaxElements);

/// The reads that a vertex loads in the same instruction that stores its output.
std::vector<size_t> reads_beside_stores(const Kernel& kernel);

/// Equal for kernels that share their code on a tile.
std::string routine_name(const Kernel& kernel, DType result);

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
  virtual void run(std::byte* sram, std::span<const Address> operands,
                   std::span<std::byte> scratch) const = 0;

  /// Exactly the bytes that `run` touches through an operand, in the order of `operands`.
  virtual std::vector<ByteRun> footprint(size_t operand) const = 0;
  /// One run that covers the footprint.
  virtual ByteRun bounds(size_t operand) const = 0;
};

}  // namespace quiltsim
