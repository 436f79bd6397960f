#include "vertices/vertices.h"

#include "vertices/family.h"

namespace quiltsim {

void check(const ComputePattern& pattern, const Machine& machine) {
  const Kernel& kernel = pattern.kernel;
  require(pattern.scratch_bytes >= 0 && pattern.scratch_bytes <= kMaxElements,
          "a kernel's scratch memory has no size");
  for (const Vertex& vertex : pattern.vertices) {
    check_indices(kernel, vertex);
    require(vertex.reads.size() <= kMostReads, "a vertex has over {} reads", kMostReads);
    family_of(kernel).check(kernel, vertex, machine);
    const Bytes needed =
        describe_work(kernel, vertex, machine, pattern.scratch_bytes).scratch_bytes;
    require(needed <= pattern.scratch_bytes,
            "a vertex needs {} bytes of scratch memory, and has {}", needed, pattern.scratch_bytes);
  }
  require(possible_row_axes(kernel, pattern.vertices) == kernel.row_axes,
          "a kernel's inner loop runs over elements that are not at one stride");
}

bool uses_matrix_unit(const Kernel& kernel) { return family_of(kernel).routine == "matrix"; }

void require_mode(const Kernel& kernel, const Machine& machine) {
  if (!uses_matrix_unit(kernel) || machine.matrix_mode(*kernel.types)) return;
  std::string modes;
  for (const MatrixMode& mode : machine.tile.matrix.modes) {
    if (mode.present()) modes += fmt::format("{}{}", modes.empty() ? "" : ", ", mode.name);
  }
  refuse("the matrix unit cannot sum {} in {}; its modes are {}", name_of(kernel.types->operands),
         name_of(kernel.types->sums), modes);
}

Work describe_work(const Kernel& kernel, const Vertex& vertex, const Machine& machine,
                   Bytes scratch_limit) {
  Call call{kernel, vertex.extents, {}, {}, vertex.writes[0].group, machine};
  for (const Operand& read : vertex.reads) {
    call.reads.push_back({read.type, &read.access, 1, read.group});
  }
  for (const Operand& write : vertex.writes) call.writes.push_back(write.type);
  Box box{.accumulate = vertex.accumulate, .scratch_limit = scratch_limit};
  std::ranges::copy(vertex.extents, box.extents.begin());
  Work work;
  family_of(kernel).work(call)->describe(box, work);
  return work;
}

std::vector<size_t> reads_beside_stores(const Kernel& kernel) {
  std::vector<size_t> reads;
  if (!family_of(kernel).loads_as_it_stores) return reads;
  for (int k = 0; k < std::ssize(kernel.staged); ++k) {
    if (!kernel.staged[k] && kernel.streamed.value_or(k) == k) reads.push_back(k);
  }
  return reads;
}

std::string routine_name(const Kernel& kernel, DType result) {
  const std::string_view routine = family_of(kernel).routine;
  if (const auto& types = kernel.types) {
    return fmt::format("{} {} {}", routine, name_of(types->operands), name_of(types->sums));
  }
  // Constants are arguments, not code.
  Expr expr = kernel.expr;
  for (ExprNode& node : expr.nodes) node.constant = {};
  return fmt::format("{} {} {}", routine, bits_of(result), to_string(expr));
}

std::unique_ptr<VertexCode> VertexCode::prepare(const Kernel& kernel, const Vertex& vertex) {
  std::unique_ptr<DenseCode> code = family_of(kernel).code(kernel, vertex);
  code->staged = kernel.staged;
  return code;
}

}  // namespace quiltsim
