#include "target/machine_keys.h"

#include <regex>

#include "compiler/onnx/text_model.h"
#include "target/machine_file.h"
#include "tools/command_line.h"

namespace quiltsim {
namespace {

constexpr auto kEveryUnit = R"(
  (float[1,32,16,16] x, float[32,1,3,3] narrow, float[64,32,1,1] wide) => (float y)
  <float[16] scale = {1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16}> {
    scaled = Mul(x, scale)
    a = Conv<group = 32, pads = [1,1,1,1]>(scaled, narrow)
    b = Conv(a, wide)
    c = Exp(b)
    d = Sqrt(c)
    e = Tanh(d)
    f = Div(e, b)
    g = Sigmoid(f)
    y = Mul(g, scale)
  })";

constexpr auto kEveryFunction = R"(
  (float[524288] x, int32[4096] n, double[64] wide) => (float y, int32 m, double z) {
    a = Sin(x) b = Cos(a) c = Tan(b) d = Asin(c) e = Acos(d) f = Atan(e) g = Sinh(f) h = Cosh(g)
    i = Asinh(h) j = Acosh(i) k = Atanh(j) l = Erf(k) o = Elu(l) p = Softplus(o) q = Pow(p, x)
    r = Mod<fmod = 1>(q, x) noise = RandomUniformLike(x) y = Add(r, noise)
    s = Div(n, n) m = Mod(s, n) z = Add(wide, wide)
  })";
constexpr auto kManyRegisters = R"(
  (float[4096] x) => (float y) {
    a = Abs(x) b = Neg(x) c = Floor(x) d = Ceil(x) e = Round(x)
    f = Sum(a, b, c, d, e) y = Sum(f, a, b, c, d, e)
  })";

/// Ways to run a model. Between them they use every part of the machine.
const std::vector<Arguments> kScenarios = {
    {},
    {"--precision=fp16"},
    {"--precision=fp16", "--partials=fp16"},
    {"--set=exchange.topology=mesh"},
    {"--set=clock_hz=1GHz", "--set=link.count=3", "--set=remote.capacity_bytes=1GB"},
    {"--phases=1", "--merge-exchanges=off"},
    {"--fidelity=cycle"},
    {"--pipeline-stages=2"},
    // The first and last stages share a weight, so its gradient skips a chip.
    {"--set=chips=3", "--pipeline-stages=3", "--loss=external"},
};

/// These need other types to show, and have the second test.
const std::regex kNarrowKeys("[.](bf16|fp8|int8|bfp8|bfp4)[._]|unpack|multiplier_size");

/// Where doubling a value would not do.
const std::map<std::string, std::string> kOtherValues = {
    {"name", "other"},
    {"exchange.topology", "mesh"},
    {"exchange.paired", "false"},
    {"tile.sram_bytes", "4 KiB"},
    {"remote.capacity_bytes", "32"},
    {"tile.integer_vectors", "true"},
    {"tile.vector_registers", "3"},
    {"exchange.run_cycles", "2"},
    {"exchange.instruction_cycles", "40"},
    {"exchange.send_words", "1"},
    {"tile.bank_bytes", "1 MiB"},
    {"tile.executable_bytes", "1 KiB"},
    {"energy.least_voltage", "1"},
};

/// These need a network that sends packets to show, and have the third test.
const std::map<std::string, std::string> kNetworkValues = {
    {"tile.pipeline_cycles", "6"},
    {"tile.matrix.operand_bytes_per_cycle", "8"},
    {"exchange.overlaps", "false"},
    {"exchange.packet_bytes", "64"},
    {"exchange.buffer_bytes", "0"},
    {"exchange.send_share", "0.1"},
    {"exchange.reply_share", "0.1"},
    {"exchange.request_cycles", "900"},
    {"exchange.retarget_cycles", "900"},
    {"exchange.multicasts_rectangles", "false"},
    {"exchange.reserves_multicasts", "false"},
    {"floor.width", "20"},
    {"floor.height", "20"},
    {"floor.tiles_per_row", "3"},
    {"floor.columns", "1-8"},
    {"floor.rows", "0 2-4 7-11"},
    {"floor.host", "9,9"},
    {"floor.links", "0,9"},
    {"floor.remote", "0,0"},
    {"host.launch_seconds", "1 ms"},
    {"remote.burst_bytes", "4000"},
};

class MachineKeys : public CommandLineTest {
 protected:
  struct Run {
    nlohmann::json json;
    std::string summary;
  };

  const Run& run(const std::string& model, const Arguments& scenario, const std::string& change) {
    const bool trains = std::ranges::count(scenario, "--loss=external") > 0;
    Arguments words = {trains ? "train" : "run", model,          "--json", path("json"),
                       "--set=tiles=16",         "--set=chips=2"};
    words.insert(words.end(), scenario.begin(), scenario.end());
    if (!change.empty()) words.push_back("--set=" + change);
    if (!runs_.contains(words)) {
      EXPECT_THAT(call(words), testing::AnyOf(0, 3)) << error_;
      runs_[words] = {json(), out_};
    }
    return runs_.at(words);
  }

