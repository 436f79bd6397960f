#include "compiler/decoders/passes.h"

#include <algorithm>
#include <bit>

namespace quiltsim {
namespace {

/// A block takes a dozen steps whatever its size, which outweighs the reading of shorter ones.
constexpr int64_t kOpenPositions = 64;
constexpr int64_t kRadix = 4;

}  // namespace

void open_passes(RegionBuilder& builder, Passes& passes) {
  const int64_t most = std::max<int64_t>(1, passes.most_keys / passes.length);
  const int64_t open =
      passes.length > 1 ? 1 : std::bit_floor<std::uint64_t>(std::min(kOpenPositions, most));
  // In passes, from the outermost digit.
  Shape sizes;
  for (int64_t size = open; size < passes.count && size <= most; size *= kRadix)
    sizes.insert(sizes.begin(), size);
  const size_t digits = sizes.size();
  if (open > 1 || sizes.empty()) sizes.push_back(1);

  passes.position = builder.filled(DType::I32, {1}, static_cast<double>(passes.first));
  passes.open_positions = std::min(open, passes.count) * passes.length;
  passes.open_start = passes.start();
  for (size_t k = 0; k < sizes.size(); ++k) {
    const int64_t size = sizes[k], count = ceil_div(k == 0 ? passes.count : sizes[k - 1], size);
    std::optional<Index> left;
    if (k > 0 && passes.count % sizes[k - 1] != 0) {
      left = Index{.offset = ceil_div(passes.count, size)};
      for (const auto& [loop, each] : passes.number.terms)
        left = *left + Index::of(loop) * -(each / size);
    }
    const Index counter = builder.open(count, left);
    if (k == 0) passes.outermost = builder.site.loop;
    if (k < digits) passes.digits.push_back({counter, count, size * passes.length, passes.start()});
    passes.number = passes.number + counter * size;
    if (k < digits) passes.open_start = passes.start();
  }
}

void advance_position(RegionBuilder& builder, const Passes& passes) {
  if (passes.count == 1) return;
  builder.assign(passes.position, builder.map({passes.position}, [&](const auto& v) {
    return v[0] + static_cast<double>(passes.length);
  }));
}

void close_passes(RegionBuilder& builder, const Passes& passes) {
  while (builder.site.loop != passes.outermost) builder.close();
  builder.close();
}

}  // namespace quiltsim
