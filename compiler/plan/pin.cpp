#include "compiler/plan/pin.h"

#include <algorithm>
#include <set>

#include "target/yaml_file.h"

namespace quiltsim {
namespace {

constexpr int kFormat = 1;
constexpr size_t kMostMebibytes = 16;

Pass pass_named(const std::string& name) {
  for (const Pass pass : {Pass::Forward, Pass::Recompute, Pass::Backward, Pass::Update}) {
    if (name == name_of(pass)) return pass;
  }
  refuse("'{}' is not forward, recompute, backward or update", name);
}

void require_keys(const YAML::Node& map, const std::set<std::string>& known) {
  require(map.IsMap(), "expected keys and values");
  for (const auto& entry : map) {
    require(known.contains(entry.first.as<std::string>()), "unknown key '{}'",
            entry.first.as<std::string>());
  }
}

void add_pin(Pins& pins, const YAML::Node& node) {
  require_keys(node, {"op", "pass", "step", "form", "extents", "splits", "chunks"});
  require(node["op"] && node["form"] && (node["splits"] || node["chunks"]),
          "a plan needs op, form, and splits or chunks");
  const auto numbers = [&](const char* key) { return node[key] ? node[key].as<Shape>() : Shape{}; };
  const PinnedStep step{node["op"].as<std::string>(),
                        node["pass"] ? pass_named(node["pass"].as<std::string>()) : Pass::Forward,
                        node["step"] ? node["step"].as<int64_t>() : 0};
  require(
      pins.emplace(step, Pin{node["form"].as<std::string>(), numbers("splits"), numbers("chunks")})
          .second,
      "step {} of {} has a plan already", step.step, step.op);
}

/// A node that is recomputed in several segments has a row in each; the first stands for all.
std::map<PinnedStep, const PlanRecord*> records_of(const Program& program) {
  std::map<PinnedStep, const PlanRecord*> records;
  for (const Row& row : program.rows) {
    for (int64_t step = 0; step < std::ssize(row.plans); ++step)
      records.try_emplace({row.name, row.pass, step}, &row.plans[step]);
  }
  return records;
}

}  // namespace

Shape chunks_of(const Pin& pin, const Shape& extents) {
  for (const Shape* numbers : {&pin.splits, &pin.chunks}) {
    require(numbers->empty() || numbers->size() == extents.size(),
            "its space is {}, which needs {} numbers", to_string(extents), extents.size());
    require(std::ranges::all_of(
                *numbers, [](int64_t number) { return number > 0 && number <= kMaxElements; }),
            "splits and chunks are from 1 to 2^40");
  }
  require(!pin.splits.empty() || !pin.chunks.empty(), "it has neither splits nor chunks");
  Shape chunks;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    chunks.push_back(pin.chunks.empty() ? ceil_div(extents[axis], pin.splits[axis])
                                        : std::min(pin.chunks[axis], extents[axis]));
    if (!pin.splits.empty() && pin.splits[axis] < ceil_div(extents[axis], chunks[axis])) {
      refuse("{} chunks of {} do not cover the {} points of axis i{}", pin.splits[axis],
             chunks[axis], extents[axis], axis);
    }
  }
  return chunks;
}

void require_followed(const Pins& pins, const Program& program) {
  const auto records = records_of(program);
  for (const auto& [step, pin] : pins) {
    const auto found = records.find(step);
    require(found != records.end(),
            "a plan is pinned for {} step {} of {}, which the program does not have",
            name_of(step.pass), step.step, step.op);
    const PlanRecord& record = *found->second;
    require(
        record.chosen.form == pin.form && record.chosen.chunks == chunks_of(pin, record.extents),
        "the plan pinned for {} cannot be followed: the step writes a variable, and takes its "
        "layout. Remove this plan, or pin the variable's first reader",
        step.op);
  }
}

Pins read_plans(const std::filesystem::path& path) {
  const YamlFile file = YamlFile::read(path, kMostMebibytes);
  Pins pins;
  std::string place = file.name;
  try {
    require_keys(file.root, {"format", "plans"});
    require(!file.root["format"] || file.root["format"].as<int>() == kFormat,
            "this release reads plan files of format {}", kFormat);
    require(file.root["plans"] && file.root["plans"].IsSequence(), "expected a list under 'plans'");
    for (const YAML::Node& node : file.root["plans"]) {
      place = file.place_of(node);
      add_pin(pins, node);
    }
  } catch (const InputError& error) {
    refuse("{}: {}", place, error.what());
  } catch (const YAML::Exception&) {
    refuse(
        "{}: op, pass and form take text; step takes a whole number; splits and chunks take lists "
        "of them",
        place);
  }
  return pins;
}

std::string plans_to_yaml(const Program& program) {
  const auto records = records_of(program);
  YAML::Emitter out;
  out << YAML::BeginMap << "format" << kFormat << "plans" << YAML::BeginSeq;
  for (const Row& row : program.rows) {
    for (int64_t step = 0; step < std::ssize(row.plans); ++step) {
      const PlanRecord& record = row.plans[step];
      if (records.at({row.name, row.pass, step}) != &record) continue;
      Shape splits;
      for (size_t axis = 0; axis < std::min(record.extents.size(), record.chosen.chunks.size());
           ++axis) {
        splits.push_back(
            ceil_div(record.extents[axis], std::max<int64_t>(1, record.chosen.chunks[axis])));
      }
      out << YAML::BeginMap << "op" << YAML::DoubleQuoted << row.name << "pass"
          << std::string(name_of(row.pass)) << "step" << step << "form" << record.chosen.form
          << "extents" << YAML::Flow << record.extents << "splits" << YAML::Flow << splits
          << "chunks" << YAML::Flow << record.chosen.chunks << YAML::EndMap;
    }
  }
  out << YAML::EndSeq << YAML::EndMap;
  return std::string(out.c_str()) + '\n';
}

}  // namespace quiltsim
