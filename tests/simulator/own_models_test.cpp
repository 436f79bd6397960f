#include <gmock/gmock.h>
#include <tlm_utils/multi_passthrough_target_socket.h>

#include "hand_made.h"
#include "simulator/off_chip_models.h"

namespace quiltsim {
namespace {

using sc_core::SC_NS;
using sc_core::sc_time;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

using Accesses = std::vector<std::pair<std::uint64_t, unsigned>>;

/// The ways in which the base protocol lets a target answer.
enum class Answer : std::uint8_t { Blocking, Completed, Updated, Never };

/// Takes 100 ns for each transaction. It has a free-running clock, and warns.
struct Model : sc_core::sc_module {
  Model(const sc_core::sc_module_name& name, Answer answer, Accesses& accesses)
      : sc_module(name), answer(answer), accesses(accesses) {
    socket.register_b_transport(this, &Model::transport);
    socket.register_nb_transport_fw(this, &Model::forward);
  }

  void transport(int /*initiator*/, tlm::tlm_generic_payload& payload, sc_time& delay) {
    if (accesses.empty()) SC_REPORT_WARNING("model", "this is only a warning");
    accesses.emplace_back(payload.get_address(), payload.get_data_length());
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
    delay += sc_time(100, SC_NS);
  }

  tlm::tlm_sync_enum forward(int initiator, tlm::tlm_generic_payload& payload,
                             tlm::tlm_phase& phase, sc_time& delay) {
    if (phase != tlm::BEGIN_REQ) return tlm::TLM_COMPLETED;
    EXPECT_TRUE(payload.has_mm());
    if (answer == Answer::Never) return tlm::TLM_ACCEPTED;
    transport(initiator, payload, delay);
    phase = tlm::BEGIN_RESP;
    return answer == Answer::Updated ? tlm::TLM_UPDATED : tlm::TLM_COMPLETED;
  }

  tlm_utils::multi_passthrough_target_socket<Model> socket{"socket"};
  sc_core::sc_clock clock{"clock", 1, sc_core::SC_US};
  Answer answer;
  Accesses& accesses;
};

template <typename Site>
std::unique_ptr<sc_core::sc_module> attach(const Site& site, Answer answer, Accesses& accesses) {
  site.protocol = {answer != Answer::Blocking, 64};
  auto model = std::make_unique<Model>(site.name.c_str(), answer, accesses);
  for (auto* initiator : site.initiators) initiator->bind(model->socket);
  return model;
}

OffChipModels memory(Answer answer, Accesses& accesses) {
  return {[answer, &accesses](const OffChipSite& site) {
    return site.port == Port::Remote ? attach(site, answer, accesses) : nullptr;
  }};
}

/// Loads 160 bytes that lie at address 40.
HandMade loading(const std::vector<std::string>& keys = {}) {
  HandMade made(with_overrides(small_machine({"sync.cycles=0"}), keys));
  made.program.remotes.add({.shape = {10}});
  made.add(
      OffChipStep{{{made.program.remotes.add({.shape = {40}}), Direction::Load, spread(40, 40)}}});
  return made;
}

TEST(OwnModels, GetBurstsAtRealAddressesHoweverTheyAnswer) {
  for (const Answer answer : {Answer::Blocking, Answer::Completed, Answer::Updated}) {
    for (const char* topology : {"all-to-all", "mesh"}) {
      Accesses accesses;
      const OffChipModels models = memory(answer, accesses);
      const Cycles cycles =
          loading({fmt::format("exchange.topology={}", topology)}).time({.models = &models}).cycles;
      EXPECT_THAT(accesses, ElementsAre(Pair(40, 24), Pair(64, 64), Pair(128, 64), Pair(192, 8)));
      EXPECT_LT(cycles, 600);
      EXPECT_GE(cycles, 400);
    }
  }
}

TEST(OwnModels, OneThatNeverAnswersIsReported) {
  Accesses accesses;
  const OffChipModels models = memory(Answer::Never, accesses);
  EXPECT_THAT([&] { loading().time({.models = &models}); },
              ThrowsMessage<InputError>(HasSubstr("no answer from its model")));
}

TEST(OwnModels, AClockDoesNotHideADeadlock) {
  HandMade made = loading({"chips=2"});
  made.add(OffChipStep{{{made.program.links.add({"x", 0, 1}), Direction::Store, spread(8, 4)}}});
  made.program.chips.push_back({.main = made.program.functions.add({})});
  made.add(OffChipStep{{{made.program.links.add({"y", 0, 1}), Direction::Load, spread(8, 4)}}});
  Accesses accesses;
  const OffChipModels models = memory(Answer::Blocking, accesses);
  for (const OffChipModels* own : {&models, static_cast<const OffChipModels*>(nullptr)}) {
    EXPECT_THAT([&] { made.time({.models = own}); },
                ThrowsMessage<InvalidProgram>(
                    testing::AllOf(HasSubstr("chip 0 waits for ever to send 'x' to chip 1"),
                                   HasSubstr("chip 1 waits for ever to receive 'y' from chip 0"))));
  }
}

TEST(OwnModels, AFabricGetsEachPacket) {
  for (const Answer answer : {Answer::Blocking, Answer::Updated}) {
    HandMade made(small_machine({"exchange.topology=mesh", "sync.cycles=0",
                                 "exchange.packet_bytes=256", "exchange.instruction_cycles=0"}));
    made.exchange({.shapes = {{.bytes = 400}}, .messages = {{0, 3}, {1, 2}}});
    Accesses packets;
    const OffChipModels models = {
        .attach_fabric = [&](const FabricSite& site) { return attach(site, answer, packets); }};
    EXPECT_EQ(made.time({.models = &models}).cycles, 200);
    EXPECT_THAT(packets, testing::UnorderedElementsAre(Pair(3, 256), Pair(3, 144), Pair(2, 256),
                                                       Pair(2, 144)));
  }
}

}  // namespace
}  // namespace quiltsim
