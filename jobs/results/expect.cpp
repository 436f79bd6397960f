#include "jobs/results/expect.h"

#include <algorithm>
#include <cmath>

#include "compiler/onnx/tensor_file.h"
#include "jobs/input_files.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

/// Narrower types are the model's own codes, or a choice whose error the user must bound.
double default_tolerance(const Program& program) {
  const std::set<DType> types = program.number_types();
  return types.contains(DType::BF16) ? 1e-1 : types.contains(DType::F16) ? 2e-2 : 1e-4;
}

double difference(double got, double wanted) {
  if (got == wanted || (std::isnan(got) && std::isnan(wanted))) return 0;
  return std::isfinite(got - wanted) ? std::abs(got - wanted) : INFINITY;
}

/// Rounding errors follow the size of the terms of a sum, so a result near zero may err as much as
/// its neighbours. Masks must not count among those.
double typical_magnitude(const std::vector<double>& values) {
  double sum = 0, count = 0;
  for (const double value : values) {
    if (!(std::abs(value) < kSmallestMask)) continue;
    sum += value * value;
    ++count;
  }
  return count == 0 ? 0 : std::sqrt(sum / count);
}

}  // namespace

Comparison compare(const NamedTensor& result, const Tensor& expected, double tolerance) {
  const auto verdict = [&](bool matches, const std::string& detail) {
    return Comparison{matches, fmt::format("{} {}: {}\n", printable(result.name),
                                           matches ? "matches" : "DIFFERS", detail)};
  };
  if (result.value.shape != expected.shape) {
    return verdict(false, fmt::format("shape {}, expected {}", to_string(result.value.shape),
                                      to_string(expected.shape)));
  }
  const bool exact = !is_float(result.value.type);
  const bool integers = exact && !is_float(expected.type);
  const std::vector<double> got = result.value.reals();
  const std::vector<double> wanted = expected.reals();
  const double typical = typical_magnitude(wanted);
  double worst = 0, allowed = exact ? 0 : tolerance * typical, worst_ratio = 0;
  size_t worst_at = 0;
  for (size_t k = 0; k < got.size(); ++k) {
    double error = difference(got[k], wanted[k]);
    // Doubles cannot tell all 64-bit integers apart.
    if (integers && result.value.at(k) != expected.at(k)) error = std::max(error, 1.0);
    const double limit =
        exact || !std::isfinite(wanted[k]) ? 0 : tolerance * (std::abs(wanted[k]) + typical);
    const double ratio = error == 0 ? 0 : error / limit;
    if (std::pair(ratio, error) > std::pair(worst_ratio, worst)) {
      std::tie(worst_ratio, worst, allowed, worst_at) = std::tuple(ratio, error, limit, k);
    }
  }
  const std::string errors = fmt::format("worst error {:.2g}, allowed {:.2g}", worst, allowed);
  if (worst <= allowed) return verdict(true, errors);
  return verdict(false, fmt::format("{}; element {} is {:.7g}, expected {:.7g}", errors, worst_at,
                                    got[worst_at], wanted[worst_at]));
}

Comparison compare(const Results& results, const std::filesystem::path& folder,
                   std::optional<double> tolerance) {
  const double share = tolerance.value_or(default_tolerance(results.program));
  const TensorFolder files(folder);
  Comparison all;
  bool any = false;
  for (size_t k = 0; k < results.tensors.size(); ++k) {
    const NamedTensor& result = results.tensors[k];
    const auto path = files.find(result.name, "output", k);
    if (!path) {
      all.text += fmt::format("{} was not compared: it has no file\n", printable(result.name));
      continue;
    }
    const Comparison one = compare(result, read_tensor(*path), share);
    all.matches &= one.matches;
    all.text += one.text;
    any = true;
  }
  require(any, "{} holds no expected result, such as output_0.pb", folder.string());
  return all;
}

}  // namespace quiltsim
