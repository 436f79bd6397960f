#include "compiler/decoders/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "compiler/decoders/json_file.h"
#include "compiler/onnx/mapped_file.h"

namespace quiltsim {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMostExtent = int64_t{1} << 24;
constexpr int64_t kMostLayers = 4096;

/// Which layers `sliding_window` holds for.
enum class Windows : std::uint8_t { None, All, IfUsed, ByLayer };
/// Which of attention's products have a bias.
enum class Biases : std::uint8_t { None, Inputs, IfAsked };

struct Family {
  std::string_view type;
  std::string_view defaults;  ///< As JSON: where transformers' differ from kDefaults.
  Biases biases = Biases::None;
  Windows windows = Windows::None;
  bool normalises_heads = false;
  bool may_bias_inner = false;
  std::string_view experts;  ///< Their module's name.
  GatedNames expert_names;
  bool mixes_by_layer = false;  ///< Experts have a width of their own, and some layers have none.
};

constexpr std::string_view kDefaults =
    R"({"hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 1e4, "sliding_window": 4096,
        "max_position_embeddings": 32768, "max_window_layers": 28})";

constexpr Family kFamilies[] = {
    {.type = "llama",
     .defaults = R"({"max_position_embeddings": 2048})",
     .biases = Biases::IfAsked,
     .may_bias_inner = true},
    {.type = "mistral",
     .defaults = R"({"num_key_value_heads": 8, "max_position_embeddings": 131072})",
     .windows = Windows::All},
    {.type = "qwen2",
     .defaults = R"({"num_key_value_heads": 32})",
     .biases = Biases::Inputs,
     .windows = Windows::ByLayer},
    {.type = "qwen3",
     .defaults = R"({"num_key_value_heads": 32, "head_dim": 128})",
     .biases = Biases::IfAsked,
     .windows = Windows::ByLayer,
     .normalises_heads = true},
    {.type = "mixtral",
     .defaults = R"({"num_key_value_heads": 8, "max_position_embeddings": 131072,
                     "rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": null,
                     "num_experts": 8, "num_experts_per_tok": 2})",
     .windows = Windows::All,
     .experts = "block_sparse_moe",
     .expert_names = {"w1", "w3", "w2"}},
    {.type = "qwen3_moe",
     .defaults = R"({"num_key_value_heads": 4, "num_experts": 128, "num_experts_per_tok": 8,
                     "moe_intermediate_size": 768, "intermediate_size": 6144})",
     .biases = Biases::IfAsked,
     .windows = Windows::IfUsed,
     .normalises_heads = true,
     .experts = "mlp",
     .mixes_by_layer = true},
};

/// A JSON object. A key that is null counts as absent.
class Settings {
 public:
  explicit Settings(Json json) : json_(std::move(json)) {}

  bool has(const std::string& key) const { return json_.contains(key) && !json_[key].is_null(); }
  const Json& all() const { return json_; }

  int64_t whole(const std::string& key, int64_t least = 1, int64_t most = kMostExtent) const {
    const Json& value = at(key);
    require(value.is_number_integer() && value >= least && value <= most,
            "'{}' must be a whole number from {} to {}", key, least, most);
    return value;
  }
  int64_t whole_or(const std::string& key, int64_t otherwise) const {
    return has(key) ? whole(key) : otherwise;
  }
  double number(const std::string& key) const {
    require(at(key).is_number() && at(key) > 0, "'{}' must be a positive number", key);
    return at(key);
  }
  double number_or(const std::string& key, double otherwise) const {
    return has(key) ? number(key) : otherwise;
  }
  bool flag(const std::string& key, bool otherwise = false) const {
    require(!has(key) || at(key).is_boolean(), "'{}' must be true or false", key);
    return has(key) ? at(key).get<bool>() : otherwise;
  }
  std::string text(const std::string& key) const {
    require(at(key).is_string(), "'{}' must be text", key);
    return at(key);
  }
  Json list(const std::string& key) const {
    require(!has(key) || at(key).is_array(), "'{}' must be a list", key);
    return has(key) ? at(key) : Json::array();
  }
  /// The first of these keys that it has, or else the last.
  std::string either(const std::string& key, const std::string& other) const {
    return has(key) ? key : other;
  }

 private:
  const Json& at(const std::string& key) const {
    require(has(key), "'{}' is missing", key);
    return json_[key];
  }

  Json json_;
};

const Family& family_of(const Settings& settings) {
  const std::string type = settings.text("model_type");
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (known.emplace_back(family.type) == type) return family;
  }
  refuse("the family '{}' is not supported; export it to ONNX, or use one of {}", type,
         fmt::join(known, ", "));
}

