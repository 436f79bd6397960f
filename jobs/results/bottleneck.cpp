#include "jobs/results/bottleneck.h"

#include <algorithm>

namespace quiltsim {

CycleSplit total_split(const Timing& timing) {
  CycleSplit total;
  for (const CycleSplit& row : timing.rows) total += row;
  return total;
}

std::string_view bottleneck(const CycleSplit& split) {
  using Part = std::pair<std::string_view, Cycles>;
  const Part parts[] = {{"none", 0},
                        {"compute", split.compute},
                        {"exchange", split.exchange},
                        {"sync", split.sync},
                        {"host", split.off_chip - split.remote - split.link},
                        {"remote", split.remote},
                        {"link", split.link}};
  return std::ranges::max(parts, {}, &Part::second).first;
}

}  // namespace quiltsim
