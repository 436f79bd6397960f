#include "compiler/driver/compile_generation.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/driver/measure.h"
#include "compiler/graph/patterns.h"

namespace quiltsim {
namespace {

// Each takes one part in this many of the chip: a pass's activations, a block's scores as they are
// summed, and a piece of a weight or a block of the cache. Tiles that queue their transfers hold
// several pieces.
constexpr Bytes kActivationParts = 3, kScoreParts = 6, kPieceParts = 6, kQueuedPieceParts = 8;

struct Attempt {
  int halvings = 0;  ///< Of all those sizes.
  /// The share of the chip for them and for residents. The rest is for code, for operands on their
  /// way to other tiles, and for gaps between buffers.
  double usable = 0;
};
constexpr Attempt kAttempts[] = {{0, 0.7},  {1, 0.85}, {1, 0.7}, {2, 0.85}, {2, 0.7},
                                 {1, 0.45}, {2, 0.25}, {3, 0},   {4, 0}};
/// With up to this many chips' worth of weights, those in SRAM gain more than small pieces lose.
constexpr Bytes kFewChips = 8;

constexpr int64_t kGrain = 16;
/// Each block of a cache in SRAM has ops of its own.
constexpr int64_t kResidentPositions = 256, kUsualResidentBlocks = 4, kMostResidentBlocks = 16;
/// So does a layer that is partly in SRAM. It must spare one part in this many of the weights.
constexpr Bytes kLeastSparedParts = 100;

int64_t power_below(int64_t number) {
  return static_cast<int64_t>(std::bit_floor<std::uint64_t>(std::max<int64_t>(1, number)));
}

class LayoutChooser {
 public:
  LayoutChooser(const Decoder& decoder, const GenerationRequest& request, const Machine& machine,
                const CompileOptions& options)
      : decoder_(decoder),
        facts_(decoder.facts()),
        request_(request),
        machine_(machine),
        scale_(options.scale),
        chip_(budget_of(machine, options) * machine.tiles) {
    Graph own;
    own.tensors.add({facts_.type});
    type_ = float_type(request.types, own, machine).value_or(facts_.type);
    const DType weights = request.types.weights.value_or(type_);
    require(!is_half(weights) || !is_half(type_) || weights == type_,
            "--weights {0} needs --precision {0} or fp32, since {1} does not hold it",
            name_of(weights), name_of(type_));
    for (const auto& [pattern, place] : scale_.places) {
      require(place != Place::Host, "--place: weights and the cache live in sram or remote");
      if (Patterns("--place", {pattern}).match("cache")) cache_place_ = place;
      pins_to_sram_ = pins_to_sram_ || (place == Place::Sram && pattern != "cache");
    }
    bytes_ = bytes_for(request);
  }

  /// The largest sizes that leave room for everything, or else those that suit the weights' amount.
  const Attempt* first_attempt() const {
    for (const Attempt& attempt : kAttempts) {
      if (all_fits(attempt)) return &attempt;
    }
    return &kAttempts[!scale_.phases && bytes_.weights < kFewChips * chip_ ? 1 : 0];
  }

  GenerationLayout layout(const Attempt& attempt) const {
    GenerationLayout layout = sizes(attempt.halvings);
    const int64_t context = request_.context();
    const bool all_fit = all_fits(attempt);
    Bytes room = room_for_residents(attempt, !all_fit);
    const int64_t blocks =
        std::max(std::min(kUsualResidentBlocks, ceil_div(context, kResidentPositions)),
                 ceil_div(context, layout.prefill_keys));
    if (cache_place_ ? cache_place_ == Place::Sram : all_fit && blocks <= kMostResidentBlocks) {
      layout.resident_block = round_up(ceil_div(context, blocks), kGrain);
      room -= bytes_.cache;
    }
    layout.streaming.room = room = scale_.phases ? 0 : std::max<Bytes>(room, 0);

    const int64_t layers = facts_.looped_layers;
    const Bytes each = std::max<Bytes>(1, bytes_.stacked_weights / std::max<int64_t>(layers, 1));
    layout.resident_layers = all_fit || pins_to_sram_ ? layers : std::min(layers, room / each);
    const bool spares = !facts_.has_experts && room % each * kLeastSparedParts >= bytes_.weights;
    // Patterns name single layers.
    const bool all_apart =
        layout.resident_block || !scale_.places.empty() || !request_.types.keep.empty();
    layout.unrolled_layers = all_apart ? layers : layout.resident_layers + (spares ? 1 : 0);
    return layout;
  }

