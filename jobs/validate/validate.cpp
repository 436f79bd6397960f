#include "jobs/validate/validate.h"

#include <nlohmann/json.hpp>

#include "jobs/job_files.h"
#include "jobs/thread_limit.h"
#include "target/atomic_file.h"

namespace quiltsim {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const std::vector<Agreement>& agreements) {
  Json json;
  for (const Agreement& agreement : agreements) {
    Json worst = Json::array();
    for (const auto& [name, pass, cycles, reference] : agreement.worst) {
      worst.push_back({{"name", name},
                       {"pass", name_of(pass)},
                       {"cycles", cycles},
                       {"reference_cycles", reference}});
    }
    json[agreement.key] = {{"cycles", agreement.cycles},
                           {"reference_cycles", agreement.reference},
                           {"error", agreement.error()},
                           {"error_by_op", agreement.error_by_op()},
                           {"worst", worst}};
  }
  return json;
}

Json json_of(const Regret& regret) {
  Json gains = Json::array();
  for (const auto& [step, cycles] : regret.gains) {
    gains.push_back({{"name", step.op}, {"step", step.step}, {"cycles", cycles}});
  }
  return {{"cycles", regret.cycles},
          {"regret", regret.of_best_change()},
          {"summed_regret", regret.of_all_changes()},
          {"steps", regret.steps},
          {"tried", regret.tried},
          {"not_run", regret.not_run},
          {"gains", gains}};
}

Json json_of(const std::vector<SiliconFigure>& figures) {
  Json list = Json::array();
  for (const SiliconFigure& figure : figures) {
    list.push_back({{"what", figure.what},
                    {"machine", figure.machine},
                    {"unit", figure.unit},
                    {"measured", figure.measured},
                    {"simulated", figure.simulated},
                    {"error", figure.error()},
                    {"source", figure.source},
                    {"sets", figure.sets}});
  }
  return {{"figures", list}};
}

Validation check_link(Command link, const Job& job) {
  if (link == Command::Estimates) return compare_estimates(job);
  if (link == Command::Regret) return measure_regret(job);
  if (link == Command::Stepped) return compare_fidelities(job);
  ensure(link == Command::Silicon, "{} is not a link", name_of(link));
  return compare_with_silicon(job.model);
}

}  // namespace

Validation validate(Command link, const Job& job) {
  require(link == Command::Silicon || !job.model.empty(), "{} needs a model", name_of(link));
  check_files(job);
  const ThreadLimit limit(job.threads);
  Validation validation = check_link(link, job);
  const std::filesystem::path& json = job.reporting.paths.json;
  if (!json.empty()) write_file(json, to_json(validation));
  return validation;
}

std::string describe(const Validation& validation) {
  return std::visit([](const auto& found) { return describe(found); }, validation);
}

std::string to_json(const Validation& validation) {
  Json json = {{"format", 1}};
  json.update(std::visit([](const auto& found) { return json_of(found); }, validation));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace quiltsim
