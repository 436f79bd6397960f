// Streams a model's weights through DRAM channels of our own, and compares that with the built-in
// ones.

#include <quiltsim/quiltsim.h>
#include <simulator/off_chip_models.h>
#include <tlm_utils/peq_with_cb_and_phase.h>
#include <tlm_utils/simple_target_socket.h>

#include <deque>
#include <iostream>

namespace {

struct Counts {
  std::int64_t bursts = 0, opened_rows = 0, refreshes = 0;
};

/// One bank with one open row, on a clock of its own. It takes a few requests ahead, serves them in
/// order, and stops at intervals to refresh.
class Dram : public sc_core::sc_module {
 public:
  static constexpr std::int64_t kBurstBytes = 64;

  SC_HAS_PROCESS(Dram);
  Dram(const sc_core::sc_module_name& name, Counts& counts) : sc_module(name), counts_(counts) {
    socket.register_nb_transport_fw(this, &Dram::forward);
    SC_METHOD(tick);
    sensitive << clock_.posedge_event();
    dont_initialize();
  }

  tlm_utils::simple_target_socket<Dram> socket{"socket"};

 private:
  static constexpr std::uint64_t kRowBytes = 2048;
  static constexpr size_t kQueueLength = 8;
  // In clocks of 4 ns, in each of which a burst can leave.
  static constexpr int kOpenRow = 8, kRefresh = 40, kRefreshInterval = 975;

  tlm::tlm_sync_enum forward(tlm::tlm_generic_payload& payload, tlm::tlm_phase& phase,
                             sc_core::sc_time& delay) {
    if (phase == tlm::BEGIN_REQ) payload.acquire();
    phases_.notify(payload, phase, delay);
    return tlm::TLM_ACCEPTED;
  }

  void on_phase(tlm::tlm_generic_payload& payload, const tlm::tlm_phase& phase) {
    phase == tlm::BEGIN_REQ ? static_cast<void>(offered_ = &payload) : end_response();
  }

  tlm::tlm_sync_enum call_back(tlm::tlm_generic_payload& payload, tlm::tlm_phase phase) {
    sc_core::sc_time delay;
    return socket->nb_transport_bw(payload, phase, delay);
  }

  void end_response() {
    answered_->release();
    answered_ = nullptr;
  }

  void tick() {
    if (offered_ && queue_.size() < kQueueLength) {
      call_back(*queue_.emplace_back(offered_), tlm::END_REQ);
      offered_ = nullptr;
    }
    if (++clocks_ % kRefreshInterval == 0) {
      ++counts_.refreshes;
      busy_ += kRefresh;
      open_row_ = UINT64_MAX;
    }
    if (busy_ > 0) {
      --busy_;
    } else if (!queue_.empty() && !answered_) {
      serve();
    }
  }

  void serve() {
    if (const std::uint64_t row = queue_.front()->get_address() / kRowBytes; row != open_row_) {
      ++counts_.opened_rows;
      open_row_ = row;
      busy_ = kOpenRow;
      return;
    }
    ++counts_.bursts;
    answered_ = queue_.front();
    queue_.pop_front();
    answered_->set_response_status(tlm::TLM_OK_RESPONSE);
    if (call_back(*answered_, tlm::BEGIN_RESP) != tlm::TLM_ACCEPTED) end_response();
  }

  Counts& counts_;
  sc_core::sc_clock clock_{"clock", 4, sc_core::SC_NS};
  tlm_utils::peq_with_cb_and_phase<Dram> phases_{this, &Dram::on_phase};
  tlm::tlm_generic_payload *offered_ = nullptr, *answered_ = nullptr;
  std::deque<tlm::tlm_generic_payload*> queue_;
  std::uint64_t open_row_ = UINT64_MAX;
  std::int64_t clocks_ = 0;
  int busy_ = 0;
};

}  // namespace

int main(int count, char** arguments) {
  using namespace quiltsim;
  if (count != 2) {
    std::cerr << "usage: own_memory MODEL.onnx\n";
    return 2;
  }
  api::Program program(arguments[1], {"--machine=wormhole", "--phases=auto", "--dim=batch=1"});
  const api::Result built_in = program.simulate();

  Counts counts;
  const OffChipModels models = {
      [&](const OffChipSite& site) -> std::unique_ptr<sc_core::sc_module> {
        if (site.port != Port::Remote) return nullptr;
        site.protocol = {.non_blocking = true, .burst_bytes = Dram::kBurstBytes};
        auto channel = std::make_unique<Dram>(site.name.c_str(), counts);
        site.initiators[0]->bind(channel->socket);
        return channel;
      }};
  program.attach(&models);
  const api::Result own = program.simulate();
  std::cout << built_in.cycles << " cycles with the built-in memory, and " << own.cycles
            << " with ours: " << counts.bursts << " bursts, " << counts.opened_rows
            << " rows opened, " << counts.refreshes << " refreshes\n";
  return counts.bursts > 0 && counts.refreshes > 0 && own.cycles > built_in.cycles ? 0 : 1;
}
