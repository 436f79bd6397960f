// Streams a model's weights from a memory model of our own, and compares it with the built-in one.

#include <tlm_utils/simple_target_socket.h>

#include "compiler/driver/compile.h"
#include "compiler/onnx/import.h"
#include "simulator/off_chip_models.h"
#include "simulator/simulate.h"
#include "target/machine_file.h"

namespace {

/// A DRAM with one open page. It serves one transaction at a time.
class PagedMemory : public sc_core::sc_module {
 public:
  PagedMemory(const sc_core::sc_module_name& name, std::int64_t& served_bytes)
      : sc_module(name), served_bytes_(served_bytes) {
    socket.register_b_transport(this, &PagedMemory::transport);
  }

  tlm_utils::simple_target_socket<PagedMemory> socket{"socket"};

 private:
  static constexpr std::uint64_t kPageBytes = 2048;
  static constexpr double kNanosecondsToOpen = 45;
  static constexpr double kNanosecondsPerByte = 0.25;

  void transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
    const std::uint64_t first = payload.get_address() / kPageBytes;
    const std::uint64_t last = (payload.get_address() + payload.get_data_length() - 1) / kPageBytes;
    const auto opened = static_cast<double>(last - first + (first == open_page_ ? 0 : 1));
    open_page_ = last;
    served_bytes_ += payload.get_data_length();
    const double busy =
        opened * kNanosecondsToOpen + payload.get_data_length() * kNanosecondsPerByte;
    sc_core::wait(delay + sc_core::sc_time(busy, sc_core::SC_NS));
    delay = sc_core::SC_ZERO_TIME;
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
  }

  std::int64_t& served_bytes_;
  std::uint64_t open_page_ = UINT64_MAX;
};

}  // namespace

int main(int count, char** arguments) {
  using namespace quiltsim;
  if (count != 2) {
    fmt::print(stderr, "usage: own_memory MODEL.onnx\n");
    return 2;
  }
  const Machine machine = load_machine("mk2", {"tiles=64"});
  const Program program = compile(OnnxModel(arguments[1]).import({.dims = {{"batch", 1}}}).graph,
                                  machine, {.scale = {.phases = kAutoPhases}});

  std::int64_t served_bytes = 0;
  const OffChipModels models = {
      [&](const OffChipSite& site) -> std::unique_ptr<sc_core::sc_module> {
        if (site.port != Port::Remote) return nullptr;
        auto memory = std::make_unique<PagedMemory>(site.name.c_str(), served_bytes);
        site.initiators[0]->bind(memory->socket);
        return memory;
      }};
  const Timing own = simulate(program, machine, {.models = &models}).timing;
  const Timing built_in = simulate(program, machine, {}).timing;
  fmt::print("{} cycles with the built-in memory, and {} with ours, which served {} bytes\n",
             built_in.cycles, own.cycles, served_bytes);
  return served_bytes == built_in.activity.remote_bytes && own.cycles > built_in.cycles ? 0 : 1;
}