  void require_remote_room(const Graph& graph) const {
    Bytes needed = 0;
    for (const RemoteTensor& remote : graph.execution.remotes) needed += remote.bytes();
    const Bytes capacity = machine_.remote.capacity_bytes;
    if (needed <= capacity) return;
    std::string advice;
    for (const DType type : {DType::I8, DType::I4}) {
      GenerationRequest narrower = request_;
      narrower.types.weights = type;
      if (bytes_.cache > bytes_.weights / 8) narrower.cache_type = DType::I8;
      if (!advice.empty() || remote_bytes(narrower) > capacity) continue;
      advice = fmt::format("--weights {}{}; or ", name_of(type),
                           narrower.cache_type == request_.cache_type ? "" : " --cache int8");
    }
    throw DoesNotFit(fmt::format(
        "the model needs {} bytes of remote memory, for {} of weights and {} of cache, but a chip "
        "has {}{}\nTry {}--set remote.capacity_bytes={}.",
        needed, bytes_.weights, bytes_.cache, capacity,
        capacity > 0 ? fmt::format("; that is the memory of {} chips", ceil_div(needed, capacity))
                     : "",
        advice, needed));
  }

 private:
  Bytes token_bytes() const { return facts_.token_elements * size_of(type_); }
  /// For one query and one key.
  Bytes score_bytes() const { return request_.batch * facts_.heads * size_of(wide_type(type_)); }

  /// A block's scores and the pieces of a weight are not there at the same time.
  Bytes room_for_residents(const Attempt& attempt, bool streams) const {
    const GenerationLayout layout = sizes(attempt.halvings);
    const Bytes scores =
        score_bytes() * layout.chunk * std::min(layout.prefill_keys, request_.prompt_tokens);
    return static_cast<Bytes>(attempt.usable * static_cast<double>(chip_)) -
           request_.batch * layout.chunk * token_bytes() -
           2 * std::max(scores, streams ? layout.streaming.piece_bytes : 0);
  }

  bool all_fits(const Attempt& attempt) const {
    return !scale_.phases && bytes_.weights + bytes_.cache <= room_for_residents(attempt, false);
  }

  /// With everything in remote memory.
  GenerationLayout sizes(int halvings) const {
    const Bytes chip = chip_ >> halvings;
    const Bytes piece = chip / (machine_.exchange.overlaps ? kQueuedPieceParts : kPieceParts);
    const int64_t scores = chip / kScoreParts / score_bytes();
    int64_t most = power_below(chip / kActivationParts / token_bytes() / request_.batch);
    while (most > 1 && most * most > scores) most /= 2;
    const int64_t chunks = ceil_div(request_.prompt_tokens, most);
    const int64_t chunk = ceil_div(request_.prompt_tokens, chunks);
    GenerationLayout layout{type_, chunks == 1 ? chunk : std::min(most, round_up(chunk, kGrain))};
    const int64_t loaded = piece / (request_.batch * facts_.cache_width * size_of(type_));
    layout.prefill_keys = std::max(layout.chunk, std::min(scores / layout.chunk, loaded));
    layout.decode_keys = power_below(std::min(scores, loaded));
    layout.streaming = {0, std::max<Bytes>(piece, 1), scale_.places};
    return layout;
  }

