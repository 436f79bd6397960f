#include "jobs/sweep/files.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "jobs/report/page.h"
#include "jobs/settings/invocation.h"
#include "target/atomic_file.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

Json json_of(const SweepTable& table) {
  const Overloaded convert = {[](std::monostate) { return Json(); },
                              [](const auto& held) { return Json(held); }};
  Json rows = Json::array();
  for (const auto& cells : table.cells()) {
    Json& row = rows.emplace_back(Json::array());
    for (const SweepTable::Cell& cell : cells) row.push_back(std::visit(convert, cell));
  }
  return {{"columns", table.columns()}, {"rows", std::move(rows)}};
}

Json json_of(const StudyModel& model) {
  Point point = {&model};
  point.add(model.settings);
  return {{"name", model.name}, {"weight", model.weight}, {"arguments", point.arguments()}};
}

std::string to_html(const Study& study, const SweepTables& tables) {
  Json json = {{"study", study.name},
               {"axes", study.varied_keys},
               {"limits", study.limits},
               {"points", json_of(tables.points)},
               {"designs", json_of(tables.designs)},
               {"sensitivity", json_of(tables.sensitivity)}};
  for (const StudyModel& model : study.models) json["models"].push_back(json_of(model));
  if (!study.file.empty())
    json["command"] = command_line({"sweep", study.file, "--output=" + study.name});
  if (!study.fill.empty()) json["fill"] = study.fill[0][0].key;
  if (study.objective) json["objective"] = name_of(*study.objective);
  if (study.search)
    json["search"] = {{"budget", study.search->budget}, {"seed", study.search->seed}};
  if (study.sensitivity) json["step"] = study.sensitivity->step;
  return web_page({"sweep.js"}, json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

/// A file of that name may also be the user's own.
void remove_if_ours(const fs::path& file) {
  std::string header;
  if (fs::is_regular_file(file)) std::getline(std::ifstream(file), header);
  if (header.find("status,objective") != header.npos && header.ends_with(",message,command"))
    fs::remove(file);
}

}  // namespace

std::vector<std::string> sweep_file_names(const Study& study) {
  std::vector<std::string> names = {"results.csv", "pareto.csv", "report.html"};
  if (study.objective) names.emplace_back("designs.csv");
  if (study.sensitivity) names.emplace_back("sensitivity.csv");
  return names;
}

void write_sweep_files(const Study& study, const SweepTables& tables, const fs::path& folder) {
  std::deque<AtomicFile> files;
  files.emplace_back(folder / "results.csv").write(tables.points.csv());
  files.emplace_back(folder / "pareto.csv").write(tables.points.csv("pareto"));
  files.emplace_back(folder / "report.html").write(to_html(study, tables));
  if (study.objective) files.emplace_back(folder / "designs.csv").write(tables.designs.csv());
  if (study.sensitivity)
    files.emplace_back(folder / "sensitivity.csv").write(tables.sensitivity.csv());
  for (AtomicFile& file : files) file.close();
  for (AtomicFile& file : files) file.commit();
  if (!study.objective) remove_if_ours(folder / "designs.csv");
  if (!study.sensitivity) remove_if_ours(folder / "sensitivity.csv");
}

}  // namespace quiltsim
