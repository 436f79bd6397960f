#include "jobs/results/writers.h"

#include "compiler/onnx/tensor_file.h"
#include "compiler/plan/pin.h"
#include "jobs/report/report.h"
#include "jobs/results/file_batch.h"

namespace quiltsim {

void make_outputs_folder(const ResultPaths& paths) {
  if (paths.outputs.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(paths.outputs, error);
  require(!error, "cannot make the folder {}: {}", paths.outputs.string(), error.message());
}

void write_results(const Results& results, const ResultPaths& paths, const std::string& baseline) {
  FileBatch files;
  const bool with_files = !paths.outputs.empty() && results.timing;
  make_outputs_folder(paths);
  if (with_files) {
    for (size_t k = 0; k < results.tensors.size(); ++k) {
      files.stage(paths.outputs / tensor_file_name(k), to_npy(results.tensors[k].value));
    }
  }
  if (!paths.csv.empty()) files.stage(paths.csv, to_csv(results));
  if (!paths.plans.empty()) files.stage(paths.plans, plans_to_yaml(results.program));
  if (!paths.json.empty()) files.stage(paths.json, to_json(results, with_files));
  if (!paths.report.empty()) files.stage(paths.report, to_html(results, baseline));
  if (!paths.trace.empty() && results.timing) files.stage(paths.trace, to_trace(results));
  files.commit();
}

}  // namespace quiltsim
