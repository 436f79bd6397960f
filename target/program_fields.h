#pragma once

#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/stringize.hpp>
#include <boost/preprocessor/variadic/size.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>
#include <concepts>

#include "target/program.h"

// The names under which a program file holds each struct's members and each variant's cases.

namespace quiltsim {

/// Its elements are the next array in the file, unless `absence` says why there are none.
struct StoredTensor {
  DType type = DType::F32;
  Shape shape;
  std::string absence;
};

struct AnyMember {
  template <typename T>
  operator T() const;
};

/// The most initialisers that an aggregate takes.
template <typename Struct, typename... Members>
constexpr size_t member_count() {
  if constexpr (requires { Struct{Members{}..., AnyMember{}}; }) {
    return member_count<Struct, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define QUILTSIM_VISIT(unused, object, member) visit(BOOST_PP_STRINGIZE(member), object.member);
/// Defines `for_each_field`, which calls `visit(name, member)`. Arrays are stored in this order.
#define QUILTSIM_FIELDS(Struct, ...)                                                     \
  template <typename Object, typename Visit>                                             \
    requires std::same_as<const Object, const Struct>                                    \
  void for_each_field(Object& object, Visit visit) {                                     \
    static_assert(member_count<Struct>() == BOOST_PP_VARIADIC_SIZE(__VA_ARGS__),         \
                  "a member would not be stored");                                       \
    BOOST_PP_SEQ_FOR_EACH(QUILTSIM_VISIT, object, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__)) \
  }
// NOLINTEND(bugprone-macro-parentheses)

QUILTSIM_FIELDS(Scalar, real, integer)
QUILTSIM_FIELDS(AxisSet, bits)
QUILTSIM_FIELDS(Term, variable, coefficient)
QUILTSIM_FIELDS(Index, terms, offset)
QUILTSIM_FIELDS(Digit, base, divisor, modulus)
QUILTSIM_FIELDS(Guard, index, size)
QUILTSIM_FIELDS(Access, dims, guards, fill, digits)
QUILTSIM_FIELDS(ExprNode, fn, type, args, constant)
QUILTSIM_FIELDS(ExprResult, node, per_row)
QUILTSIM_FIELDS(Expr, nodes, results)
QUILTSIM_FIELDS(ProductTypes, operands, sums)
QUILTSIM_FIELDS(Coding, zero_point, scale)
QUILTSIM_FIELDS(Kernel, family, reduced, lane_axis, staged, row_axes, expr, types, streamed,
                depth_axis, table_size, reduction, codings)
QUILTSIM_FIELDS(Operand, type, access, group, group_stride)
QUILTSIM_FIELDS(Vertex, extents, reads, writes, origin, accumulate)
QUILTSIM_FIELDS(ComputePattern, kernel, vertices, vertex_of_tile, scratch_bytes)
QUILTSIM_FIELDS(MessageShape::Loop, count, source_stride, destination_stride)
QUILTSIM_FIELDS(MessageShape, loops, bytes)
QUILTSIM_FIELDS(TileRange, count, stride)
QUILTSIM_FIELDS(Transfer, replicas, paired, shapes, messages, on_second_network)
QUILTSIM_FIELDS(Layout, type, shape, chunks, tile_strides, first_tile, lane, group)
QUILTSIM_FIELDS(ComputeStep, pattern, operands, scratch)
QUILTSIM_FIELDS(Move, transfer, sender_shift, source, destination)
QUILTSIM_FIELDS(ExchangeStep, moves)
QUILTSIM_FIELDS(Background, ticket, tiles, limit)
QUILTSIM_FIELDS(RemoteWindow, starts)
QUILTSIM_FIELDS(LayoutPart, dim, period, begin, size)
QUILTSIM_FIELDS(OffChipCopy, endpoint, direction, layout, address, background, round, row, window,
                rows, part)
QUILTSIM_FIELDS(HandOver, stream, remote)
QUILTSIM_FIELDS(AwaitStep, tickets)
QUILTSIM_FIELDS(OffChipStep, copies, hand_overs)
QUILTSIM_FIELDS(CallStep, function, count, trips)
QUILTSIM_FIELDS(Region, first_tile, end_tile, address, bytes)
QUILTSIM_FIELDS(Rotation, address, stride, count, slot, period)
QUILTSIM_FIELDS(Queued, ticket, after)
QUILTSIM_FIELDS(Step, action, row, fresh, rotations, queued)
QUILTSIM_FIELDS(StoredTensor, type, shape, absence)
QUILTSIM_FIELDS(Quantisation, type, block)
QUILTSIM_FIELDS(QuantisedPart, quantisation, values, scales)
QUILTSIM_FIELDS(Stream, name, direction, host_type, shape, per_batch, batch_axis, supply, place,
                encoding, quantised)
QUILTSIM_FIELDS(RemoteTensor, name, type, shape, source, variable, stage)
QUILTSIM_FIELDS(Link, name, sender, receiver)
QUILTSIM_FIELDS(Resident, name, layout, address, source, variable)
QUILTSIM_FIELDS(FixedInput, name, value)
QUILTSIM_FIELDS(CostTerm, name, amount, cycles)
QUILTSIM_FIELDS(PlanChoice, form, chunks, cycles)
QUILTSIM_FIELDS(PlanRecord, extents, chosen, runners_up)
QUILTSIM_FIELDS(SplitAxis, name, extent, chunk, slab, summed)
QUILTSIM_FIELDS(Split, kernel, tiles, axes)
QUILTSIM_FIELDS(Row, name, kind, pass, fused, plan, segment, estimated_cycles, flops, ideal_cycles,
                terms, plans, splits, unit)
QUILTSIM_FIELDS(LiveTensor, name, bytes, resident)
QUILTSIM_FIELDS(MemoryUse::Moment, row, bytes)
QUILTSIM_FIELDS(MemoryUse, tile_bytes, code_bytes, fullest_tile, resident_bytes, live_bytes,
                timeline, largest, bank_padding_bytes)
QUILTSIM_FIELDS(TensorNote, name, reason)
QUILTSIM_FIELDS(TrainingFacts, steps, trained, trained_elements, frozen, loss_scale, stashed_bytes,
                unstashed_bytes, saved_bytes, guesses, labels, classes)
QUILTSIM_FIELDS(ChipProgram, main, residents, memory, phases, io_tiles)
QUILTSIM_FIELDS(Program, machine, compute_patterns, transfers, functions, streams, chips,
                fixed_inputs, input_names, output_names, rows, estimated_cycles, samples, training,
                replicas, micro_batches, remotes, links)

#undef QUILTSIM_FIELDS
#undef QUILTSIM_VISIT

template <typename Case>
constexpr const char* kCaseName = nullptr;
template <>
inline constexpr const char* kCaseName<ComputeStep> = "compute";
template <>
inline constexpr const char* kCaseName<ExchangeStep> = "exchange";
template <>
inline constexpr const char* kCaseName<OffChipStep> = "off_chip";
template <>
inline constexpr const char* kCaseName<CallStep> = "call";
template <>
inline constexpr const char* kCaseName<AwaitStep> = "await";
template <>
inline constexpr const char* kCaseName<StreamId> = "stream";
template <>
inline constexpr const char* kCaseName<RemoteId> = "remote";
template <>
inline constexpr const char* kCaseName<LinkId> = "link";

}  // namespace quiltsim