void refuse_unhandled(const Settings& settings) {
  for (const char* key : {"quantization_config", "auto_map", "original_max_position_embeddings"})
    require(!settings.has(key), "'{}' is not supported", key);
  require(settings.flag("is_causal", true), "'is_causal' must be true");
  require(settings.number_or("partial_rotary_factor", 1) == 1,
          "'partial_rotary_factor' is not supported");
  for (const Json& name : settings.list("architectures")) {
    require(name.is_string() && name.get<std::string>().ends_with("ForCausalLM"),
            "'architectures' has {}, which is no causal language model", name.dump());
  }
}

DType type_of(const Settings& settings) {
  const std::string key = settings.either("dtype", "torch_dtype");
  const std::string name = settings.has(key) ? settings.text(key) : "float32";
  if (name == "float16") return DType::F16;
  if (name == "bfloat16") return DType::BF16;
  require(name == "float32", "'{}' is '{}', not float32, float16 or bfloat16", key, name);
  return DType::F32;
}

/// How much of its frequency a pair loses to the scaling, from 0 to 1.
using Ramp = std::function<double(int64_t pair, double frequency)>;

/// Reads the kinds of rotary scaling. `type` is the older name of `rope_type`.
class RotationReader {
 public:
  RotationReader(const Settings& settings, DecoderConfig& config)
      : config_(config), rope_(parameters(settings)) {
    base_ = rope_.number_or("rope_theta", 0);
    if (base_ == 0) base_ = settings.number("rope_theta");
  }

  void read() {
    const std::string key = rope_.either("rope_type", "type");
    const std::string kind = rope_.has(key) ? rope_.text(key) : "default";
    // Dynamic scaling begins beyond the model's positions.
    Ramp ramp = [](int64_t, double) { return 0.0; };
    if (kind == "linear") {
      factor_ = rope_.number("factor");
      ramp = [](int64_t, double) { return 1.0; };
    } else if (kind == "llama3") {
      ramp = by_wavelength();
    } else if (kind == "yarn") {
      ramp = by_pair();
    } else {
      require(kind == "default" || kind == "dynamic", "'{}' is '{}', which is not supported", key,
              kind);
    }
    for (const auto& [name, value] : rope_.all().items()) {
      require(known_.contains(name) || value.is_null() ||
                  (name == "partial_rotary_factor" && value == 1),
              "'{}' is not supported for the rotary scaling '{}'", name, kind);
    }
    for (int64_t pair = 0; 2 * pair < config_.head_size; ++pair) {
      // In fp32, as transformers has it: far into a context, the rounding shows.
      const float frequency =
          1 / std::pow(static_cast<float>(base_),
                       static_cast<float>(2 * pair) / static_cast<float>(config_.head_size));
      const double share = std::clamp(ramp(pair, frequency), 0.0, 1.0);
      config_.rotation.frequencies.push_back(
          static_cast<float>(frequency * (1 - share + share / factor_)));
    }
  }

 private:
  static Json parameters(const Settings& settings) {
    const std::string key = settings.either("rope_scaling", "rope_parameters");
    if (!settings.has(key)) return Json::object();
    require(!settings.has("rope_parameters") ||
                settings.all()["rope_parameters"] == settings.all()[key],
            "'rope_scaling' and 'rope_parameters' differ");
    require(settings.all()[key].is_object(), "'{}' must be an object", key);
    return settings.all()[key];
  }

  double original() const {
    return static_cast<double>(
        rope_.whole_or("original_max_position_embeddings", config_.most_positions));
  }

  Ramp by_wavelength() {
    known_.insert({"low_freq_factor", "high_freq_factor"});
    factor_ = rope_.number("factor");
    const double low = rope_.number("low_freq_factor"), high = rope_.number("high_freq_factor");
    require(high > low, "'high_freq_factor' must be above 'low_freq_factor'");
    return [=, positions = original()](int64_t /*pair*/, double frequency) {
      return (high - positions * frequency / (2 * std::numbers::pi)) / (high - low);
    };
  }

  Ramp by_pair() {
    known_.insert(
        {"attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate"});
    const double positions = original(), size = static_cast<double>(config_.head_size);
    factor_ = rope_.number_or("factor", static_cast<double>(config_.most_positions) / positions);
    config_.most_positions = std::max<int64_t>(
        config_.most_positions, std::llround(std::min<double>(kMostExtent, positions * factor_)));
    const auto gain = [&](double scale) {
      return 1 + 0.1 * scale * std::log(std::max(1.0, factor_));
    };
    config_.rotation.amplitude =
        rope_.number_or("attention_factor",
                        rope_.has("mscale") && rope_.has("mscale_all_dim")
                            ? gain(rope_.number("mscale")) / gain(rope_.number("mscale_all_dim"))
                            : gain(1));
    const auto pair_with = [&](double turns) {
      return size * std::log(positions / (2 * std::numbers::pi * turns)) / (2 * std::log(base_));
    };
    double low = pair_with(rope_.number_or("beta_fast", 32));
    double high = pair_with(rope_.number_or("beta_slow", 1));
    if (rope_.flag("truncate", true))
      std::tie(low, high) = std::pair(std::floor(low), std::ceil(high));
    low = std::max(low, 0.0);
    high = std::min(high, size - 1);
    const double span = high == low ? 0.001 : high - low;
    return [=](int64_t pair, double /*frequency*/) {
      return (static_cast<double>(pair) - low) / span;
    };
  }

