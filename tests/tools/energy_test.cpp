#include "jobs/results/energy.h"

#include <gmock/gmock.h>

#include "jobs/results/bottleneck.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

double area_with(const std::vector<std::string>& overrides) {
  return area_mm2(load_machine("mk2", overrides)).total();
}

TEST(Area, Mk2HasItsPublishedDie) {
  EXPECT_NEAR(area_with({}), 823, 0.5);
  EXPECT_DOUBLE_EQ(area_with({"chips=4"}), 4 * area_with({}));
}

TEST(Area, NoWideningIsFree) {
  for (const char* more :
       {"tiles=1473", "tile.sram_bytes=625 KiB", "tile.workers=7", "tile.vector_bytes=16",
        "tile.matrix.fp16.outputs=16", "tile.matrix.fp16_partials.inputs=32",
        "tile.matrix.fp32.cycles=4", "tile.narrow.groups=8", "exchange.bytes_per_cycle=8",
        "remote.bytes_per_second=1e11", "link.bytes_per_second=1e11", "link.count=3",
        "link.count_in_card=5", "remote.capacity_bytes=65GB"}) {
    EXPECT_GT(area_with({more}), area_with({})) << more;
  }
}

std::map<std::string_view, double> energy_of(const Machine& machine) {
  const Timing timing = {.cycles = 1000, .activity = {.loads = 1000, .host_bytes = 1000}};
  const auto parts = energy_joules(machine, timing).parts;
  return {parts.begin(), parts.end()};
}

TEST(Energy, AFasterClockNeedsAHigherVoltage) {
  const auto at = [](const char* clock) { return energy_of(load_machine("mk2", {clock})); };
  const auto own = at("clock_hz=1.33e9"), fast = at("clock_hz=2.66e9");
  EXPECT_DOUBLE_EQ(fast.at("sram") / own.at("sram"), 1.5 * 1.5);
  EXPECT_DOUBLE_EQ(fast.at("leakage") / own.at("leakage"), 1.5 / 2);
  EXPECT_DOUBLE_EQ(at("clock_hz=1e8").at("sram") / own.at("sram"), 0.75 * 0.75);
}

TEST(Energy, EachMachinesOwnClockIsNominalAlsoOnceItIsStored) {
  for (const auto& [name, text] : bundled_machines())
    EXPECT_EQ(relative_voltage(load_machine(name)), 1) << name;
  EXPECT_EQ(relative_voltage(load_machine(QUILTSIM_SOURCE_DIR "/tests/released/machine.yaml")), 1);
  EXPECT_EQ(relative_voltage(parse_machine("m", to_yaml(load_machine("mk2", {"clock_hz=2.66e9"})))),
            1.5);
}

TEST(Energy, MoreLinksAndRemoteMemoryDrawPowerBeyondTheirArea) {
  const auto idle_watts = [](const char* more) {
    const Machine machine = load_machine("mk2", {"energy.leakage_watts_per_mm2=0", more});
    return energy_of(machine).at("leakage") * machine.clock_hz / 1000;
  };
  EXPECT_NEAR(idle_watts("chips=1"), 0, 1e-9);
  EXPECT_NEAR(idle_watts("link.count=3"), 0.01 * 14.6, 1e-3);
  EXPECT_NEAR(idle_watts("remote.capacity_bytes=74GB"), 0.05 * 10, 1e-9);
}

TEST(Energy, C600DrawsItsPublishedPowerAtItsPeak) {
  // The coefficients were scaled without the fp8 mode, whose leakage comes on top.
  const Machine machine = load_machine("c600", {"tile.matrix.fp8.inputs=0"});
  constexpr int64_t kPositions = 1000;
  const LoopNest stream = {.body = {.matrix = ProductTypes{DType::F16, DType::F16}},
                           .trips = kPositions};
  Timing timing = {.cycles = kPositions * machine.matrix_mode(*stream.body.matrix)->cycles};
  timing.activity.add(activity_of(Work{0, {stream}}, machine), machine.tiles);
  EXPECT_NEAR(energy_joules(machine, timing).total() * machine.clock_hz / timing.cycles, 185, 1);
}

TEST(Bottleneck, IsTheLargestPart) {
  EXPECT_EQ(bottleneck({}), "none");
  EXPECT_EQ(bottleneck({.compute = 5, .exchange = 4, .sync = 4}), "compute");
  EXPECT_EQ(bottleneck({.compute = 3, .exchange = 4}), "exchange");
  EXPECT_EQ(bottleneck({.exchange = 4, .sync = 118}), "sync");
  EXPECT_EQ(bottleneck({.sync = 118, .off_chip = 119}), "host");
  EXPECT_EQ(bottleneck({.off_chip = 9, .remote = 5}), "remote");
  EXPECT_EQ(bottleneck({.off_chip = 9, .remote = 2, .link = 4}), "link");
}

}  // namespace
}  // namespace quiltsim
