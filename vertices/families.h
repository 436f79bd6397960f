#pragma once

#include "vertices/vertices.h"

namespace quiltsim {

// Each family of kernels gives a check, its arithmetic and its work.

void check(const MapKernel&, const Kernel&, const Vertex&);
std::unique_ptr<VertexCode> code_for(const MapKernel&, const Kernel&, const Vertex&);
std::vector<Phase> phases_of(const MapKernel&, const Kernel&, const Vertex&, const Machine&);

void check(const ContractKernel&, const Kernel&, const Vertex&);
std::unique_ptr<VertexCode> code_for(const ContractKernel&, const Kernel&, const Vertex&);
std::vector<Phase> phases_of(const ContractKernel&, const Kernel&, const Vertex&, const Machine&);

void check(const GatherKernel&, const Kernel&, const Vertex&);
std::unique_ptr<VertexCode> code_for(const GatherKernel&, const Kernel&, const Vertex&);
std::vector<Phase> phases_of(const GatherKernel&, const Kernel&, const Vertex&, const Machine&);

void check(const ScatterKernel&, const Kernel&, const Vertex&);
std::unique_ptr<VertexCode> code_for(const ScatterKernel&, const Kernel&, const Vertex&);
std::vector<Phase> phases_of(const ScatterKernel&, const Kernel&, const Vertex&, const Machine&);

void check(const CopyKernel&, const Kernel&, const Vertex&);
std::unique_ptr<VertexCode> code_for(const CopyKernel&, const Kernel&, const Vertex&);
std::vector<Phase> phases_of(const CopyKernel&, const Kernel&, const Vertex&, const Machine&);

// With the launch, these give the 270 clocks measured for a vector call and the 288 for a copy.
inline constexpr int64_t kVectorSupervisor = 43;
inline constexpr int64_t kCopySupervisor = 61;
inline constexpr int64_t kWorkerSetup = 13;
inline constexpr int64_t kRowSetup = 4;
// Starting the workers again within a call.
inline constexpr int64_t kLaterSupervisor = 13;
inline constexpr int64_t kLaterSetup = 6;

/// Deals trips and rows to the workers as evenly as they go.
std::vector<Share> deal(const Machine& machine, Share total);

/// The vectors of `lanes` elements that cover `axes` of a vertex.
int64_t vectors_over(const Vertex& vertex, AxisSet axes, int lane_axis, int64_t lanes);

int64_t lanes_of(DType type, const Machine& machine);

inline AxisSet all_axes(const Vertex& vertex) { return AxisSet::first(vertex.extents.size()); }

}  // namespace quiltsim
