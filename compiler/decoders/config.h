#pragma once

#include <filesystem>

#include "target/tensor.h"

namespace quiltsim {

/// The names of a gated feed-forward layer's three weights.
struct GatedNames {
  std::string_view gate = "gate_proj", up = "up_proj", down = "down_proj";
};

/// The arithmetic that a config.json asks for.
struct DecoderConfig {
  struct Layer {
    std::optional<int64_t> window;
    bool has_experts = false;

    bool operator==(const Layer&) const = default;
  };
  struct Experts {
    int64_t count = 0, taken = 0, width = 0;
    bool normalises = true;
    std::string_view block;  ///< The name of the module that holds them.
    GatedNames names;
  };
  struct Rotation {
    std::vector<float> frequencies;  ///< Radians a position, for each pair of a head's elements.
    double amplitude = 1;
  };

  DType type = DType::F32;
  int64_t vocabulary = 0, width = 0, inner_width = 0;
  int64_t heads = 0, groups = 0, head_size = 0;
  int64_t most_positions = 0;
  double epsilon = 0;
  std::string activation;
  bool tied = false, normalises_heads = false;
  bool input_biases = false, output_bias = false, inner_biases = false;
  Rotation rotation;
  Experts experts;
  std::vector<Layer> layers;
};

/// Refuses an unknown family, and a setting that would change the arithmetic and is not handled.
DecoderConfig read_config(const std::filesystem::path& file);

}  // namespace quiltsim
