#include "jobs/sweep/sensitivity.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "target/error.h"
#include "target/machine_keys.h"

namespace quiltsim {
namespace {

bool is_matrix_width(const std::string& key) {
  return key.starts_with("tile.matrix.") && key.ends_with(".outputs");
}

double raised(const MachineSetting& setting, double from, double step) {
  // Operands are grouped in powers of two, so nothing between could be used.
  if (setting.key == "tile.vector_bytes" || is_matrix_width(setting.key)) return 2 * from;
  const double to = std::stod(fmt::format("{:.12g}", from * (1 + step)));
  return std::holds_alternative<int64_t>(setting.value) ? std::ceil(to) : to;
}

Score changes(const Score& before, const Score& after, double power) {
  Score change;
  for (const auto figure :
       {&Score::objective, &Score::seconds, &Score::energy_joules, &Score::area_mm2}) {
    change.*figure =
        after.*figure == before.*figure ? 0 : std::pow(after.*figure / before.*figure, power) - 1;
  }
  return change;
}

}  // namespace

std::vector<std::string> resource_keys() {
  std::vector<std::string> keys = {"tiles", "clock_hz", "tile.sram_bytes", "tile.workers",
                                   "tile.vector_bytes"};
  for (const MachineSetting& setting : settings_of({})) {
    const std::string& key = setting.key;
    const bool is_rate = key.ends_with("bytes_per_cycle") || key.ends_with(".bytes_per_second");
    if (is_rate || is_matrix_width(key) || key == "remote.capacity_bytes") keys.push_back(key);
  }
  return keys;
}

std::vector<Increase> increases_of(const Machine& machine, const Study::Sensitivity& settings) {
  const std::vector<MachineSetting> all = settings_of(machine);
  std::vector<Increase> increases;
  for (const std::string& key : settings.keys) {
    const MachineSetting& setting = *std::ranges::find(all, key, &MachineSetting::key);
    const double from = std::stod(value_text(setting));
    const double to = raised(setting, from, settings.step);
    try {
      Machine trial = machine;
      set_key(trial, key, fmt::format("{}", to));
    } catch (const InputError&) {
      continue;
    }
    if (to > from) increases.push_back({key, from, to});
  }
  return increases;
}

Effect effect_of(const Increase& increase, double step, const DesignResult& before,
                 DesignResult after) {
  Effect effect = {increase, std::move(after)};
  if (const std::optional<Score>& score = effect.design.score) {
    effect.change = changes(*before.score, *score, 1);
    effect.for_a_step =
        changes(*before.score, *score, std::log1p(step) / std::log(increase.to / increase.from));
  }
  return effect;
}

}  // namespace quiltsim