  /// Area and energy count only for their own keys, so that a key cannot pass just by having a
  /// price.
  static std::string result(const std::string& key, const Run& run) {
    const nlohmann::json& json = run.json;
    if (key.starts_with("area.")) return json["area_mm2"].dump();
    if (key.starts_with("energy.")) return json["energy_joules"].dump();
    if (key == "name" || key == "tile.executable_bytes") return run.summary;
    return json["cycles"].value("simulated", nlohmann::json()).dump() + json["memory"].dump() +
           (key == "chips" ? json["utilisation"].dump() : "");
  }

  std::map<Arguments, Run> runs_;
  const std::string model_ = scratch_.write("model.onnx", model_bytes(kEveryUnit));
  const std::string functions_ = scratch_.write("functions.onnx", model_bytes(kEveryFunction));
  const std::string registers_ = scratch_.write("registers.onnx", model_bytes(kManyRegisters));
};

TEST_F(MachineKeys, EachChangesSomeResult) {
  for (const MachineSetting& setting : settings_of(load_machine("mk2", {"tiles=16", "chips=2"}))) {
    const std::string& key = setting.key;
    if (std::regex_search(key, kNarrowKeys) || kNetworkValues.contains(key)) continue;
    const std::string value = kOtherValues.contains(key)
                                  ? kOtherValues.at(key)
                                  : fmt::format("{}", 2 * std::stod(value_text(setting)));
    const auto changes = [&](const std::string& model, const Arguments& scenario) {
      return result(key, run(model, scenario, "")) !=
             result(key, run(model, scenario, key + '=' + value));
    };
    // Each run takes time, so the likeliest comes first.
    const bool is_routine = key.starts_with("tile.library.") || key.find("integer") != key.npos ||
                            key.ends_with("fp64");
    EXPECT_TRUE(is_routine ? changes(functions_, {})
                : key == "tile.vector_registers"
                    ? changes(registers_, {})
                    : std::ranges::any_of(kScenarios, std::bind_front(changes, model_)) ||
                          changes(functions_, {}))
        << key << " changes nothing";
  }
}

TEST_F(MachineKeys, EachOfTheNetworksChangesSomeResult) {
  const std::string reads =
      scratch_.write("t.csv", "cycle,kind,network,x,y,peer_x,peer_y,bytes\n0,read,0,1,1,2,2,4096");
  // The ports' own times would hide the way to them.
  const Arguments wormhole = {"--machine=wormhole",
                              "--precision=fp16",
                              "--phases=1",
                              "--set=host.latency_seconds=0",
                              "--set=link.latency_seconds=0",
                              "--set=link.bytes_per_second=1e15",
                              "--set=link.hop_seconds=0"};
  const auto with = [&](const std::string& option) {
    Arguments words = wormhole;
    words.push_back(option);
    return words;
  };
  for (const auto& entry : kNetworkValues) {
    const std::string change = entry.first + '=' + entry.second;
    const auto changes = [&](const Arguments& scenario) {
      return result("", run(model_, scenario, "")) != result("", run(model_, scenario, change));
    };
    const auto read_time = [&](const std::string& setting) {
      EXPECT_EQ(call({"traffic", reads, "--machine=wormhole", "--set=" + setting}), 0) << error_;
      return out_;
    };
    EXPECT_TRUE(changes(wormhole) || read_time("tiles=64") != read_time(change) ||
                changes(with("--pipeline-stages=2")) || changes(with("--fidelity=cycle")) ||
                changes(with("--set=floor.tiles_per_row=5")) || changes(with("--place=*=remote")))
        << change << " changes nothing";
  }
}

TEST_F(MachineKeys, EachOfTheNarrowTypesChangesSomeResult) {
  const std::string product = scratch_.write(
      "product.onnx", model_bytes("(float[64,64] x) => (float y) { y = MatMul(x, x) }"));
  for (const MachineSetting& setting : settings_of(load_machine("mk2"))) {
    const std::string& key = setting.key;
    std::smatch found;
    if (!std::regex_search(key, found, kNarrowKeys)) continue;
    const std::string type = found[1].matched ? found[1].str() : "int8";
    const auto figure = [&](const std::string& value) {
      Arguments words = {"run",           product,       "--json", path("json"),
                         "--set=tiles=1", "--precision", type};
      for (const char* part : {"inputs=16", "outputs=8", "cycles=4"})
        words.push_back(fmt::format("--set=tile.matrix.{}.{}", type, part));
      words.push_back(fmt::format("--set={}={}", key, value));
      EXPECT_EQ(call(words), 0) << error_;
      return key.ends_with("_pj")     ? json()["energy_joules"]
             : key.ends_with("_size") ? json()["area_mm2"]
                                      : json()["cycles"];
    };
    const bool is_type = key.ends_with(".sums");
    EXPECT_NE(figure(is_type ? "fp32" : "4"), figure(is_type ? "fp16" : "8")) << key;
  }
}

}  // namespace
}  // namespace quiltsim
