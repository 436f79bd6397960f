#pragma once

#include "compiler/onnx/import.h"

namespace quiltsim {

/// An ONNX decoder, imported for some tokens after some past positions, with its parts found.
struct OnnxStep {
  struct Attention {
    std::string name;
    TensorId past_keys, past_values;
    TensorId queries, keys, values;  ///< Of the new tokens.
    TensorId scores;                 ///< The first product's result.
    TensorId masked;                 ///< What the softmax reads.
    TensorId result;                 ///< The second product's.
  };
  struct Sizes {
    int64_t batch = 1, length = 1, past = 1;
  };

  /// Throws InputError if the model is no such decoder.
  OnnxStep(const OnnxModel& model, Sizes sizes, const std::map<std::string, int64_t>& dims,
           std::optional<DType> floats);

  const Op& maker(TensorId tensor) const { return graph.ops[makers[tensor]]; }
  /// The tensors that the model up to `hidden` needs, if each attention is given its queries, keys
  /// and values.
  Table<TensorId, bool> body_tensors() const;
  /// Those from there to the logits.
  Table<TensorId, bool> head_tensors() const;

  Sizes sizes;
  Graph graph;
  Table<TensorId, int32_t> makers;
  std::vector<std::string> notices;
  std::vector<Attention> layers;
  Table<TensorId, bool> follows_tokens;
  TensorId logits;
  TensorId hidden;  ///< All that the last product, and what follows it, take from the tokens.
};

inline constexpr std::string_view kTokenInput = "input_ids", kMaskInput = "attention_mask",
                                  kPositionInput = "position_ids";

}  // namespace quiltsim
