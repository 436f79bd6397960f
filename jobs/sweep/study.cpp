#include "jobs/sweep/study.h"

#include <cmath>
#include <set>

#include "jobs/settings/values.h"
#include "jobs/sweep/outcome.h"
#include "jobs/sweep/sensitivity.h"
#include "target/error.h"
#include "target/machine_keys.h"
#include "target/spelling.h"
#include "target/yaml_file.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

/// In a whole study. It also stops aliases from multiplying a small file.
constexpr int64_t kMostValues = 200'000;
constexpr int64_t kMostRangeValues = 10'000;
constexpr int64_t kMostSearchBudget = 2000;
constexpr int64_t kMostSearchBatch = 256;
/// Resuming a search goes through its rounds again.
constexpr int64_t kMostSearchRounds = 200;

const Words kObjectives = {"seconds", "energy_joules", "energy_delay"};

class StudyReader {
 public:
  StudyReader(const fs::path& path, YamlFile file)
      : file_(std::move(file)), folder_(fs::absolute(path).parent_path()) {
    study_.name = path.stem();
  }

  Study read() {
    const YAML::Node& root = file_.root;
    require_plain_map(root);
    if (root["objective"]) read_objective(root["objective"]);
    read_models(root["models"]);
    if (root["points"]) read_points(root["points"]);
    if (root["vary"]) read_vary(root["vary"]);
    if (root["sample"]) read_sample(root["sample"]);
    if (root["limits"]) read_limits(root["limits"]);
    if (root["fill"]) read_fill(root["fill"]);
    if (root["screen"]) read_screen(root["screen"]);
    if (root["search"]) read_search(root["search"]);
    if (root["sensitivity"]) read_sensitivity(root["sensitivity"]);
    return std::move(study_);
  }

 private:
  /// Runs `action`, and begins its complaint with the line of `node`.
  template <typename Action>
  auto at(const YAML::Node& node, Action action) const {
    try {
      return action();
    } catch (const InputError& error) {
      refuse("{}: {}", file_.place_of(node), error.what());
    }
  }

  void expect(bool holds, const YAML::Node& node, std::string_view complaint) const {
    if (!holds) refuse("{}: {}", file_.place_of(node), complaint);
  }

  std::string text_of(const YAML::Node& node) const {
    expect(node.IsScalar() && !node.Scalar().empty(), node, "expected a single value");
    return node.Scalar();
  }

  Words texts_of(const YAML::Node& node) const {
    if (!node.IsSequence()) return {text_of(node)};
    Words texts;
    for (const YAML::Node& item : node) texts.push_back(text_of(item));
    return texts;
  }

  double number_of(const YAML::Node& node) const {
    return at(node, [text = text_of(node)] { return parse_any_quantity(text); });
  }

  int64_t whole_of(const YAML::Node& node, int64_t least, int64_t most) const {
    return at(node, [&] { return parse_integer(node.Scalar(), least, most); });
  }

  int64_t seed_in(const YAML::Node& map) const {
    return map["seed"] ? whole_of(map["seed"], 0, int64_t{1} << 53) : 0;
  }

  /// Each key comes once, and has a value.
  void require_plain_map(const YAML::Node& map) const {
    expect(map.IsMap(), map, "expected lines of the form 'key: value'");
    std::set<std::string> keys;
    for (const auto& entry : map) {
      const std::string key = text_of(entry.first);
      expect(keys.insert(key).second, entry.first, fmt::format("'{}' is given twice", key));
      expect(!entry.second.IsNull(), entry.first, fmt::format("'{}' has no value", key));
    }
  }

  /// The first `needed` of the `allowed` keys must be there.
  void require_keys(const YAML::Node& map, const Words& allowed, size_t needed) const {
    require_plain_map(map);
    for (const auto& entry : map) {
      at(entry.first, [&] { return parse_choice(entry.first.Scalar(), allowed); });
    }
    for (size_t k = 0; k < needed; ++k) {
      expect(map[allowed[k]].IsDefined(), map, fmt::format("'{}' is missing", allowed[k]));
    }
  }

  /// Visits each value below `map` with its dotted key.
  template <typename Visit>
  void for_each_key(const YAML::Node& map, const std::string& prefix, const Visit& visit) const {
    require_plain_map(map);
    for (const auto& entry : map) {
      const std::string key = prefix + entry.first.Scalar();
      if (is_setting_group(key)) {
        for_each_key(entry.second, key + '.', visit);
      } else {
        visit(key, entry.first, entry.second);
      }
    }
  }

  StudySetting setting_of(Command command, const std::string& key, const YAML::Node& place,
                          const Words& values) {
    values_read_ += 1 + std::ssize(values);
    return at(place, [&] {
      require(values_read_ <= 2 * kMostValues, "a study can hold {} values", kMostValues);
      return make_setting(command, key, values, folder_);
    });
  }

