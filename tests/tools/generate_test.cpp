#include <gmock/gmock.h>

#include <fstream>

#include "command_line.h"
#include "compiler/onnx/tensor_file.h"
#include "jobs/sweep/sweep.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::HasSubstr;

const fs::path kDecoders = fs::path(QUILTSIM_SOURCE_DIR) / "tests" / "decoders";
const std::string kLlama1b = QUILTSIM_SOURCE_DIR "/examples/models/llama_1b";

std::string content_of(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

Arguments operator+(Arguments front, const Arguments& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

class Generate : public CommandLineTest {
 protected:
  int generate(const fs::path& model, const Arguments& more) {
    return call(Arguments{"generate", model, "--json", path("json")} + more);
  }

  /// Runs a folder's own prompt for as many tokens as it has results for.
  int with_prompt(const fs::path& folder, const Arguments& more) {
    const int64_t tokens = read_tensor(folder / "output_0.npy").shape[1];
    return generate(
        fs::exists(folder / "model.onnx") ? folder / "model.onnx" : folder,
        Arguments{"--prompt", folder / "prompt.npy", "--new-tokens", std::to_string(tokens)} +
            more);
  }

  Json figures(const fs::path& model, const Arguments& more) {
    EXPECT_EQ(generate(model, more), 0) << error_;
    return json()["generation"];
  }

  /// A copy of a model, with these changes to its configuration.
  fs::path changed(const std::string& name, const Json& changes) {
    const fs::path folder = path("changed");
    fs::remove_all(folder);
    fs::copy(kDecoders / name, folder);
    Json config = Json::parse(content_of(folder / "config.json"));
    config.merge_patch(changes);
    scratch_.write("changed/config.json", config.dump());
    return folder;
  }

  void expect_refusal(int status, const std::string& text) {
    EXPECT_EQ(status, 2) << text;
    EXPECT_THAT(error_, HasSubstr(text));
  }
};

class EachDecoder : public Generate, public testing::WithParamInterface<const char*> {
 protected:
  Json matching(const Arguments& more) {
    const fs::path folder = kDecoders / GetParam();
    const Arguments check = {"--precision", "fp32", "--check-memory", "--expect", folder};
    EXPECT_EQ(with_prompt(folder, check + more), 0) << out_ << error_;
    return json()["generation"];
  }
};

TEST_P(EachDecoder, GivesItsLibrarysTokensAndLogitsFromSram) {
  const Json found = matching({"--set", "tiles=16"});
  EXPECT_EQ(found["remote_bytes_per_token"], 0);
  EXPECT_EQ(found["resident_cache_bytes"], found["cache_bytes"]);
}

TEST_P(EachDecoder, GivesThemFromRemoteMemoryInSmallPieces) {
  const Json found = matching({"--phases", "auto", "--set", "tiles=2", "--memory-budget", "120kB"});
  EXPECT_EQ(found["resident_weight_bytes"], 0);
  EXPECT_LE(found["chunk_tokens"], 32);
  for (const char* phase : {"prefill", "decode"}) {
    const Json& bytes = found[phase]["remote_bytes"];
    EXPECT_NEAR(bytes["total"],
                bytes["weights"].get<double>() + bytes["cache"].get<double>() +
                    bytes["activations"].get<double>(),
                1e-3);
  }
}

TEST_P(EachDecoder, GivesThemWithQueuedTransfers) {
  EXPECT_GT(matching({"--phases", "auto", "--machine", "wormhole", "--set",
                      "tiles=8"})["remote_bytes_per_token"],
            0);
}

INSTANTIATE_TEST_SUITE_P(, EachDecoder,
                         testing::Values("llama", "mistral", "qwen2", "qwen3", "mixtral",
                                         "qwen3_moe", "llama_onnx", "fused_onnx"),
                         [](const auto& each) { return each.param; });

TEST_F(Generate, ACacheInSramMayHaveSeveralBlocksAndLayersMayBePartlyThere) {
  const fs::path folder = kDecoders / "llama";
  const Arguments small = {"--precision", "fp32",  "--check-memory", "--expect",
                           folder,        "--set", "tiles=2"};
  EXPECT_EQ(
      with_prompt(folder, small + Arguments{"--memory-budget", "200kB", "--place", "cache=sram"}),
      0)
      << out_ << error_;
  EXPECT_LT(json()["generation"]["chunk_tokens"], 101);
  EXPECT_EQ(with_prompt(folder, small + Arguments{"--place", "*.1.mlp.*=remote"}), 0) << error_;
  const Json found = json()["generation"];
  EXPECT_EQ(found["decode"]["remote_bytes"]["weights"], 4 * (3 * 48 * 32 + 2 * 48 + 32));
}

TEST_F(Generate, ReadsTheKeysOfTransformers4) {
  const fs::path folder = changed("mistral", {{"rope_parameters", nullptr},
                                              {"rope_theta", 500},
                                              {"rope_scaling", {{"type", "linear"}, {"factor", 2}}},
                                              {"dtype", nullptr},
                                              {"torch_dtype", "float32"},
                                              {"head_dim", nullptr}});
  EXPECT_EQ(with_prompt(folder, {"--set", "tiles=8", "--expect", folder}), 0) << out_ << error_;
}

TEST_F(Generate, NarrowTypesGiveTheSameLogitsWhereverTheyLie) {
  for (const auto& [name, type] : {std::pair("mixtral", "int8"), std::pair("mistral", "bfp8")}) {
    const Arguments narrow = {"--precision", "fp32",    "--weights",     type, "--cache", type,
                              "--set",       "tiles=8", "--check-memory"};
    ASSERT_EQ(with_prompt(kDecoders / name, narrow + Arguments{"--outputs", path(name)}), 0)
        << error_;
    EXPECT_EQ(with_prompt(kDecoders / name,
                          narrow + Arguments{"--phases", "auto", "--expect", path(name)}),
              0)
        << out_ << error_;
  }
  // Rounding may send a mixture's tokens to other experts, so only the other stays near fp32.
  const Tensor narrowed = read_tensor(path("mistral/output_1.npy"));
  const Tensor exact = read_tensor(kDecoders / "mistral" / "output_1.npy");
  EXPECT_NE(narrowed, exact);
  for (int64_t k = 0; k < exact.shape[2]; ++k)
    EXPECT_NEAR(narrowed.at(k).real, exact.at(k).real, 0.3);
}

TEST_F(Generate, TimingNeedsNeitherValuesNorWeights) {
  const Arguments streamed = {"--set", "tiles=8", "--phases", "auto"};
  ASSERT_EQ(with_prompt(kDecoders / "mixtral", streamed), 0) << error_;
  const Json with_values = json();
  const fs::path folder = changed("mixtral", Json::object());
  fs::remove(folder / "model.safetensors");
  EXPECT_EQ(figures(folder, streamed + Arguments{"--batch", "2", "--prompt-tokens", "7",
                                                 "--new-tokens", "4"}),
            with_values["generation"]);
  EXPECT_EQ(with_values["activity"]["host_bytes"], 4 * 2 * (7 + 4));
  expect_refusal(with_prompt(folder, streamed), "model.safetensors");
}

TEST_F(Generate, AStepReadsOnlyItsExpertsAndTheBlocksThatExist) {
  const fs::path folder = changed("mixtral", {{"num_local_experts", 16}, {"num_hidden_layers", 4}});
  const Json found = figures(folder, {"--set", "tiles=8", "--phases", "auto", "--prompt-tokens",
                                      "10", "--new-tokens", "385"});
  constexpr double kExpert = 2 * 3 * 48 * 32, kPosition = 4 * 2 * 2 * 2 * 8;
  const Json& bytes = found["decode"]["remote_bytes"];
  EXPECT_GT(bytes["weights"], 4 * 2 * kExpert);
  EXPECT_LT(bytes["weights"], found["weight_bytes"].get<double>() - 4 * 14 * kExpert);
  EXPECT_EQ(found["cache_bytes"], kPosition * (10 + 384));
  // The prompt, one to six blocks of 64, and the position that it writes.
  EXPECT_NEAR(bytes["cache"], kPosition * (10 + 3.5 * 64 + 1), 1e-6);
  const Json& curve = found["decode"]["by_context"];
  EXPECT_EQ(curve.back()["context"], 10 + 384);
  EXPECT_GT(curve.back()["seconds"], curve.front()["seconds"]);
}

TEST_F(Generate, AFullSizeModelDecodesNearTheRooflineAndItsTimesAddUp) {
  const Json found = figures(
      kLlama1b, {"--precision", "fp16", "--set", "remote.bytes_per_second=2TB/s", "--set",
                 "remote.latency_seconds=0.2us", "--prompt-tokens", "4096", "--new-tokens", "5"});
  EXPECT_EQ(found["weight_bytes"], 2 * int64_t{1'235'814'400});
  EXPECT_GT(found["resident_weight_bytes"], 0);
  EXPECT_GT(found["decode"]["memory_roofline_share"], 0.5);
  EXPECT_LT(found["decode"]["memory_roofline_share"], 1);
  EXPECT_NEAR(
      found["first_token_seconds"].get<double>() + 4 * found["seconds_per_token"].get<double>(),
      json()["seconds"], 1e-12);
  EXPECT_NEAR(
      found["prefill"]["energy_joules"].get<double>() + 4 * found["joules_per_token"].get<double>(),
      json()["energy_joules"]["total"], 1e-6);
  for (const Json& op : json()["ops"].get<std::vector<Json>>())
    EXPECT_THAT(op["name"].get<std::string>(), testing::ContainsRegex("^(prefill|decode)/"));
}

TEST_F(Generate, OneTokenHasNoDecodeStep) {
  const Json found = figures(kDecoders / "qwen3", {"--set", "tiles=8", "--new-tokens", "1"});
  EXPECT_EQ(found["first_token_seconds"], json()["seconds"]);
  EXPECT_TRUE(found["seconds_per_token"].is_null());
}

TEST_F(Generate, SaysWhatWouldFitInRemoteMemory) {
  EXPECT_EQ(generate(kLlama1b, {"--machine", "wormhole", "--set", "remote.capacity_bytes=2GB"}), 3);
  EXPECT_THAT(error_, HasSubstr("the memory of 2 chips"));
  EXPECT_THAT(error_, HasSubstr("--weights int8"));
}

TEST_F(Generate, RefusesWhatItDoesNotHandleByName) {
  const std::pair<Json, std::string> cases[] = {
      {{{"model_type", "gemma"}}, "'gemma'"},
      {{{"hidden_act", "mish"}}, "'mish'"},
      {{{"quantization_config", {{"bits", 4}}}}, "quantization_config"},
      {{{"partial_rotary_factor", 0.5}}, "partial_rotary_factor"},
      {{{"rope_parameters", {{"rope_type", "longrope"}}}}, "longrope"},
      {{{"rope_parameters", {{"mrope_section", {1, 2}}}}}, "mrope_section"},
      {{{"layer_types", {"full_attention", "linear_attention"}}}, "linear_attention"},
      {{{"rope_scaling", {{"type", "linear"}}}}, "rope_scaling"},
      {{{"hidden_size", "wide"}}, "hidden_size"},
      {{{"num_key_value_heads", 3}}, "num_key_value_heads"}};
  for (const auto& [change, name] : cases)
    expect_refusal(generate(changed("qwen3", change), {}), name);
  expect_refusal(
      generate(changed("mistral", {{"layer_types", {"full_attention", "sliding_attention"}}}), {}),
      "layer_types");
  expect_refusal(generate(kDecoders / "fused_onnx" / "capped.onnx", {"--prompt-tokens", "4"}),
                 "a cap on its scores");
  expect_refusal(generate(QUILTSIM_SOURCE_DIR "/examples/models/mlp/model.onnx", {}),
                 "past_key_values");
}

TEST_F(Generate, RefusesWeightsThatAreDamagedOrDoNotMatch) {
  expect_refusal(with_prompt(changed("qwen3", {{"intermediate_size", 40}}), {}),
                 "gate_proj.weight' has shape");
  expect_refusal(with_prompt(changed("qwen3", {{"attention_bias", true}}), {}),
                 "q_proj.bias', which is missing");
  expect_refusal(with_prompt(changed("llama", {{"mlp_bias", false}}), {}),
                 "no place for the weight");
  expect_refusal(with_prompt(changed("qwen3", {{"tie_word_embeddings", true}}), {}), "they differ");
  const fs::path folder = changed("qwen3", Json::object());
  const std::string whole = content_of(folder / "model.safetensors");
  for (const std::string& bytes :
       {whole.substr(0, whole.size() - 1), whole.substr(0, 40), whole + 'x', std::string("x")}) {
    scratch_.write("changed/model.safetensors", bytes);
    expect_refusal(with_prompt(folder, {}), "model.safetensors: ");
  }
}

TEST_F(Generate, RefusesUnknownTokensAndLongContexts) {
  for (const int64_t token : {-1, 53}) {
    scratch_.write("prompt.npy", to_npy(Tensor::of_integers(DType::I64, {1, 2}, {0, token})));
    expect_refusal(generate(kDecoders / "qwen3", {"--prompt", path("prompt.npy")}), "from 0 to 52");
  }
  expect_refusal(generate(kDecoders / "qwen3", {"--prompt-tokens", "512", "--new-tokens", "2"}),
                 "max_position_embeddings");
  expect_refusal(generate(kDecoders / "fused_onnx" / "model.onnx",
                          {"--prompt-tokens", "64", "--new-tokens", "2"}),
                 "more positions than the 64");
}

TEST_F(Generate, RunsInAStudy) {
  scratch_.write("study.yaml",
                 fmt::format("command: generate\nmodels: [{}]\ntiles: 8\nprompt-tokens: 4\n"
                             "new-tokens: 3\nvary: {{batch: [1, 2]}}\n",
                             (kDecoders / "qwen3").string()));
  Job job;
  job.sweep.study = path("study.yaml");
  job.reporting.output = path("study");
  const SweepTable table = sweep(job).tables.points;
  const auto samples = std::ranges::find(table.columns(), "samples") - table.columns().begin();
  ASSERT_EQ(table.cells().size(), 2);
  EXPECT_EQ(std::get<int64_t>(table.cells()[1][samples]), 2 * 3);
}

}  // namespace
}  // namespace quiltsim
