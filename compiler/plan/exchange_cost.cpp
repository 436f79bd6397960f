#include "compiler/plan/exchange_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quiltsim {
namespace {

using Flows = std::array<Flow, kMaxRank>;

/// The values that an index takes within one cell.
struct Reach {
  int64_t span = 0;  ///< Highest less lowest.
  int64_t step = 0;
  int64_t shift = 0;  ///< Divides the distance between any two cells' lowest values.
  int64_t low = 0;    ///< In the first cell.
  int64_t cells = 1;
};

int64_t common(int64_t left, int64_t right) {
  return left == 0 ? std::abs(right) : left == 1 || right == 1 ? 1 : std::gcd(left, right);
}

/// The most blocks of `size` that one cell's values can touch.
int64_t blocks_touched(const Reach& reach, int64_t size) {
  if (reach.span == 0) return 1;
  const int64_t grain = common(reach.shift, size);
  return (size - grain + floor_mod(reach.low, grain) + reach.span) / size + 1;
}

Reach reach_of(const Access& access, const Index& index, const Grid& grid) {
  Reach reach{.low = index.offset};
  for (const auto& [variable, coefficient] : index.terms) {
    Reach own;
    if (variable < kMaxRank) {
      own = {grid.chunks[variable] - 1, 1, grid.chunks[variable], 0, grid.cells[variable]};
    } else {
      const auto& [base, divisor, modulus] = access.digits[variable - kMaxRank];
      const Reach inner = reach_of(access, base, grid);
      const bool wraps = blocks_touched(inner, divisor * modulus) > 1 &&
                         (inner.span + 1) * inner.cells > divisor * modulus / 2 * 3;
      const int64_t values = wraps ? modulus : std::min(modulus, blocks_touched(inner, divisor));
      own = {values - 1, 1, inner.shift % divisor == 0 ? inner.shift / divisor : 1, 0,
             std::min(inner.cells, ceil_div(modulus, values))};
    }
    reach.span += std::abs(coefficient) * own.span;
    if (coefficient < 0) reach.low += coefficient * own.span;
    if (own.span > 0) reach.step = common(reach.step, std::abs(coefficient));
    if (own.cells > 1) reach.shift = common(reach.shift, std::abs(coefficient) * own.shift);
    reach.cells *= own.cells;
  }
  reach.step = std::max<int64_t>(reach.step, 1);
  return reach;
}

/// `chunk` is the source's, or 0 if there is none. `group` is 1 but along the lanes.
Flow rough_flow(const Reach& reach, int64_t size, int64_t group, int64_t chunk) {
  const int64_t units = ceil_div(size, group);
  const int64_t step = group > 1 ? 1 : reach.step;
  const int64_t count = std::min(group > 1 ? blocks_touched(reach, group) : reach.span / step + 1,
                                 ceil_div(units, step));
  Flow flow{.received = static_cast<double>(count), .strided = step > 1 && count > 1};
  if (chunk == 0) {
    flow.whole_source = flow.whole_buffer = count == units;
    return flow;
  }
  const int64_t pieces = std::min({blocks_touched(reach, chunk), count, ceil_div(size, chunk)});
  const int64_t held = ceil_div(std::min(chunk / group, units), step);
  const double cells = static_cast<double>(reach.cells);
  const double demand = cells * static_cast<double>(count * step) / static_cast<double>(units);
  flow.received_pieces = static_cast<double>(pieces);
  flow.sent = std::min(cells * static_cast<double>(std::min(count, held)),
                       static_cast<double>(held) * std::max(1.0, demand));
  flow.sent_pieces = std::clamp(
      cells * flow.received_pieces / static_cast<double>(ceil_div(size, chunk)), 1.0, cells);
  flow.whole_source = count == units || count == pieces * held;
  flow.whole_buffer = pieces == 1;
  return flow;
}

Flow exact_flow(const Demand& demand, int64_t units, int64_t chunk) {
  Flow flow{0, 0, 0, 0, demand.step > 1 && demand.capacity > 1};
  std::vector<std::pair<double, double>> sent(ceil_div(units, chunk));
  double all = 0, in_whole_chunks = 0, in_whole_buffers = 0;
  for (const auto& [start, first, count] : demand.boxes) {
    double pieces = 0;
    for (int64_t done = 0; done < count; ++pieces) {
      const int64_t position = first + done * demand.step;
      const int64_t piece = std::min(count - done, ceil_div(chunk - position % chunk, demand.step));
      sent[position / chunk].first += static_cast<double>(piece);
      ++sent[position / chunk].second;
      all += static_cast<double>(piece);
      if (piece == chunk) in_whole_chunks += static_cast<double>(piece);
      if (piece == demand.capacity) in_whole_buffers += static_cast<double>(piece);
      done += piece;
    }
    if (std::pair(static_cast<double>(count), pieces) >
        std::pair(flow.received, flow.received_pieces)) {
      flow.received = static_cast<double>(count);
      flow.received_pieces = pieces;
    }
  }
  std::tie(flow.sent, flow.sent_pieces) = std::ranges::max(sent);
  flow.whole_source = 2 * in_whole_chunks > all;
  flow.whole_buffer = 2 * in_whole_buffers > all;
  return flow;
}

/// A run continues through the dimensions that are whole at both ends, and one more.
Traffic combine(const Flows& flows, int rank, Lanes lanes, DType type) {
  const Bytes group_bytes = bytes_of(type, lanes.group);
  Traffic traffic{static_cast<double>(group_bytes), 1, 1, static_cast<double>(group_bytes), 1};
  traffic.double_words = group_bytes % (2 * kWordBytes) == 0;
  bool contiguous = true;
  const auto take = [&](const Flow& flow) {
    contiguous = contiguous && !flow.strided;
    traffic.received_bytes *= flow.received;
    traffic.sent_bytes *= flow.sent;
    traffic.messages *= flow.received_pieces;
    traffic.received_runs *= contiguous ? flow.received_pieces : flow.received;
    traffic.sent_runs *= contiguous ? flow.sent_pieces : flow.sent;
    contiguous = contiguous && flow.whole_source && flow.whole_buffer;
  };
  for (int dim = rank - 1; dim >= 0; --dim) {
    if (dim != lanes.dim) take(flows[dim]);
  }
  take(flows[lanes.dim]);
  return traffic;
}

struct PortLoad {
  double words, runs;

