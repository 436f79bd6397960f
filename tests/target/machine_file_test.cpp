#include "target/machine_file.h"

#include "support/scratch.h"
#include "target/atomic_file.h"
#include "target/fabric.h"

namespace quiltsim {
namespace {

Machine from_text(const std::string& text) {
  return load_machine(Scratch().write("mine.yaml", text));
}

auto reading(const std::string& text) {
  return [text] { from_text(text); };
}

auto setting(const std::string& text) {
  return [text] { load_machine("mk2", {text}); };
}

double peak_tflops(const std::string& name, DType type) {
  const Machine machine = load_machine(name);
  const MatrixMode& mode = *machine.matrix_mode({type, type});
  return machine.clock_hz * machine.tiles * 2 * mode.inputs * mode.outputs / mode.cycles / 1e12;
}

TEST(MachineFile, BundledMachinesReachTheirPublishedPeaks) {
  EXPECT_NEAR(peak_tflops("mk1", DType::F16), 124.5, 0.1);
  EXPECT_NEAR(peak_tflops("mk1", DType::F32), 31.1, 0.1);
  EXPECT_NEAR(peak_tflops("mk2", DType::F16), 250, 1);
  EXPECT_NEAR(peak_tflops("mk2", DType::F32), 62.5, 0.2);
  EXPECT_NEAR(peak_tflops("bow", DType::F16), 350, 2);
  EXPECT_NEAR(peak_tflops("c600", DType::F16), 280, 3);
}

TEST(MachineFile, AFileOfTheFirstReleaseKeepsItsOwnConstants) {
  const Machine machine = load_machine(QUILTSIM_SOURCE_DIR "/tests/released/machine.yaml");
  EXPECT_EQ(machine.exchange.run_cycles, 2);
  EXPECT_EQ(machine.exchange.instruction_cycles, 0);
  EXPECT_TRUE(machine.tile.integer_vectors);
  EXPECT_EQ(machine.tile.slots.tanh_fp16, machine.tile.slots.tanh);
  EXPECT_EQ(machine.tile.library[static_cast<int>(Fn::Sin)], 20);
  EXPECT_EQ(machine.link.between(0, 1).bytes_per_second, machine.link.bytes_per_second);
}

TEST(MachineFile, WhatIsWrittenReadsBack) {
  const std::string text = to_yaml(load_machine("mk1", {"exchange.topology=Mesh", "name=a: #b"}));
  EXPECT_EQ(to_yaml(from_text(text)), text);
  EXPECT_EQ(from_text(text).exchange.topology->name, "mesh");
}

TEST(MachineFile, UnitsByteOrderMarksAndCrlfReadAsMeant) {
  const Machine machine = from_text(
      "\xEF\xBB\xBF"
      "base: mk1\r\nclock_hz: 1.33GHz\r\ntiles: 1e3\r\ntile:\r\n  sram_bytes: 624 KiB\r\n"
      "host.latency_seconds: 2 µs\r\nlink: {bytes_per_second: 8 Gbit/s}\r\nsync:\r\n");
  EXPECT_EQ(machine.name, "mine");
  EXPECT_EQ(machine.clock_hz, 1.33e9);
  EXPECT_EQ(machine.tiles, 1000);
  EXPECT_EQ(machine.tile.sram_bytes, 638976);
  EXPECT_EQ(machine.host.latency_seconds, 2e-6);
  EXPECT_EQ(machine.link.bytes_per_second, 1e9);
  EXPECT_EQ(machine.matrix_mode({})->outputs, 8);
}

TEST(MachineFile, ABaseIsRelativeToItsFile) {
  const Scratch scratch;
  scratch.write("small.yaml", "base: bow\ntiles: 4");
  EXPECT_EQ(load_machine(scratch.write("top.yaml", "base: small.yaml")).tiles, 4);
}

TEST(MachineFile, AnUnknownKeyNamesItsLineAndTheNearest) {
  EXPECT_THAT(reading("base: mk2\ntile:\n  sram_byte: 1"),
              RefusesWith("mine.yaml:3: unknown machine key 'tile.sram_byte'; the nearest is "
                          "'tile.sram_bytes'"));
  EXPECT_THAT(setting("workers=2"), RefusesWith("'tile.workers'"));
  EXPECT_THAT(setting("clock=2"), RefusesWith("'clock_hz'"));
}

TEST(MachineFile, BadValuesAreRefused) {
  EXPECT_THAT(reading("base: mk2\ntiles: 0"), RefusesWith("mine.yaml:2: tiles: 0 is outside"));
  EXPECT_THAT(setting("host.bytes_per_second=-1"), RefusesWith("outside"));
  EXPECT_THAT(setting("clock_hz=1.33"), RefusesWith("outside"));
  EXPECT_THAT(setting("clock_hz=nan"), RefusesWith("not a number"));
  EXPECT_THAT(setting("clock_hz=1,33 GHz"), RefusesWith("ambiguous"));
  EXPECT_THAT(setting("tiles=1.472"), RefusesWith("whole"));
  EXPECT_THAT(setting("tile.sram_bytes=624 KB"), RefusesWith("KiB"));
  EXPECT_THAT(setting("tile.vector_bytes=12"), RefusesWith("power of two"));
  EXPECT_THAT(setting("exchange.min_latency_cycles=500"), RefusesWith("above"));
  EXPECT_THAT(setting("tiles"), RefusesWith("KEY=VALUE"));
}

TEST(MachineFile, BadFilesAreRefused) {
  EXPECT_THAT(reading("tiles: 4"), RefusesWith("'chips' is missing"));
  EXPECT_THAT(reading("base: mk2\ntiles: 4\ntiles: 5"), RefusesWith("twice"));
  EXPECT_THAT(reading("base: mk2\n---\ntiles: 5"), RefusesWith("one YAML document"));
  EXPECT_THAT(reading("base: mk2\ntile: 4"), RefusesWith("group"));
  EXPECT_THAT(reading("base: mine.yaml"), RefusesWith("cycle"));
  EXPECT_THAT(reading("base: mk3"), RefusesWith("bow, c600, mk1, mk2"));
  EXPECT_THAT(reading("base: mk2\ntile:\n\tworkers: 2"), RefusesWith("not tabs"));
  EXPECT_THAT(reading(""), RefusesWith("key: value"));
  EXPECT_THAT(reading(std::string(100000, '[')), RefusesWith("YAML"));
  EXPECT_THAT(reading(std::string(2 << 20, ' ')), RefusesWith("limit"));
}

TEST(AtomicFile, AnUnfinishedFileLeavesTheOldOneAndNothingElse) {
  const Scratch scratch;
  const std::string path = scratch.write("file", "old");
  AtomicFile(path).write("new");
  EXPECT_EQ(scratch.read("file"), "old");
  write_file(path, "new");
  EXPECT_EQ(scratch.read("file"), "new");
  EXPECT_EQ(scratch.file_count(), 1);
}

TEST(AtomicFile, AMissingFolderIsReported) {
  EXPECT_THAT([] { write_file(Scratch().path("no/file"), ""); }, RefusesWith("cannot write"));
}

}  // namespace
}  // namespace quiltsim
