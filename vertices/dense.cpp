#include "vertices/dense.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "vertices/simd.h"

namespace quiltsim {
namespace {

/// Calls `action` with an unsigned integer of `size` bytes.
template <typename Action>
void with_word(Bytes size, Action action) {
  switch (size) {
    case 1:
      return action(std::uint8_t{});
    case 2:
      return action(std::uint16_t{});
    case 4:
      return action(std::uint32_t{});
    default:
      return action(std::uint64_t{});
  }
}

/// Most runs are one lane group long, and a copy of constant size needs no call.
void copy_run(void* to, const void* from, size_t bytes) {
  constexpr size_t kUsualBytes = 32;
  if (bytes == kUsualBytes) {
    std::memcpy(to, from, kUsualBytes);
  } else {
    std::memcpy(to, from, bytes);
  }
}

bool stored_as_working_type(DType type) { return type == DType::F32 || size_of(type) == 8; }

/// The value of each byte, for a type of up to 8 bits.
const std::array<float, 256>& values_of_codes(DType type) {
  static const auto tables = [] {
    std::vector<std::array<float, 256>> all(kNumberTypes.size());
    for (size_t k = 0; k < all.size(); ++k) {
      const auto each = static_cast<DType>(k);
      for (int code = 0; size_of(each) == 1 && code < 256; ++code) {
        const auto byte = static_cast<std::byte>(code);
        all[k][code] = static_cast<float>(cast(load_scalar(&byte, each), each, DType::F64).real);
      }
    }
    return all;
  }();
  return tables[static_cast<size_t>(type)];
}

template <typename Number>
void decode(DType type, const void* raw, Number* values, size_t count) {
  const std::array<float, 256>& table = values_of_codes(type);
  const auto* const codes = static_cast<const std::uint8_t*>(raw);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<Number>(table[codes[i]]);
}

bool holds(const Access& access, const Shape& point) {
  return std::ranges::all_of(access.guards, [&](const Guard& guard) {
    const int64_t value = guard.index.at(point);
    return value >= 0 && value < guard.size;
  });
}

/// Whether the address alone depends on `axis`, and either steps evenly or walks along the lanes.
bool is_regular(const Access& access, int axis) {
  const auto uses = [&](const Index& index) { return index.coefficient(axis) != 0; };
  const int64_t lane_step = access.dims[1].coefficient(axis);
  return std::ranges::none_of(access.guards, uses, &Guard::index) &&
         std::ranges::none_of(access.digits, uses, &Digit::base) &&
         (lane_step == 0 || (lane_step == 1 && !uses(access.dims[0])));
}

/// How many steps along an irregular axis stay on one element, as they do in a block of a scale.
int64_t steps_in_place(const Access& access, const Shape& point, int axis) {
  const auto uses = [&](const Index& index) { return index.coefficient(axis) != 0; };
  if (std::ranges::any_of(access.dims, uses) ||
      std::ranges::any_of(access.guards, uses, &Guard::index)) {
    return 1;
  }
  int64_t steps = kMaxElements;
  for (const auto& [base, divisor, modulus] : access.digits) {
    if (!uses(base)) continue;
    steps = std::min(
        steps, base.coefficient(axis) == 1 ? divisor - floor_mod(base.at(point), divisor) : 1);
  }
  return steps;
}

}  // namespace

void Elements::fill(Scalar value) const {
  if (in_floats(type)) {
    std::fill_n(reals(), count, static_cast<float>(value.real));
  } else {
    std::fill_n(integers(), count,
                is_float(type) ? std::bit_cast<int64_t>(value.real) : value.integer);
  }
}

void Elements::round() const {
  if (is_half(type)) return simd::round_to_halves(type, reals(), count);
  if (stored_as_working_type(type) || !is_float(type)) return;
  for (size_t i = 0; i < count; ++i) set(i, scalar_of(type, reals()[i]));
}

void Workspace::pass_through_scratch(void* data, size_t count) const {
  ensure(!scratch_.empty(), "a vertex has no scratch memory");
  auto* const bytes = static_cast<std::byte*>(data);
  for (size_t done = 0; done < count; done += scratch_.size()) {
    const size_t slab = std::min(scratch_.size(), count - done);
    std::memcpy(scratch_.data(), bytes + done, slab);
    std::memcpy(bytes + done, scratch_.data(), slab);
  }
}

void* Workspace::bytes(size_t count) {
  thread_local std::vector<std::vector<int64_t>> blocks;
  if (used_ == blocks.size()) blocks.emplace_back();
  std::vector<int64_t>& block = blocks[used_++];
  const size_t words = count / sizeof(int64_t) + simd::kPadding;
  if (block.size() < words) block = std::vector<int64_t>(words);
  return block.data();
}

Elements Workspace::values(DType type, size_t count) {
  return {type, count, bytes(count * (in_floats(type) ? sizeof(float) : sizeof(int64_t)))};
}

AxisOrder order_of(AxisSet axes, int last) {
  AxisOrder order;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (axes.has(axis) && axis != last) order.push_back(axis);
  }
  if (axes.has(last)) order.push_back(last);
  return order;
}

