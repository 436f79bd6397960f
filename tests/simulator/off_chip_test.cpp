#include <gmock/gmock.h>
#include <tlm_utils/simple_target_socket.h>

#include "hand_made.h"
#include "simulator/off_chip_models.h"

namespace quiltsim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// With no sync, every port moves a byte a cycle after 1,000 cycles. A hop takes 100.
HandMade plain() {
  std::vector<std::string> keys = {"chips=4", "sync.cycles=0", "link.hop_seconds=1e-7"};
  for (const std::string port : {"host", "remote", "link"})
    keys.insert(keys.end(), {port + ".bytes_per_second=1e9", port + ".latency_seconds=1e-6"});
  return HandMade(small_machine(keys));
}

OffChipCopy remote(HandMade& made, Direction direction, Address address = 0) {
  return {made.program.remotes.add({.shape = {100}, .source = source_of(counting({100}))}),
          direction, spread(100, 25), address};
}

void next_stage(HandMade& made) {
  made.program.chips.push_back({.main = made.program.functions.add({})});
}

TEST(OffChip, CopiesOfOnePortQueueAndPortsWorkSideBySide) {
  HandMade made = plain();
  made.add(OffChipStep{{remote(made, Direction::Load), remote(made, Direction::Load, 512),
                        made.host_copy(Direction::Load, spread(100, 25), 1024)}});
  const Timing timing = made.time();
  EXPECT_EQ(timing.cycles, 1800);
  EXPECT_EQ(timing.activity.remote_bytes, 800);
}

TEST(OffChip, TheCopyThatLandsLastTakesTheTime) {
  HandMade made = plain();
  OffChipCopy from_host = made.host_copy(Direction::Load, spread(200, 50), 1024);
  from_host.row = made.program.rows.add({.name = "from host"});
  const RowId step = made.add(OffChipStep{{remote(made, Direction::Load), from_host}}).row;
  const Timing timing = made.time();
  EXPECT_EQ(timing.rows[from_host.row].off_chip, 1800);
  EXPECT_EQ(timing.rows[step].off_chip, 0);
}

/// Adds a nanosecond for each byte, and keeps no time of its own.
struct AddingTarget : sc_core::sc_module {
  explicit AddingTarget(const sc_core::sc_module_name& name) : sc_module(name) {
    socket.register_b_transport(this, &AddingTarget::transport);
  }
  void transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
    delay += sc_core::sc_time(payload.get_data_length(), sc_core::SC_NS);
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
  }
  tlm_utils::simple_target_socket<AddingTarget> socket{"socket"};
};

TEST(OffChip, ATargetThatOnlyAddsToTheDelayIsChargedForEveryByte) {
  HandMade made(small_machine({"sync.cycles=0", "tile.sram_bytes=4 MiB"}));
  const Layout four_mebibytes = spread(1 << 20, 1 << 18);
  made.add(OffChipStep{{made.host_copy(Direction::Load, four_mebibytes, 0),
                        made.host_copy(Direction::Load, four_mebibytes, 1 << 20)}});
  const OffChipModels models = {[](const OffChipSite& site) {
    auto target = std::make_unique<AddingTarget>(site.name.c_str());
    site.initiators[0]->bind(target->socket);
    return target;
  }};
  EXPECT_EQ(made.time({.models = &models}).cycles, 8 << 20);
}

TEST(OffChip, ChipsOnOneCardHaveMoreLinks) {
  for (const auto& [sender, cycles] : {std::pair{0, 1100}, {1, 1200}}) {
    HandMade made = plain();
    made.program.machine =
        with_overrides(made.program.machine, {"link.count=2", "link.count_in_card=4"});
    if (sender > 0) next_stage(made);
    const LinkId link = made.program.links.add({"x", sender, sender + 1});
    made.add(OffChipStep{{{link, Direction::Store, spread(100, 25)}}});
    next_stage(made);
    made.add(OffChipStep{{{link, Direction::Load, spread(100, 25)}}});
    EXPECT_EQ(made.time().cycles, cycles);
  }
}

