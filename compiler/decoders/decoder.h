#pragma once

#include <filesystem>

#include "compiler/decoders/cache.h"
#include "compiler/decoders/weights.h"
#include "compiler/onnx/import.h"

namespace quiltsim {

/// What a decoder adds one pass through itself to.
struct PassSite {
  RegionBuilder& builder;
  Weights& weights;
  Cache& cache;
  const Passes& passes;
  DType type = DType::F32;  ///< Of its floats.
  bool converts = false;  ///< The user chose that type, so it also holds for a model with several.
  /// Later layers may become the trips of loops, whose weights are streamed.
  int64_t unrolled_layers = 0;
  int64_t resident_layers = 0;  ///< Those whose experts are to lie in SRAM.

  /// [1, length]: the tokens' positions. Those of padding stop at the context's last.
  TensorId positions(int64_t context) const;
};

/// A causal language model, as a function from tokens to logits.
class Decoder {
 public:
  struct Facts {
    DType type = DType::F32;
    int64_t vocabulary = 0;
    int64_t heads = 1;
    int64_t cache_width = 1;     ///< Elements of one position's keys and values, in a layer.
    int64_t token_elements = 1;  ///< About the most that a pass holds for each token.
    int64_t looped_layers = 0;   ///< Those that can become the trips of loops.
    bool has_experts = false;
    std::vector<std::string> notices;
  };

  virtual ~Decoder() = default;

  virtual const Facts& facts() const = 0;
  /// From [batch, length] tokens to [batch, length, width].
  virtual TensorId body(const PassSite& site, TensorId tokens) const = 0;
  /// From [batch, 1, width] to [batch, 1, vocabulary].
  virtual TensorId head(const PassSite& site, TensorId hidden) const = 0;
};

// `context` is the number of positions that the run takes. Both refuse more than the model has.

/// A folder as Hugging Face's transformers saves it. Only `with_weights` are those opened.
std::unique_ptr<Decoder> folder_decoder(const std::filesystem::path& folder, int64_t context,
                                        bool with_weights);

/// A model with `past_key_values.*` inputs and `present.*` outputs. `dims` are the user's.
std::unique_ptr<Decoder> onnx_decoder(const OnnxModel& model, int64_t context,
                                      const std::map<std::string, int64_t>& dims);

/// A folder's safetensors, with their index.
std::vector<std::filesystem::path> weight_files(const std::filesystem::path& folder);

}  // namespace quiltsim
