#include "jobs/calibrate/fit_page.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "jobs/report/page.h"
#include "jobs/results/writers.h"

namespace quiltsim {
namespace {

using Json = nlohmann::json;

Json key_json(std::string_view key, double before, double after, const std::string& verdict) {
  return {{"key", key}, {"before", before}, {"after", after}, {"verdict", verdict}};
}

std::string page_of(Json json, const std::vector<FittedRow>& rows, const Invocation& invocation) {
  for (const auto& [name, measured, before, after, in_seconds] : rows) {
    json["rows"].push_back({{"name", name},
                            {"measured", measured},
                            {"before", before},
                            {"after", after},
                            {"in_seconds", in_seconds}});
  }
  json["invocation"] = Json::parse(to_json(invocation));
  return web_page({"calibration.js"}, json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

std::string to_html(const MachineFit& fit, const Invocation& invocation) {
  Json json = {{"machine", fit.machine.name},
               {"clock_hz", fit.machine.clock_hz},
               {"combinations", fit.certainty.combinations}};
  for (size_t k = 0; k < fit.keys.size(); ++k) {
    const Unknown& key = fit.keys[k];
    json["keys"].push_back(key_json(key.key, key.first, key.value, verdict_on(fit, k)));
  }
  for (const auto& [benchmark, size, keys] : fit.certainty.advice) {
    json["advice"].push_back({{"benchmark", benchmark}, {"size", size}, {"keys", keys}});
  }
  return page_of(std::move(json), fit.rows, invocation);
}

std::string to_html(const CostFit& fit, const CostSamples& samples, const Invocation& invocation) {
  const CostModel defaults;
  Json json;
  for (size_t k = 0; k < kFeatures; ++k) {
    const auto feature = static_cast<Feature>(k);
    const bool kept = std::ranges::count(fit.undetermined, feature) > 0;
    json["keys"].push_back(key_json(name_of(feature), defaults.coefficients[feature],
                                    fit.costs.coefficients[feature],
                                    kept ? "not determined, so kept" : "within 10%"));
  }
  std::vector<FittedRow> rows;
  for (const auto& [features, cycles] : samples.held_out) {
    rows.push_back({fmt::format("op {}", rows.size() + 1), cycles, defaults.cycles(features),
                    fit.costs.cycles(features)});
  }
  return page_of(std::move(json), rows, invocation);
}

}  // namespace quiltsim
