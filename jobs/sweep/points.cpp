#include "jobs/sweep/points.h"

#include <algorithm>
#include <random>
#include <set>

#include "jobs/job.h"
#include "jobs/results/energy.h"
#include "target/error.h"
#include "target/machine_file.h"
#include "target/machine_keys.h"

namespace quiltsim {
namespace {

constexpr double kLargestGrid = 1e15;
constexpr double kMostFillTrials = 1e7;

/// Places in the grid. A larger sample with the same seed holds the smaller one.
std::set<int64_t> chosen_places(const Study& study) {
  double size = 1;
  for (const Axis& axis : study.axes) size *= axis.size();
  require(size <= kLargestGrid, "the grid is above the limit of {} points", kLargestGrid);
  const double count = study.sample ? std::min<double>(size, study.sample->count) : size;
  const double points = count * study.models.size();
  require(points <= kMostPoints, "the study has {} points, above the limit of {}; add 'sample'",
          points, kMostPoints);
  require(points * study.fill.size() <= kMostFillTrials,
          "the points times the choices of 'fill' are above the limit of {}", kMostFillTrials);
  // The standard fixes this engine's numbers, but not those of its distributions.
  std::mt19937_64 random(study.sample ? study.sample->seed : 0);
  std::set<int64_t> places;
  while (std::ssize(places) < count) {
    places.insert(count < size ? random() % static_cast<int64_t>(size) : places.size());
  }
  return places;
}

void add_settings(const StudySettings& settings, Point& point) {
  for (const StudySetting& setting : settings) point.settings[setting.key] = &setting;
}

std::string base_name(const Point& point) {
  if (!point.settings.contains("machine")) return "mk2";
  return point.settings.at("machine")->values[0];
}

Machine with_keys(Machine machine, const Point& point) {
  for (const auto& [key, setting] : point.settings) {
    if (setting->is_machine_key) set_key(machine, key, setting->text);
  }
  return machine;
}

/// The choice with the most area within the limit, or else the one with the least.
const StudySettings& filling(const Study& study, Machine machine) {
  const double limit = study.limits.at("area_mm2");
  std::vector<std::pair<bool, double>> ranks;
  for (const StudySettings& choice : study.fill) {
    set_key(machine, choice[0].key, choice[0].text);
    const double area = area_mm2(machine).total();
    ranks.emplace_back(area > limit, std::abs(area - limit));
  }
  return study.fill[std::ranges::min_element(ranks) - ranks.begin()];
}

}  // namespace

Job Point::job() const {
  Job job{.model = model->path};
  for (const auto& [key, entry] : settings) {
    for (const std::string& value : entry->values) entry->setting->apply(job, value);
  }
  return job;
}

std::vector<std::string> Point::arguments() const {
  std::vector<std::string> words = {name_of(model->command), model->path};
  for (const auto& [key, setting] : settings) {
    std::ranges::copy(setting->arguments(), std::back_inserter(words));
  }
  return words;
}

std::string Point::value_of(const std::string& key) const {
  if (machine) {
    for (const MachineSetting& setting : settings_of(*machine)) {
      if (setting.key == key) return value_text(setting);
    }
  }
  return settings.contains(key) ? settings.at(key)->text : "";
}

Machine Point::reload_machine() const { return with_keys(load_machine(base_name(*this)), *this); }

std::vector<Point> points_of(const Study& study) {
  const std::set<int64_t> places = chosen_places(study);
  std::map<std::string, Machine> bases;
  std::vector<Point> points;
  for (const StudyModel& model : study.models) {
    for (int64_t place : places) {
      Point& point = points.emplace_back(Point{&model});
      add_settings(model.settings, point);
      for (auto axis = study.axes.rbegin(); axis != study.axes.rend(); ++axis) {
        add_settings((*axis)[place % axis->size()], point);
        place /= std::ssize(*axis);
      }
      const std::string name = base_name(point);
      if (!bases.contains(name)) bases[name] = load_machine(name);
      if (!study.fill.empty()) add_settings(filling(study, with_keys(bases[name], point)), point);
      try {
        point.machine = with_overrides(with_keys(bases[name], point), {});
      } catch (const InputError& error) {
        point.contradiction = error.what();
      }
    }
  }
  return points;
}

}  // namespace quiltsim
