#include "target/remote_order.h"

#include <algorithm>
#include <numeric>

namespace quiltsim {
namespace {

bool takes_whole_blocks(const RemoteWindow& window, const Shape& block) {
  for (size_t dim = 0; dim < block.size(); ++dim) {
    const Index& start = window.starts[dim];
    const auto is_whole = [&](const Term& term) { return term.coefficient % block[dim] == 0; };
    if (start.offset % block[dim] != 0 || !std::ranges::all_of(start.terms, is_whole)) return false;
  }
  return true;
}

}  // namespace

void RemoteOrder::note(const OffChipCopy& copy) {
  const Layout& layout = copy.layout;
  if (!first_) {
    first_ = layout;
    whole_.type = layout.type;
    if (!copy.window && !copy.rows) whole_.shape = layout.shape;
    // A table's rows must each be contiguous.
    whole_.lane = copy.rows ? static_cast<int>(whole_.shape.size()) - 1 : layout.lane;
    whole_.group = copy.rows ? std::max<int64_t>(whole_.shape.back(), 1) : layout.group;
    whole_.chunks = whole_.shape;
    whole_.chunks[whole_.lane] = round_up(whole_.shape[whole_.lane], whole_.group);
  }
  // A lookup of one row takes a whole block too.
  const bool takes_rows =
      copy.rows && element_count(layout.shape) * whole_.shape[0] != element_count(whole_.shape);
  by_cell_ = by_cell_ && layout == *first_ && !takes_rows &&
             (!copy.window || takes_whole_blocks(*copy.window, layout.shape));
}

Bytes RemoteOrder::run_bytes(const OffChipCopy& copy, const Shape& extents) const {
  const Layout& layout = copy.layout;
  const auto rank = static_cast<int>(extents.size());
  const auto from_end = [](const Layout& one) { return std::ssize(one.shape) - one.lane; };
  if (!by_cell_) {
    if (from_end(layout) != from_end(whole_)) return size_of(layout.type);
    if (copy.rows) return bytes_of(layout.type, layout.group);
    if (layout.group != whole_.group || rank != std::ssize(whole_.shape))
      return bytes_of(layout.type, std::gcd(layout.group, whole_.group));
  }
  int64_t run = layout.group;
  for (int dim = rank - 1; dim >= 0; --dim) {
    if (dim == layout.lane) continue;
    run *= extents[dim];
    if (extents[dim] != layout.chunks[dim] || (!by_cell_ && extents[dim] != whole_.shape[dim]))
      return bytes_of(layout.type, run);
  }
  return bytes_of(layout.type, run * ceil_div(extents[layout.lane], layout.group));
}

Bytes RemoteOrder::offset_of(const OffChipCopy& copy, Shape position) const {
  const Layout& layout = copy.layout;
  if (by_cell_) {
    int64_t block = 0;
    for (size_t dim = 0; copy.window && dim < position.size(); ++dim) {
      block = block * ceil_div(whole_.shape[dim], layout.shape[dim]) +
              std::max<int64_t>(copy.window->starts[dim].offset, 0) / layout.shape[dim];
    }
    return block * layout.padded_bytes();
  }
  if (copy.window) {
    for (size_t dim = 0; dim < position.size(); ++dim)
      position[dim] = std::max<int64_t>(position[dim] + copy.window->starts[dim].offset, 0);
  } else if (layout.shape != whole_.shape) {
    // Timing cannot depend on which rows a lookup takes, so they count as the first ones.
    const Shape strides = row_major_strides(layout.shape);
    return bytes_of(layout.type, std::inner_product(position.begin(), position.end(),
                                                    strides.begin(), int64_t{0}));
  }
  const Shape strides = whole_.local_strides();
  int64_t offset = position[whole_.lane] % whole_.group;
  position[whole_.lane] /= whole_.group;
  offset = std::inner_product(position.begin(), position.end(), strides.begin(), offset);
  return bytes_of(layout.type, offset);
}

Table<RemoteId, RemoteOrder> remote_orders(const Program& program) {
  Table<RemoteId, RemoteOrder> orders;
  std::vector<Bytes> tops(program.chips.size());
  for (const RemoteTensor& remote : program.remotes) {
    orders.emplace_back(remote.shape, tops[remote.stage]);
    tops[remote.stage] += round_up(remote.bytes(), kWordBytes);
  }
  for (const Function& function : program.functions) {
    for (const Step& step : function) {
      const auto* off_chip = std::get_if<OffChipStep>(&step.action);
      if (!off_chip) continue;
      for (const OffChipCopy& copy : off_chip->copies) {
        if (const auto* remote = std::get_if<RemoteId>(&copy.endpoint)) orders[*remote].note(copy);
      }
    }
  }
  return orders;
}

}  // namespace quiltsim