AxisOrder operator+(AxisOrder outer, const AxisOrder& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

Shape dense_strides(const Shape& extents, const AxisOrder& order) {
  Shape strides(extents.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= extents[*axis];
  }
  return strides;
}

DenseView::DenseView(const Operand& operand, const Shape& extents, const AxisOrder& order)
    : type_(operand.type), fill_(operand.access.fill) {
  AxisOrder outer;
  for (const int axis : order) {
    count_ *= extents[axis];
    if (extents[axis] > 1) outer.push_back(axis);
  }
  const int inner = outer.empty() ? 0 : outer.back();
  const int64_t length = outer.empty() ? 1 : extents[inner];
  if (!outer.empty()) outer.pop_back();
  const bool regular = is_regular(operand.access, inner);

  Shape point(kMaxRank + operand.access.digits.size());
  for (size_t done = 0; done < count_; done += length) {
    append_line(operand, point, inner, length, regular);
    for (auto axis = outer.rbegin(); axis != outer.rend(); ++axis) {
      if (++point[*axis] < extents[*axis]) break;
      point[*axis] = 0;
    }
  }

  int64_t low = std::numeric_limits<int64_t>::max();
  int64_t high = std::numeric_limits<int64_t>::min();
  for (const Run& run : runs_) {
    if (!run.present) continue;
    const int64_t last = run.offset + int64_t{run.stride} * (run.length - 1);
    low = std::min<int64_t>({low, run.offset, last});
    high = std::max<int64_t>({high, run.offset, last});
  }
  if (low <= high) bounds_ = bytes_at(low, high - low + 1);
}

ByteRun DenseView::bytes_at(int64_t first, int64_t count) const {
  const Bytes offset = floor_div(first * bits_of(type_), 8);
  return {offset, ceil_div((first + count) * bits_of(type_), 8) - offset};
}

void DenseView::append_line(const Operand& operand, Shape& point, int axis, int64_t extent,
                            bool regular) {
  const Access& access = operand.access;
  const bool along_lanes = access.dims[1].coefficient(axis) != 0;
  for (point[axis] = 0; point[axis] < extent;) {
    access.complete(point);
    const int64_t lane = access.dims[1].at(point);
    const int64_t within = floor_mod(lane, operand.group);
    const int64_t offset =
        access.dims[0].at(point) + floor_div(lane, operand.group) * operand.group_stride + within;
    int64_t length = extent - point[axis];
    if (!regular) length = std::min(length, steps_in_place(access, point, axis));
    if (along_lanes) length = std::min(length, operand.group - within);
    append(offset, along_lanes ? 1 : access.dims[0].coefficient(axis), length,
           holds(access, point));
    point[axis] += length;
  }
  point[axis] = 0;
}

void DenseView::append(int64_t offset, int64_t stride, int64_t length, bool present) {
  constexpr int64_t kFarthest = std::numeric_limits<int32_t>::max() / 2;
  if (!present) offset = stride = 0;
  require(std::abs(offset) + std::abs(stride) * (length - 1) < kFarthest,
          "a vertex reaches outside SRAM");
  if (!runs_.empty() && runs_.back().present == present) {
    Run& last = runs_.back();
    const int64_t step = last.length == 1 ? offset - last.offset : last.stride;
    if (offset == last.offset + step * last.length && (length == 1 || stride == step)) {
      last.stride = static_cast<int32_t>(step);
      last.length += static_cast<int32_t>(length);
      return;
    }
  }
  runs_.push_back({static_cast<int32_t>(offset), static_cast<int32_t>(length == 1 ? 1 : stride),
                   static_cast<int32_t>(length), present});
}

template <typename Word>
void DenseView::gather(const std::byte* operand, Word* dense) const {
  constexpr auto kSize = static_cast<int64_t>(sizeof(Word));
  Word fill;
  store_scalar(reinterpret_cast<std::byte*>(&fill), type_, fill_);
  for (const auto& [offset, stride, length, present] : runs_) {
    if (!present) {
      std::fill_n(dense, length, fill);
    } else if (stride == 1) {
      copy_run(dense, operand + offset * kSize, length * kSize);
    } else if (stride == 0) {
      std::memcpy(dense, operand + offset * kSize, kSize);
      std::fill_n(dense, length, *dense);
    } else {
      for (int64_t i = 0; i < length; ++i) {
        std::memcpy(dense + i, operand + (offset + i * stride) * kSize, kSize);
      }
    }
    dense += length;
  }
}

template <typename Word>
void DenseView::scatter(const Word* dense, std::byte* operand) const {
  constexpr auto kSize = static_cast<int64_t>(sizeof(Word));
  for (const auto& [offset, stride, length, present] : runs_) {
    if (stride == 1) {
      copy_run(operand + offset * kSize, dense, length * kSize);
    } else {
      for (int64_t i = 0; i < length; ++i) {
        std::memcpy(operand + (offset + i * stride) * kSize, dense + i, kSize);
      }
    }
    dense += length;
  }
}

void DenseView::gather_packed(const std::byte* operand, std::uint8_t* dense) const {
  const int bits = bits_of(type_);
  std::byte fill;
  store_scalar(&fill, type_, fill_);
  for (const auto& [offset, stride, length, present] : runs_) {
    for (int64_t i = 0; i < length; ++i) {
      // A load ignores the bits above its own.
      const int64_t bit = (offset + i * stride) * bits;
      *dense++ = std::to_integer<std::uint8_t>(present ? operand[bit >> 3] >> (bit & 7) : fill);
    }
  }
}

void DenseView::scatter_packed(const std::uint8_t* dense, std::byte* operand) const {
  const int bits = bits_of(type_);
  const auto mask = static_cast<std::byte>((1 << bits) - 1);
  for (const auto& [offset, stride, length, present] : runs_) {
    for (int64_t i = 0; i < length; ++i) {
      const int64_t bit = (offset + i * stride) * bits;
      std::byte& byte = operand[bit >> 3];
      byte = (byte & ~(mask << (bit & 7))) | std::byte{*dense++} << (bit & 7);
    }
  }
}

void DenseView::gather_raw(const std::byte* operand, void* raw, Workspace& workspace,
                           bool staged) const {
  const Bytes size = size_of(type_);
  if (is_packed(type_)) {
    gather_packed(operand, static_cast<std::uint8_t*>(raw));
  } else {
    with_word(size, [&]<typename Word>(Word) { gather(operand, static_cast<Word*>(raw)); });
  }
  if (staged) workspace.pass_through_scratch(raw, count_ * size);
}

Elements DenseView::load(const std::byte* operand, Workspace& workspace, bool staged) const {
  const Elements values = workspace.values(type_, count_);
  const Bytes size = size_of(type_);
  void* raw = stored_as_working_type(type_) ? values.data : workspace.bytes(count_ * size);
  gather_raw(operand, raw, workspace, staged);
  if (is_half(type_)) {
    simd::widen_halves(type_, static_cast<std::uint16_t*>(raw), values.reals(), count_);
  } else if (size == 1) {
    is_float(type_) ? decode(type_, raw, values.reals(), count_)
                    : decode(type_, raw, values.integers(), count_);
  } else if (raw != values.data) {
    for (size_t i = 0; i < count_; ++i) {
      values.set(i, load_scalar(static_cast<std::byte*>(raw) + i * size, type_));
    }
  }
  return values;
}

float* DenseView::load_floats(const std::byte* operand, Workspace& workspace, bool staged) const {
  if (is_float(type_)) return load(operand, workspace, staged).reals();
  float* const values = workspace.values(DType::F32, count_).reals();
  if (size_of(type_) > 1) {
    std::copy_n(load(operand, workspace, staged).integers(), count_, values);
  } else {
    void* const raw = workspace.bytes(count_);
    gather_raw(operand, raw, workspace, staged);
    decode(type_, raw, values, count_);
  }
  return values;
}

void DenseView::overlay(const Elements& loaded, const Elements& values) const {
  size_t first = 0;
  for (const Run& run : runs_) {
    for (size_t i = first; run.present && i < first + run.length; ++i) values.set(i, loaded.at(i));
    first += run.length;
  }
}

void DenseView::store(const Elements& values, std::byte* operand, Workspace& workspace) const {
  const Bytes size = size_of(type_);
  void* raw = stored_as_working_type(type_) ? values.data : workspace.bytes(count_ * size);
  if (is_half(type_)) {
    simd::narrow_to_halves(type_, values.reals(), static_cast<std::uint16_t*>(raw), count_);
  } else if (raw != values.data) {
    for (size_t i = 0; i < count_; ++i) {
      store_scalar(static_cast<std::byte*>(raw) + i * size, type_, values.at(i));
    }
  }
  if (is_packed(type_)) return scatter_packed(static_cast<std::uint8_t*>(raw), operand);
  with_word(size, [&]<typename Word>(Word) { scatter(static_cast<Word*>(raw), operand); });
}

std::vector<ByteRun> DenseView::footprint() const {
  std::vector<ByteRun> pieces;
  for (const auto& [offset, stride, length, present] : runs_) {
    if (!present) continue;
    const int64_t each = stride == 1 ? length : 1;
    for (int64_t i = 0; i < (stride == 0 ? 1 : length); i += each) {
      pieces.push_back(bytes_at(offset + i * stride, each));
    }
  }
  std::ranges::sort(pieces, {}, &ByteRun::offset);
  std::vector<ByteRun> merged;
  for (const ByteRun& piece : pieces) {
    if (merged.empty() || piece.offset > merged.back().offset + merged.back().size) {
      merged.push_back(piece);
    } else {
      ByteRun& last = merged.back();
      last.size = std::max(last.size, piece.offset + piece.size - last.offset);
    }
  }
  return merged;
}

}  // namespace quiltsim