  double total() const { return words + runs; }
};

/// The receiver's, then the sender's. A pair receives twice as fast, but its senders take turns.
std::pair<PortLoad, PortLoad> port_loads(const Traffic& traffic, bool paired,
                                         const Machine& machine) {
  const double rate = port_rate(machine), networks = machine.exchange.topology->networks;
  const double run = static_cast<double>(machine.exchange.run_cycles) / networks;
  const double instruction = static_cast<double>(machine.exchange.instruction_cycles) / networks;
  const auto load = [&](double words, double runs) {
    return PortLoad{std::max(words, instruction * runs), run * runs};
  };
  return {load(traffic.received_bytes / (paired ? 2 * rate : rate), traffic.received_runs),
          load(traffic.sent_bytes / rate, traffic.sent_runs * (paired ? 2 : 1))};
}

}  // namespace

Traffic rough_traffic(const Access& access, const TensorType& tensor, Lanes lanes, const Grid& grid,
                      const Layout* source, Bytes least_cell_bytes, const Machine& machine) {
  Flows flows;
  const auto rank = static_cast<int>(tensor.shape.size());
  double elements = 1;
  for (int dim = 0; dim < rank; ++dim) {
    const int64_t size = tensor.shape[dim];
    if (size == 1) continue;
    elements *= static_cast<double>(size);
    flows[dim] = rough_flow(reach_of(access, access.dims[dim], grid), size,
                            dim == lanes.dim ? lanes.group : 1, source ? source->chunks[dim] : 0);
  }
  Traffic traffic = combine(flows, rank, lanes, tensor.type);
  traffic.receivers = static_cast<double>(grid.cell_count(access.address_axes()));
  traffic.tiles = static_cast<double>(grid.cell_count(grid.all()));
  traffic.senders = static_cast<double>(source ? source->cell_count() : machine.tiles);
  if (!source) {
    const double size = element_bytes(tensor.type);
    const double cell_bytes =
        std::max({elements * size / static_cast<double>(machine.tiles),
                  static_cast<double>(lanes.group) * size, static_cast<double>(least_cell_bytes)});
    traffic.messages = std::ceil(traffic.received_bytes / cell_bytes);
    traffic.received_runs += traffic.messages;
    traffic.sent_bytes = traffic.sent_runs = 0;
  }
  return traffic;
}