  DecoderConfig& config_;
  const Settings rope_;
  double base_ = 0, factor_ = 1;
  std::set<std::string> known_ = {"rope_type", "type", "rope_theta", "factor",
                                  "original_max_position_embeddings"};
};

std::optional<int64_t> window_of(const Settings& settings, const Family& family, int64_t layer) {
  const Json kinds = settings.list("layer_types");
  const bool is_set = family.windows != Windows::None && settings.has("sliding_window") &&
                      (family.windows == Windows::All || settings.flag("use_sliding_window"));
  bool slides = is_set && (family.windows != Windows::ByLayer ||
                           layer >= settings.whole("max_window_layers", 0));
  if (!kinds.empty()) {
    require(std::ssize(kinds) == settings.whole("num_hidden_layers"),
            "'layer_types' must have an entry for each layer");
    require(family.windows == Windows::ByLayer || slides == (kinds[layer] == "sliding_attention"),
            "'layer_types' cannot differ from 'sliding_window' in the family '{}'", family.type);
    slides = kinds[layer] == "sliding_attention";
    require(slides || kinds[layer] == "full_attention",
            "'layer_types' has {}, which is not supported", kinds[layer].dump());
    require(is_set || !slides, "'layer_types' has sliding attention, but no window is in use");
  }
  return slides ? std::optional(settings.whole("sliding_window")) : std::nullopt;
}

bool has_experts(const Settings& settings, const Family& family, int64_t layer) {
  if (!family.mixes_by_layer) return !family.experts.empty();
  const Json dense = settings.list("mlp_only_layers");
  return std::find(dense.begin(), dense.end(), layer) == dense.end() &&
         (layer + 1) % settings.whole_or("decoder_sparse_step", 1) == 0;
}

DecoderConfig::Experts experts_of(const Settings& settings, const Family& family) {
  if (family.experts.empty()) return {};
  const int64_t count =
      settings.whole(settings.either("num_local_experts", "num_experts"), 1, kMostLayers);
  return {count,
          settings.whole("num_experts_per_tok", 1, count),
          settings.whole(family.mixes_by_layer ? "moe_intermediate_size" : "intermediate_size"),
          !family.mixes_by_layer || settings.flag("norm_topk_prob"),
          family.experts,
          family.expert_names};
}

DecoderConfig config_of(const Json& given) {
  const Family& family = family_of(Settings(given));
  Json json = Json::parse(kDefaults);
  json.update(Json::parse(family.defaults));
  json.update(given);
  const Settings settings(json);
  refuse_unhandled(settings);

  DecoderConfig config{.type = type_of(settings),
                       .vocabulary = settings.whole("vocab_size"),
                       .width = settings.whole("hidden_size"),
                       .inner_width = settings.whole("intermediate_size"),
                       .heads = settings.whole("num_attention_heads"),
                       .most_positions = settings.whole("max_position_embeddings"),
                       .epsilon = settings.number("rms_norm_eps"),
                       .activation = settings.text("hidden_act"),
                       .tied = settings.flag("tie_word_embeddings"),
                       .normalises_heads = family.normalises_heads,
                       .experts = experts_of(settings, family)};
  config.groups = settings.whole_or("num_key_value_heads", config.heads);
  config.head_size = settings.whole_or("head_dim", config.width / config.heads);
  require(config.heads % config.groups == 0,
          "'num_attention_heads' is no multiple of 'num_key_value_heads'");
  require(config.head_size > 0 && config.head_size % 2 == 0, "'head_dim' must be even, but is {}",
          config.head_size);
  config.output_bias = family.biases == Biases::IfAsked && settings.flag("attention_bias");
  config.input_biases = config.output_bias || family.biases == Biases::Inputs;
  config.inner_biases = family.may_bias_inner && settings.flag("mlp_bias");
  RotationReader(settings, config).read();
  for (int64_t layer = 0; layer < settings.whole("num_hidden_layers", 1, kMostLayers); ++layer) {
    config.layers.push_back(
        {window_of(settings, family, layer), has_experts(settings, family, layer)});
  }
  return config;
}

}  // namespace

DecoderConfig read_config(const std::filesystem::path& file) {
  return about(file.string(),
               [&] { return config_of(parse_json_object(MappedFile(file).bytes())); });
}

}  // namespace quiltsim
