#pragma once

#include <map>
#include <optional>

#include "jobs/sweep/design.h"
#include "jobs/sweep/part.h"
#include "jobs/sweep/study_setting.h"

namespace quiltsim {

using StudySettings = std::vector<StudySetting>;

/// The choices of one key under `vary`, or the entries of `points`.
using Axis = std::vector<StudySettings>;

struct StudyModel {
  std::string name;
  std::filesystem::path path;
  Command command = Command::Run;
  StudySettings settings;  ///< The study's, then its own. A later one wins.
  double weight = 1;
};

enum class StudyObjective : std::uint8_t { Seconds, Energy, EnergyDelay };
const std::string& name_of(StudyObjective objective);

/// A checked study file, as docs/studies.md describes it.
struct Study {
  struct Sample {
    int64_t count = 0;
    int64_t seed = 0;
  };
  struct Sensitivity {
    double step = 0.1;
    std::vector<std::string> keys;
  };

  std::string name;
  std::filesystem::path file;  ///< Empty if it has none.
  std::vector<StudyModel> models;
  std::vector<Axis> axes;
  Axis fill;                             ///< The choices of the key that takes up the spare area.
  std::vector<std::string> varied_keys;  ///< In the file's order.
  std::optional<Sample> sample;
  std::map<std::string, double> limits;  ///< The most that a figure may be.
  std::optional<double> screen_margin;
  std::optional<StudyObjective> objective;
  std::optional<SearchSettings> search;
  std::optional<Sensitivity> sensitivity;
};

/// `text` stands for the content of the file.
Study read_study(const std::filesystem::path& path, const std::optional<std::string>& text = {});

}  // namespace quiltsim