  /// Patterns are left out, since they may name layers that this graph has in a loop.
  GenerationGraph streamed(GenerationRequest request) const {
    GenerationLayout layout = sizes(0);
    layout.streaming.places.clear();
    request.types.keep.clear();
    return generation_graph(decoder_, request, layout);
  }

  GenerationBytes bytes_for(const GenerationRequest& request) const {
    return streamed(request).bytes;
  }

  Bytes remote_bytes(const GenerationRequest& request) const {
    Bytes bytes = 0;
    const GenerationGraph made = streamed(request);
    for (const RemoteTensor& remote : made.graph.execution.remotes) bytes += remote.bytes();
    return bytes;
  }

  const Decoder& decoder_;
  const Decoder::Facts& facts_;
  const GenerationRequest& request_;
  const Machine& machine_;
  const ScaleOptions scale_;
  const Bytes chip_;
  DType type_ = DType::F32;
  std::optional<Place> cache_place_;
  bool pins_to_sram_ = false;
  GenerationBytes bytes_;
};

/// Plans for speed, and then with ever lower limits on the buffers of the fullest steps, and on
/// what queued transfers may fill.
Stages plan_within_limits(const Graph& graph, const Machine& machine,
                          const CompileOptions& options) {
  constexpr int kRounds = 4;
  constexpr Bytes kYieldedParts = 10;
  const Bytes budget = budget_of(machine, options);
  CompileOptions trial = options;
  trial.after_pass = nullptr;
  MemoryPrices prices;
  for (int round = 1;; ++round) {
    OneRound only{prices};
    Stages stages = plan_chips(graph, machine, trial, &only);
    if (peak_of(stages) <= budget || round == kRounds) {
      trial.after_pass = options.after_pass;
      return trial.after_pass ? plan_chips(graph, machine, trial, &only) : std::move(stages);
    }
    if (machine.exchange.overlaps) {
      trial.memory_budget = budget - round * budget / kYieldedParts;
      if (round == 1) continue;
    }
    prices = {MemoryPrices::kLastRound, std::move(only.next.limits), 0};
  }
}

Stages plan_at_any_price(const Graph& graph, const Machine& machine,
                         const CompileOptions& options) {
  return plan_chips(graph, machine, options, nullptr);
}

}  // namespace

GenerationProgram compile_generation(const Decoder& decoder, const GenerationRequest& request,
                                     const Machine& machine, CompileOptions options) {
  require(options.scale.phases.value_or(kAutoPhases) == kAutoPhases,
          "generate loads each weight where it is used, so --phases takes only auto");
  const LayoutChooser chooser(decoder, request, machine, options);
  // The graph comes with its loads.
  options.scale.phases.reset();
  options.scale.places.clear();
  if (!options.cache) options.cache = make_plan_cache();
  const AfterPass after_pass = std::exchange(options.after_pass, {});
  // A price on code comes last, since it also falls on the weights that a step loads.
  for (const bool prices_code : {false, true}) {
    for (const Attempt* attempt = chooser.first_attempt(); attempt != std::end(kAttempts);
         ++attempt) {
      const GenerationLayout layout = chooser.layout(*attempt);
      auto [graph, leading_loop, bytes] = generation_graph(decoder, request, layout);
      chooser.require_remote_room(graph);
      options.leading_loop = leading_loop;
      const auto plan = prices_code ? plan_at_any_price : plan_within_limits;
      Stages stages = plan(graph, machine, options);
      const bool is_last = prices_code && attempt + 1 == std::end(kAttempts);
      if (peak_of(stages) > budget_of(machine, options) && !is_last) continue;
      options.after_pass = after_pass;
      if (after_pass) stages = plan(graph, machine, options);
      Program program = emit(stages, machine, options);
      program.samples = request.batch * request.new_tokens;
      return {std::move(program), layout.chunk, bytes, layout.resident_block.has_value()};
    }
  }
  throw InternalError("no attempt was the last");
}

}  // namespace quiltsim