Traffic traffic_of(const std::vector<Demand>& demands, const Layout& source, const Grid& grid) {
  Flows flows;
  AxisSet axes;
  double pairings = 1;
  const auto rank = static_cast<int>(demands.size());
  for (int dim = 0; dim < rank; ++dim) {
    const int64_t group = dim == source.lane ? source.group : 1;
    flows[dim] =
        exact_flow(demands[dim], ceil_div(source.shape[dim], group), source.chunks[dim] / group);
    axes = axes | demands[dim].axes;
    pairings *= static_cast<double>(demands[dim].boxes.size());
  }
  Traffic traffic = combine(flows, rank, {source.lane, source.group}, source.type);
  traffic.receivers = static_cast<double>(grid.cell_count(axes));
  traffic.tiles = static_cast<double>(grid.cell_count(grid.all()));
  traffic.senders = static_cast<double>(source.cell_count());
  // Dimensions that share an axis do not pair each box of one with each box of the other.
  traffic.sent_bytes *= traffic.receivers / pairings;
  traffic.sent_runs *= traffic.receivers / pairings;
  return traffic;
}

double port_cycles(const Traffic& traffic, bool paired, const Machine& machine) {
  const auto [receiver, sender] = port_loads(traffic, paired, machine);
  return std::max(receiver.total(), sender.total());
}

void add_port_features(Features& features, const Traffic& traffic, bool paired,
                       const Machine& machine) {
  const auto [receiver, sender] = port_loads(traffic, paired, machine);
  const auto [lighter, busier] = std::ranges::minmax(receiver, sender, {}, &PortLoad::total);
  features[Feature::MessageWords] += busier.words;
  features[Feature::MessageRuns] += busier.runs;
  if (traffic.messages > 1 && traffic.receivers > 1 && busier.total() > 0) {
    const double balance = lighter.total() / busier.total();
    features[Feature::Contention] += balance * balance * receiver.total() / traffic.messages;
  }
}

double link_cycles(const Traffic& traffic, const Spread& spread, const Machine& machine) {
  const Machine::Exchange& exchange = machine.exchange;
  const auto [receiver, sender] = port_loads(traffic, false, machine);
  const double flits = traffic.received_bytes / static_cast<double>(exchange.bytes_per_cycle) +
                       traffic.received_runs * static_cast<double>(exchange.run_cycles);
  // A sender repeats a message for each of its multicasts, and may have to reserve each one's path.
  const double repeats = spread.sets / spread.boxes;
  const double multicasts = spread.sets < spread.tiles && exchange.reserves_multicasts
                                ? std::max(1.0, traffic.messages * spread.sets / traffic.senders)
                                : 0;
  const double sending =
      repeats * std::max(sender.total(), receiver.total() * spread.boxes / traffic.senders) +
      multicasts * static_cast<double>(exchange.max_latency_cycles) / exchange.topology->networks;
  return std::max(0.0, std::max(sending, flits * busiest_link(spread, traffic.senders, machine)) -
                           std::max(receiver.total(), sender.total()));
}

Features exchange_step_features(const Machine& machine) {
  Features features;
  // With no sync, senders still wait to hear from their receivers.
  features[Feature::Sync] = static_cast<double>(
      machine.exchange.overlaps ? machine.exchange.max_latency_cycles : machine.sync.cycles);
  features[Feature::Latency] = static_cast<double>(machine.exchange.max_latency_cycles);
  return features;
}

}  // namespace quiltsim
