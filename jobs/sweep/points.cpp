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
  require(size <= kLargestGrid, "the grid is above the limit of {} points; use 'search'",
          kLargestGrid);
  const double count = study.sample ? std::min<double>(size, study.sample->count) : size;
  const double points = count * study.models.size();
  require(points <= kMostPoints,
          "the study has {} points, above the limit of {}; add 'sample' or 'search'", points,
          kMostPoints);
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

/// Checks the machine, since keys that are valid alone can contradict each other.
void settle(Point& point, const Machine& base) {
  try {
    point.machine = with_overrides(with_keys(base, point), {});
  } catch (const InputError& error) {
    point.machine.reset();
    point.contradiction = error.what();
  }
}

/// Nothing unless the choice is one number.
std::optional<double> number_of(const StudySettings& choice) {
  if (choice.size() != 1) return {};
  try {
    return parse_any_quantity(choice[0].text);
  } catch (const InputError&) {
    return {};
  }
}

/// Numbers lie in their order, evenly: users space them as they expect them to matter.
SearchAxis search_axis(const Axis& axis) {
  std::map<double, double> ranks;
  for (const StudySettings& choice : axis) {
    const std::optional<double> number = number_of(choice);
    if (!number || choice[0].key != axis[0][0].key) return {axis.size()};
    ranks[*number];
  }
  for (double rank = 0; auto& entry : ranks)
    entry.second = rank++ / std::max<size_t>(1, ranks.size() - 1);
  SearchAxis result = {axis.size()};
  for (const StudySettings& choice : axis) result.positions.push_back(ranks.at(*number_of(choice)));
  return result;
}

}  // namespace

void Point::add(const StudySettings& more) {
  for (const StudySetting& setting : more) settings[setting.key] = &setting;
}

Point Point::with(const StudySetting& machine_key) const {
  Point point = *this;
  point.settings[machine_key.key] = &machine_key;
  settle(point, *machine);
  return point;
}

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

Point PointMaker::point(const StudyModel& model, const Design& design) {
  Point point = {&model};
  point.add(model.settings);
  for (size_t k = 0; k < design.size(); ++k) point.add(study_.axes[k][design[k]]);
  const std::string name = base_name(point);
  if (!bases_.contains(name)) bases_[name] = load_machine(name);
  if (!study_.fill.empty()) point.add(filling(study_, with_keys(bases_[name], point)));
  settle(point, bases_[name]);
  return point;
}

std::vector<Design> listed_designs(const Study& study) {
  std::vector<Design> designs;
  for (int64_t place : chosen_places(study)) {
    Design& design = designs.emplace_back(study.axes.size());
    for (size_t k = design.size(); k-- > 0; place /= std::ssize(study.axes[k])) {
      design[k] = place % study.axes[k].size();
    }
  }
  return designs;
}

SearchSpace search_space(const Study& study) {
  SearchSpace space;
  std::ranges::transform(study.axes, std::back_inserter(space), search_axis);
  return space;
}

}  // namespace quiltsim