  StudySettings read_settings(const YAML::Node& map, Command command,
                              const std::set<std::string>& others = {}) {
    StudySettings settings;
    std::set<std::string> keys;
    for_each_key(map, "", [&](const std::string& key, const auto& place, const auto& value) {
      if (others.contains(key)) return;
      if (!value.IsMap()) {
        settings.push_back(setting_of(command, key, place, texts_of(value)));
      } else {
        setting_of(command, key, place, {});  // Refuses it, with the nearest key if it is unknown.
        expect(false, value, "expected a value or a list");
      }
      expect(keys.insert(settings.back().key).second, place,
             fmt::format("'{}' is given twice", key));
    });
    return settings;
  }

  Command command_of(const YAML::Node& map, Command otherwise) const {
    if (!map["command"]) return otherwise;
    const std::string command = text_of(map["command"]);
    return at(map["command"],
              [&] { return command_named(command, Command::Run, Command::Generate); });
  }

  double weight_of(const YAML::Node& node) const {
    const double weight = number_of(node);
    expect(weight >= 1e-9 && weight <= 1e9, node, "a weight is from 1e-9 to 1e9");
    expect(study_.objective.has_value(), node, "a weight needs an 'objective'");
    return weight;
  }

  void read_model(const YAML::Node& entry) {
    const YAML::Node path = entry.IsMap() ? entry["path"] : entry;
    expect(path.IsDefined(), entry, "a model needs a 'path'");
    StudyModel model = {text_of(path), folder_ / text_of(path),
                        command_of(file_.root, Command::Run)};
    if (entry.IsMap()) model.command = command_of(entry, model.command);
    const bool is_folder = model.command == Command::Generate && fs::is_directory(model.path);
    expect(is_folder || fs::is_regular_file(model.path), path,
           "there is no file " + model.path.string());
    model.settings = read_settings(file_.root, model.command, kStudyKeys);
    if (entry.IsMap()) {
      if (entry["name"]) model.name = text_of(entry["name"]);
      if (entry["weight"]) model.weight = weight_of(entry["weight"]);
      const StudySettings own =
          read_settings(entry, model.command, {"command", "path", "name", "weight"});
      model.settings.insert(model.settings.end(), own.begin(), own.end());
    }
    expect(model_names_.insert(model.name).second, entry,
           fmt::format("two models are called '{}'; give each its own 'name'", model.name));
    const bool is_alike = study_.models.empty() || model.command == shared_command_;
    shared_command_ = is_alike ? model.command : Command::Run;
    study_.models.push_back(std::move(model));
  }

  void read_models(const YAML::Node& list) {
    require(list && list.IsSequence() && list.size() > 0,
            "{}: a study needs a list of 'models', such as 'models: [{{path: model.onnx}}]'",
            file_.name);
    for (const YAML::Node& entry : list) read_model(entry);
  }

  /// Returns whether the key is new.
  bool note_varied(const std::string& key) {
    const bool is_new = std::ranges::count(study_.varied_keys, key) == 0;
    if (is_new) study_.varied_keys.push_back(key);
    return is_new;
  }

  void read_points(const YAML::Node& list) {
    expect(list.IsSequence() && list.size() > 0, list, "'points' takes a list of settings");
    Axis& axis = study_.axes.emplace_back();
    for (const YAML::Node& entry : list) {
      axis.push_back(read_settings(entry, shared_command_));
      for (const StudySetting& setting : axis.back()) note_varied(setting.key);
    }
  }

  Words read_range(const YAML::Node& range) const {
    const bool geometric = range["factor"].IsDefined();
    require_keys(range, {"from", "to", geometric ? "factor" : "step"}, 3);
    const double from = number_of(range["from"]);
    const double to = number_of(range["to"]);
    const double by = number_of(range[geometric ? "factor" : "step"]);
    expect(from <= to && (geometric ? from > 0 && by > 1 : by > 0), range, "a range must rise");
    // The margin keeps rounding from dropping the last value.
    const double steps = (geometric ? std::log(to / from) / std::log(by) : (to - from) / by) + 1e-9;
    expect(steps < kMostRangeValues, range,
           fmt::format("a range can have {} values", kMostRangeValues));
    Words values;
    for (int k = 0; k <= steps; ++k) {
      values.push_back(fmt::format("{:.15g}", geometric ? from * std::pow(by, k) : from + k * by));
    }
    return values;
  }

  void read_vary(const YAML::Node& map) {
    for_each_key(
        map, "", [&](const std::string& key, const auto& place, const YAML::Node& choices) {
          Axis& axis = study_.axes.emplace_back();
          for (const std::string& value :
               choices.IsMap() ? read_range(choices) : texts_of(choices)) {
            axis.push_back({setting_of(shared_command_, key, place, {value})});
          }
          expect(!axis.empty(), place, fmt::format("'{}' has no choices", key));
          expect(note_varied(axis[0][0].key), place, fmt::format("'{}' is varied twice", key));
        });
  }

