#include <random>

#include "compiler/plan/cost_file.h"
#include "jobs/calibrate/fit_costs.h"
#include "jobs/calibrate/least_squares.h"
#include "jobs/calibrate/measurements.h"
#include "jobs/validate/benchmarks.h"
#include "jobs/validate/silicon.h"
#include "target/atomic_file.h"
#include "target/machine_file.h"
#include "target/machine_keys.h"
#include "tools/command_line.h"

namespace quiltsim {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const std::string kMlp = QUILTSIM_SOURCE_DIR "/examples/models/mlp/model.onnx";

class Calibrate : public CommandLineTest {
 protected:
  std::string file(const std::string& text) {
    write_file(path("timings.csv"), text);
    return path("timings.csv");
  }
  Machine fitted(const std::string& text, Arguments options = {}) {
    options.insert(options.begin(), {"calibrate", "--measured", file(text), "-o", path("m.yaml")});
    EXPECT_EQ(call(options), 0) << error_;
    return load_machine(path("m.yaml"));
  }
};

TEST(LeastSquares, StopsAtABoundAndFitsTheRest) {
  // Without bounds, the solution is (3, -1).
  const std::vector<Equation> equations = {{{1, 1}, 2}, {{1, 0}, 3}};
  EXPECT_THAT(least_squares(equations, {{0, 9}, {0, 9}}, 0),
              ElementsAre(DoubleNear(2.5, 1e-6), DoubleNear(0, 1e-6)));
}

TEST(LeastSquares, UnknownsThatOnlyAppearTogetherHaveHugeErrors) {
  const auto errors = standard_errors({{{1, 1, 0}}, {{0, 0, 2}}}, 3, 0.1);
  EXPECT_GT(std::min(errors[0], errors[1]), 100);
  EXPECT_NEAR(errors[2], 0.05, 1e-6);
}

TEST(LeastSquares, FindsTheSumsThatEquationsDetermine) {
  // Only x0 + x1 / 2 and x2 - x3 / 4 appear.
  const auto sums = determined_sums({{{4, 2, 0, 0}}, {{2, 1, 4, -1}}}, {0, 1, 2, 3}, 10);
  const auto near = [](const std::vector<double>& weights) {
    return testing::Pointwise(DoubleNear(1e-5), weights);
  };
  EXPECT_THAT(sums, testing::UnorderedElementsAre(near({1, 0.5, 0, 0}), near({0, 0, 1, -0.25})));
}

TEST(FitCosts, RecoversCoefficientsAndKeepsThoseWithoutData) {
  std::mt19937 random(1);
  std::vector<CostSample> samples(2000);
  for (auto& [features, cycles] : samples) {
    features[Feature::LoopSlots] = 1 + random() % 1000;
    features[Feature::MessageWords] = 1 + random() % 1000;
    cycles = 1.5 * features[Feature::LoopSlots] + 0.7 * features[Feature::MessageWords];
  }
  const CostFit fit = fit_costs(samples);
  EXPECT_NEAR(fit.costs.coefficients[Feature::LoopSlots], 1.5, 0.01);
  EXPECT_NEAR(fit.costs.coefficients[Feature::MessageWords], 0.7, 0.01);
  EXPECT_EQ(fit.costs.coefficients[Feature::WideCall], CostModel().coefficients[Feature::WideCall]);
  EXPECT_EQ(fit.undetermined.size(), kFeatures - 2);
}

TEST_F(Calibrate, ACostFileServesOnlyItsMachine) {
  const std::string costs = path("costs.yaml");
  ASSERT_EQ(call({"calibrate", "-o", costs, "--set", "tiles=16", "--programs", "16"}), 0) << error_;
  EXPECT_THAT(out_, HasSubstr("ops of other programs"));
  EXPECT_NE(read_costs(costs).costs.coefficients, CostModel().coefficients);
  EXPECT_EQ(call({"run", kMlp, "--dim=batch=4", "--costs", costs, "--set", "tiles=16", "--set",
                  "name=x"}),
            0);
  EXPECT_EQ(call({"run", kMlp, "--dim=batch=4", "--costs", costs}), 2);
  EXPECT_THAT(error_, HasSubstr("another machine: tiles is 16 there, and 1472 here"));
}

TEST_F(Calibrate, CostsChangeTheEstimate) {
  CostModel slow;
  slow.coefficients[Feature::OffChipLatency] = 100;
  write_file(path("costs.yaml"), costs_to_yaml(slow, load_machine("mk2", {"tiles=16"})));
  ASSERT_EQ(call({"run", kMlp, "--dim=batch=4", "--set=tiles=16", "--costs", path("costs.yaml"),
                  "--json", path("json")}),
            0);
  EXPECT_GT(json()["cycles"]["estimated"].get<double>(),
            10 * json()["cycles"]["simulated"].get<double>());
}

TEST_F(Calibrate, RefusesMalformedCostFiles) {
  for (const char* text :
       {"format: 2\ncoefficients: {}\nmachine: {}", "tiles: 4", "[]",
        "format: 1\ncoefficients: 3\nmachine: {}", "format: []\ncoefficients: {}\nmachine: {}"}) {
    EXPECT_THROW(read_costs(file(text)), InputError) << text;
  }
}

TEST_F(Calibrate, RecoversHiddenConstantsFromNoisyTimings) {
  const Machine hidden =
      load_machine("mk2", {"tiles=64", "tile.launch_cycles=210", "sync.cycles=70",
                           "exchange.instruction_cycles=5", "exchange.min_latency_cycles=90",
                           "exchange.max_latency_cycles=260", "host.latency_seconds=5us",
                           "host.bytes_per_second=12GB/s"});
  const std::vector<std::pair<std::string, int64_t>> runs = {
      {"matrix", 16}, {"add", 10},    {"sync", 1}, {"wire", 1},      {"wire", 63},
      {"loaded", 64}, {"gather", 64}, {"host", 1}, {"host", 100'000}};
  for (int seed = 0; seed < 3; ++seed) {
    std::mt19937 random(seed);
    std::normal_distribution noise(1.0, 0.02);
    std::string text = "benchmark,size,cycles\n";
    for (const auto& [name, size] : runs) {
      const Cycles cycles = benchmark(name, size, hidden).cycles(hidden);
      for (int k = 0; k < 5; ++k)
        text += fmt::format("{},{},{}\n", name, size, cycles * noise(random));
    }
    const auto found = settings_of(fitted(text, {"--set", "tiles=64"}));
    const auto wanted = settings_of(hidden);
    for (size_t k = 0; k < wanted.size(); ++k) {
      if (found[k].value == wanted[k].value) continue;
      EXPECT_NEAR(std::stod(value_text(found[k])) / std::stod(value_text(wanted[k])), 1, 0.05)
          << wanted[k].key;
    }
  }
}

TEST_F(Calibrate, FitsASumOfKeysAndNamesTheBenchmarksThatSeparateThem) {
  const std::string rows = "benchmark,size,cycles\nmatrix,16,502\nlatency,1,400\n";
  const Machine machine = fitted(rows, {"--set=tiles=64"});
  EXPECT_EQ(machine.tile.launch_cycles, 225);
  EXPECT_NEAR(benchmark("latency", 1, machine).cycles(machine), 400, 1);
  EXPECT_THAT(out_, testing::ContainsRegex("sync.cycles +118 +[0-9]+  not determined alone"));
  EXPECT_THAT(out_, testing::ContainsRegex("host.latency_seconds .* not determined, so kept"));
  EXPECT_EQ(machine.host.latency_seconds, load_machine("mk2").host.latency_seconds);
  EXPECT_THAT(out_, testing::ContainsRegex(
                        "sync.cycles . [01.9]+ x exchange.min_latency_cycles.* = [34][90][0-9]"));
  EXPECT_THAT(out_, testing::ContainsRegex("\n  (sync,|wire,1) .*sync.cycles"));
  EXPECT_EQ(fitted(rows + "sync,,300\n", {"--set=tiles=64"}).sync.cycles, 300);
}

TEST_F(Calibrate, FitsWholeModelsOfAMachineWithDearSyncsAndLaunches) {
  const Arguments hidden = {"--set=sync.cycles=350", "--set=tile.launch_cycles=380"};
  const auto cycles = [&](int batch, Arguments words) {
    words.insert(words.begin(), {"run", kMlp, fmt::format("--dim=batch={}", batch), "--set=tiles=8",
                                 "--json", path("json")});
    EXPECT_EQ(call(words), 0) << error_;
    return json()["cycles"]["simulated"].get<double>();
  };
  std::map<int, double> timings;
  std::string text = "model,options,cycles\n";
  for (const int batch : {1, 4, 32}) {
    text +=
        fmt::format("{},--dim batch={},{}\n", kMlp, batch, timings[batch] = cycles(batch, hidden));
  }
  fitted(text, {"--set=tiles=8"});
  for (const auto& [batch, measured] : timings) {
    EXPECT_NEAR(cycles(batch, {"--machine", path("m.yaml")}) / measured, 1, 0.01) << batch;
  }
}

TEST_F(Calibrate, ReachesKeysThatAreFarOffAndSaysWhenNoneHelps) {
  for (const int cycles : {2, 30'000}) {
    const Machine machine = fitted(fmt::format("benchmark,cycles\nsync,{}\n", cycles),
                                   {"--set=tiles=2", "--fit=sync.cycles"});
    EXPECT_NEAR(machine.sync.cycles, cycles, cycles * 1e-3);
  }
  fitted("benchmark,cycles\nsync,200\n", {"--set=tiles=2", "--fit=tile.launch_cycles"});
  EXPECT_THAT(out_, HasSubstr("cannot explain the timings"));
}

TEST_F(Calibrate, FitsTheClockToAModelTimedInSeconds) {
  ASSERT_EQ(call({"run", kMlp, "--dim=batch=4", "--precision", "fp16", "--set", "clock_hz=1e8",
                  "--set=tiles=16", "--json", path("json")}),
            0);
  const std::string text =
      fmt::format("model;options;seconds\n{};--dim batch=4 --precision fp16;{}\n", kMlp,
                  json()["cycles"]["simulated"].get<double>() / 1e8);
  const Machine machine = fitted(text, {"--fit", "clock_hz", "--set=tiles=16"});
  EXPECT_NEAR(machine.clock_hz, 1e8, 1e6);
  EXPECT_EQ(machine.energy.nominal_clock_hz, machine.clock_hz);
}

TEST_F(Calibrate, RefusesKeysThatAreNotTimes) {
  const std::string timings = file("benchmark,cycles\nsync,100\n");
  EXPECT_EQ(call({"calibrate", "--measured", timings, "--fit", "tiles", "-o", path("m")}), 2);
  EXPECT_THAT(error_, HasSubstr("tiles cannot be fitted"));
  EXPECT_FALSE(std::filesystem::exists(path("m")));
}

TEST_F(Calibrate, ReadsSpreadsheets) {
  for (const char* text : {
           "benchmark,size,cycles\nadd,1024,1815.5",
           "\xEF\xBB\xBFOur "
           "chip;;\r\n;;\r\nBenchmark;Size;Cycles\r\n\r\nadd;1.024;1.815,5\r\n;;\r\n",
           "notes\tcycles\tsize\tbenchmark\rfirst, cold\t1 815,5\t1024\t add \r",
           "\"benchmark\",\"size\",\"cycles\",\n\"add\",\"1,024\",\"1,815.50\",\n",
           "benchmark;size;cycles\nadd;1024;1.8155e3\n",
           "sep=;\nbenchmark;size;cycles\nadd;1024;1,8155E+03\n",
       }) {
    const auto rows = read_measurements(file(text));
    ASSERT_EQ(rows.size(), 1) << text;
    EXPECT_EQ(std::tuple(rows[0].subject, rows[0].size, rows[0].value),
              std::tuple("add", 1024, 1815.5));
  }
}

TEST_F(Calibrate, DoesNotGuessAtNumbers) {
  const std::string ambiguous = file("benchmark;cycles\nsync;1,234\n");
  EXPECT_THAT([&] { read_measurements(ambiguous); },
              ThrowsMessage<InputError>(HasSubstr(":2: '1,234' could be 1234 or 1.234")));
  EXPECT_EQ(read_measurements(ambiguous, ',')[0].value, 1.234);
  for (const char* row :
       {"sync,118,5", "sync,-3", "sync,nan", "sync,0", "sync,", ",5", "sync,1e999"}) {
    EXPECT_THROW(read_measurements(file(std::string("benchmark,cycles\n") + row)), InputError)
        << row;
  }
}

TEST(Benchmarks, ExchangesTakeTheirClosedForms) {
  const Machine machine = load_machine("mk2", {"tiles=8", "exchange.max_latency_cycles=59"});
  const auto cycles = [&](const char* name, int64_t size) {
    return benchmark(name, size, machine).cycles(machine);
  };
  EXPECT_EQ(cycles("sync", 1), 118);
  EXPECT_EQ(cycles("wire", 7), 59 + 1);
  EXPECT_EQ(cycles("transfer", 100), 118 + 59 + 100);
  for (const char* name : {"broadcast", "loaded"}) EXPECT_EQ(cycles(name, 8), 118 + 59 + 1);
  for (const char* name : {"gather", "all-to-all"}) EXPECT_EQ(cycles(name, 8), 118 + 59 + 7);
  EXPECT_NEAR(cycles("link", 6) - cycles("link", 1), 5 * 0.16e-6 * 1.33e9, 1);
  EXPECT_THROW(cycles("gather", 9), InputError);
}

TEST(Silicon, EveryFigureIsMetOrMissesByWhatTheManualSays) {
  std::map<std::string, double> misses = {
      {"Broadcast to 16 tiles", 0.18},       {"Broadcast to 1,216 tiles", -0.27},
      {"All-to-all on 2 tiles", -0.15},      {"Sum of 1,216 fp32", -0.51},
      {"Sum of 19,456 fp32", -0.52},         {"16 writes of 4 KiB", -0.05},
      {"Multicast 4 KiB to 9 tiles", -0.04}, {"16 multicasts of 64 KiB to 56 tiles", 0.04}};
  for (const SiliconFigure& figure : compare_with_silicon({})) {
    if (const auto miss = misses.extract(figure.what)) {
      EXPECT_NEAR(figure.error(), miss.mapped(), 0.02) << figure.what;
    } else {
      EXPECT_TRUE(figure.meets_aim()) << figure.what << ": " << figure.simulated;
    }
  }
  EXPECT_THAT(misses, testing::IsEmpty());
}

TEST_F(Calibrate, ValidatesEachLink) {
  ASSERT_EQ(call({"validate", "estimates", kMlp, "--dim=batch=4", "--set", "tiles=16"}), 0)
      << error_;
  EXPECT_THAT(out_, HasSubstr("% by op"));
  EXPECT_THAT(out_, HasSubstr("\nExchange and waiting alone: "));
  ASSERT_EQ(call({"validate", "regret", kMlp, "--dim=batch=4", "--set", "tiles=16"}), 0) << error_;
  EXPECT_THAT(out_, testing::ContainsRegex("Simulated [1-9][0-9]* runners-up"));
  ASSERT_EQ(call({"validate", "stepped", kMlp, "--dim=batch=4", "--set", "tiles=16"}), 0) << error_;
  EXPECT_THAT(out_, HasSubstr("+0.0% in total, 0.0% by op\nWith bank conflicts"));
}

}  // namespace
}  // namespace quiltsim
