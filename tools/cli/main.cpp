#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "target/atomic_file.h"
#include "tools/cli/commands.h"

namespace {

sem_t interrupted;
std::atomic<int> interruption;

/// A handler may do next to nothing, so it wakes a thread that removes half-written files.
void clean_up_on_signals() {
  sem_init(&interrupted, 0, 0);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    const auto previous = std::signal(signal, [](int caught) {
      interruption = caught;
      sem_post(&interrupted);
    });
    if (previous == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails, as on a full disk.
  std::thread([] {
    while (sem_wait(&interrupted) != 0) continue;
    quiltsim::abandon_unfinished_files();
    std::signal(interruption, SIG_DFL);
    std::raise(interruption);
  }).detach();
}

}  // namespace

int main(int argc, char** argv) {
  clean_up_on_signals();
  return static_cast<int>(quiltsim::run_command_line({argv + 1, argv + argc}));
}