TEST(OffChip, ReplicasShareTheHostButNotRemoteMemory) {
  HandMade made = plain();
  made.program.replicas = 3;
  made.add(OffChipStep{{remote(made, Direction::Load)}});
  EXPECT_EQ(made.time().cycles, 1400);
  made.host(Direction::Store, spread(100, 25), 0);
  const Timing timing = made.time();
  EXPECT_EQ(timing.cycles, 1400 + 1000 + 3 * 400);
  EXPECT_THAT(timing.idle, testing::UnorderedElementsAre(0, 400, 800));
}

TEST(OffChip, ALinkWaitsForBothEndsAndEachHop) {
  HandMade made = plain();
  const LinkId link = made.program.links.add({"x", 0, 2});
  made.add(OffChipStep{{remote(made, Direction::Load)}});
  made.add(OffChipStep{{{link, Direction::Store, spread(100, 25)}}});
  next_stage(made);
  next_stage(made);
  made.add(OffChipStep{{{link, Direction::Load, spread(100, 50)}}});
  const StreamId out = made.host(Direction::Store, spread(100, 50), 0);
  const Timing timing = made.time();
  EXPECT_EQ(timing.cycles, 1400 + 1500 + 1400);
  EXPECT_THAT(timing.idle, ElementsAre(1400, 4300, 1400));
  EXPECT_EQ(made.run().stored.at(out).at(0), counting({100}));
}

TEST(OffChip, ASenderWithNoReceiverIsReported) {
  HandMade made = plain();
  made.add(OffChipStep{{{made.program.links.add({"x", 0, 1}), Direction::Store, spread(8, 4)}}});
  next_stage(made);
  EXPECT_THAT([&] { made.time(); }, ThrowsMessage<InvalidProgram>(HasSubstr("waits for ever")));
}

TEST(OffChip, ARingRoundMovesOnePartToTheNextReplica) {
  HandMade made = plain();
  made.program.replicas = 2;
  const LinkId ring = made.program.links.add({"ring"});
  const StreamId in = made.host(Direction::Load, spread(4, 2), 0);
  made.add(OffChipStep{{{ring, Direction::Store, spread(4, 2), 0, {}, 0},
                        {ring, Direction::Load, spread(4, 2), 0, {}, 1}}});
  const StreamId out = made.host(Direction::Store, spread(4, 2), 0);
  const Values values = made.run({{in, {counting({4}), counting({4}, 5)}}});
  for (const Tensor& tensor : values.stored.at(out))
    EXPECT_THAT(tensor.reals(), ElementsAre(1, 2, 7, 8));
  EXPECT_EQ(made.time().activity.link_bytes, 16);
}

HandMade loading_in_background() {
  HandMade made = plain();
  OffChipCopy copy = remote(made, Direction::Load);
  copy.background = {Ticket(0), 2};
  made.add(OffChipStep{{copy}});
  return made;
}

TEST(OffChip, ABackgroundCopyOverlapsOtherWork) {
  HandMade made = loading_in_background();
  made.host(Direction::Load, spread(1, 1), 4096);
  made.add(AwaitStep{{Ticket(0)}});
  // The wait goes to the row of the copy that is waited for.
  EXPECT_EQ(made.time().rows[RowId(0)].remote, 1400 - 1004);
}

TEST(OffChip, TheMemoryCheckGuardsABackgroundCopy) {
  for (const Direction direction : {Direction::Load, Direction::Store}) {
    HandMade made = loading_in_background();
    made.host(direction, spread(1, 1), 100);
    made.add(AwaitStep{{Ticket(0)}});
    EXPECT_THAT([&] { made.run(); },
                ThrowsMessage<InvalidProgram>(HasSubstr(
                    direction == Direction::Load ? "during a background copy" : "never written")));
  }
}

TEST(OffChip, AStashMustStayInsideSram) {
  HandMade made = plain();
  made.add(OffChipStep{{remote(made, Direction::Load)}}).rotations = {{0, 1024, 1000}};
  EXPECT_THAT([&] { made.time(); }, ThrowsMessage<InvalidProgram>(HasSubstr("an address")));
}

TEST(OffChip, RemoteMemoryHasACapacity) {
  HandMade made = plain();
  made.add(OffChipStep{{remote(made, Direction::Load)}});
  made.program.machine.remote.capacity_bytes = 399;
  EXPECT_THAT([&] { made.time(); }, ThrowsMessage<DoesNotFit>(HasSubstr("remote memory")));
}

}  // namespace
}  // namespace quiltsim
