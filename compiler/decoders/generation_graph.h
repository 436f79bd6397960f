#pragma once

#include "compiler/decoders/decoder.h"
#include "compiler/passes/narrow_types.h"

namespace quiltsim {

/// Rows' names begin with these.
inline constexpr std::string_view kPrefillRows = "prefill/", kDecodeRows = "decode/";
/// The rows of remote copies go on with these.
inline constexpr std::string_view kWeightRows = "weights ", kCacheRows = "cache ";

/// The streams. The first takes [batch, chunk] tokens at a time, with zeros after the prompt's end.
/// The others come once for the first token, and once more for all later ones.
inline constexpr std::string_view kPromptStream = "prompt", kTokenStream = "tokens",
                                  kLogitStream = "logits";

struct GenerationRequest {
  int64_t batch = 1, prompt_tokens = 1, new_tokens = 1;
  bool gives_logits = false;
  TypeChoice types;
  std::optional<DType> cache_type;

  /// The last token is never fed back.
  int64_t context() const { return prompt_tokens + new_tokens - 1; }
};

/// How the work is cut, and what stays in SRAM.
struct GenerationLayout {
  DType type = DType::F32;
  int64_t chunk = 1;                          ///< Tokens of each prompt in one pass.
  int64_t prefill_keys = 1, decode_keys = 1;  ///< In one block of attention.
  int64_t unrolled_layers = 0, resident_layers = 0;
  std::optional<int64_t> resident_block;  ///< Of the cache, if that is in SRAM.
  StreamingOptions streaming;
};

struct GenerationBytes {
  Bytes weights = 0, stacked_weights = 0, resident_weights = 0;
  Bytes cache = 0;  ///< At the last step.
};

struct GenerationGraph {
  Graph graph;
  LoopId leading_loop;
  GenerationBytes bytes;
};

/// One graph for the prompt and for greedy decoding, in the chip's types, with its loads in place.
GenerationGraph generation_graph(const Decoder& decoder, const GenerationRequest& request,
                                 const GenerationLayout& layout);

}  // namespace quiltsim