  void read_sample(const YAML::Node& map) {
    require_keys(map, {"count", "seed"}, 1);
    study_.sample = {whole_of(map["count"], 1, kMostPoints), seed_in(map)};
  }

  void read_limits(const YAML::Node& map) {
    require_keys(map, figure_names(), 0);
    for (const auto& entry : map) study_.limits[entry.first.Scalar()] = number_of(entry.second);
  }

  void read_fill(const YAML::Node& node) {
    const std::string key = text_of(node);
    const auto first = study_.axes.begin() + (file_.root["points"] ? 1 : 0);
    const auto axis = std::find_if(first, study_.axes.end(), [&](const Axis& choices) {
      return choices[0][0].key == key && choices[0][0].is_machine_key;
    });
    expect(axis != study_.axes.end(), node, "'fill' takes a machine key that is under 'vary'");
    expect(study_.limits.contains("area_mm2"), node, "'fill' needs 'limits: {area_mm2: ...}'");
    study_.fill = std::move(*axis);
    study_.axes.erase(axis);
  }

  void read_screen(const YAML::Node& map) {
    require_keys(map, {"margin"}, 1);
    study_.screen_margin = number_of(map["margin"]);
    expect(study_.screen_margin >= 0, map, "the margin is negative");
    expect(study_.limits.size() == study_.limits.count("area_mm2"), map,
           "the planner cannot tell which points meet limits other than area_mm2");
    expect(study_.objective.value_or(StudyObjective::Seconds) == StudyObjective::Seconds, map,
           "the planner does not estimate energy, so 'screen' needs 'objective: seconds'");
  }

  void read_objective(const YAML::Node& node) {
    const std::string name = text_of(node);
    study_.objective =
        static_cast<StudyObjective>(at(node, [&] { return parse_choice(name, kObjectives); }));
  }

  void read_search(const YAML::Node& map) {
    require_keys(map, {"budget", "seed", "batch"}, 1);
    expect(study_.objective.has_value(), map, "'search' needs an 'objective'");
    expect(!study_.sample && !study_.screen_margin, map,
           "'search' chooses the designs itself, so it takes neither 'sample' nor 'screen'");
    const int64_t budget = whole_of(map["budget"], 1, kMostSearchBudget);
    const int64_t batch = map["batch"] ? whole_of(map["batch"], 1, kMostSearchBatch)
                                       : std::max<int64_t>(4, budget / 16);
    expect(budget <= kMostSearchRounds * batch, map,
           fmt::format("a search can have {} rounds; raise 'batch'", kMostSearchRounds));
    study_.search = {budget, seed_in(map), batch};
  }

  std::string resource_of(const YAML::Node& node) const {
    Words keys;
    for (const auto& [key, value] : settings_of({})) {
      if (std::holds_alternative<int64_t>(value) || std::holds_alternative<double>(value))
        keys.push_back(key);
    }
    std::string key = text_of(node);
    expect(std::ranges::count(keys, key) > 0, node,
           fmt::format("'{}' is not a machine key with a number; the nearest is '{}'", key,
                       nearest_word(key, keys)));
    return key;
  }

  void read_sensitivity(const YAML::Node& node) {
    if (node.IsScalar() && !at(node, [&] { return parse_switch(node.Scalar()); })) return;
    Study::Sensitivity& settings =
        study_.sensitivity.emplace(Study::Sensitivity{.keys = resource_keys()});
    if (!study_.objective) study_.objective = StudyObjective::Seconds;
    if (node.IsScalar()) return;
    require_keys(node, {"step", "keys"}, 0);
    if (node["step"]) settings.step = number_of(node["step"]);
    expect(settings.step >= 0.001 && settings.step <= 10, node,
           "the step is a share from 0.001 to 10");
    const YAML::Node keys = node["keys"];
    if (!keys) return;
    expect(keys.IsSequence() && keys.size() > 0, keys, "'keys' takes a list of machine keys");
    settings.keys.clear();
    for (const YAML::Node& item : keys) {
      const std::string key = resource_of(item);
      expect(std::ranges::count(settings.keys, key) == 0, item,
             fmt::format("'{}' is given twice", key));
      settings.keys.push_back(key);
    }
  }

  const YamlFile file_;
  const fs::path folder_;
  Study study_;
  Command shared_command_ = Command::Run;  ///< The one whose options every model takes.
  std::set<std::string> model_names_;
  int64_t values_read_ = 0;
};

}  // namespace

const std::string& name_of(StudyObjective objective) {
  return kObjectives.at(static_cast<size_t>(objective));
}

Study read_study(const fs::path& path, const std::optional<std::string>& text) {
  Study study =
      StudyReader(path, text ? YamlFile::parse(path, *text) : YamlFile::read(path)).read();
  if (!text) study.file = fs::absolute(path);
  return study;
}

}  // namespace quiltsim
