#include "target/program_migration.h"

#include <program.pb.h>

#include <algorithm>

#include "target/error.h"

namespace quiltsim {
namespace {

void flatten(const stored::Format2Body::Contract& old, stored::Kernel& kernel) {
  constexpr std::array kMethods = {"matrix", "unfolded", "narrow", "swept"};
  constexpr std::array<ProductTypes, 3> kTypes = {
      {{DType::F16, DType::F32}, {DType::F16, DType::F16}, {DType::F32, DType::F32}}};
  require(old.method() < kMethods.size() && old.types() < kTypes.size(),
          "a contraction is of an unknown kind");
  kernel.set_family(kMethods[old.method()]);
  kernel.mutable_types()->set_operands(static_cast<int32_t>(kTypes[old.types()].operands));
  kernel.mutable_types()->set_sums(static_cast<int32_t>(kTypes[old.types()].sums));
  kernel.set_streamed(old.streamed());
  kernel.set_depth_axis(old.depth_axis());
  *kernel.mutable_row_axes() = old.row_axes();
}

void flatten(stored::Kernel& kernel) {
  const stored::Format2Body& body = kernel.body();
  kernel.set_reduction(body.has_scatter() ? body.scatter().reduction() : "sum");
  if (body.has_contract()) {
    flatten(body.contract(), kernel);
  } else if (body.has_map()) {
    kernel.set_family("vector");
    *kernel.mutable_expr() = body.map().expr();
    *kernel.mutable_row_axes() = body.map().row_axes();
  } else if (body.has_gather() || body.has_scatter()) {
    const auto& lookup = body.has_gather() ? body.gather() : body.scatter();
    kernel.set_family(body.has_gather() ? "gather" : "scatter");
    kernel.set_depth_axis(lookup.axis());
    kernel.set_table_size(lookup.size());
  } else if (body.has_copy()) {
    kernel.set_family("copy");
  }
  kernel.clear_body();
}

/// Format 2 set scratch memory aside, but named it only among the step's new buffers.
void find_scratch(Step& step, ComputeStep& compute, Program& program) {
  const auto scratch = std::ranges::find_if(step.fresh, [&](const Region& region) {
    return std::ranges::count(compute.operands, region.address) == 0;
  });
  if (scratch == step.fresh.end() || !program.compute_patterns.contains(compute.pattern)) return;
  compute.scratch = scratch->address;
  program.compute_patterns[compute.pattern].scratch_bytes = scratch->bytes;
  for (Rotation& rotation : step.rotations) {
    if (rotation.address >= std::ssize(compute.operands)) ++rotation.address;
  }
}

}  // namespace

void migrate_format_2(stored::Program& description) {
  for (auto& pattern : *description.mutable_compute_patterns()) flatten(*pattern.mutable_kernel());
}

void migrate_format_2(Program& program) {
  for (Stream& stream : program.streams) {
    if (stream.per_batch && !stream.shape.empty()) stream.batch_axis = 0;
  }
  for (Function& function : program.functions) {
    for (Step& step : function) {
      if (auto* compute = std::get_if<ComputeStep>(&step.action)) {
        find_scratch(step, *compute, program);
      } else if (auto* off_chip = std::get_if<OffChipStep>(&step.action)) {
        for (OffChipCopy& copy : off_chip->copies) copy.row = step.row;
      }
    }
  }
  // Format 2's claims about loops were never checked, and a few are too bold.
  for (ComputePattern& pattern : program.compute_patterns) {
    for (const Vertex& vertex : pattern.vertices) check_indices(pattern.kernel, vertex);
    pattern.kernel.row_axes = possible_row_axes(pattern.kernel, pattern.vertices);
  }
}

}  // namespace quiltsim
