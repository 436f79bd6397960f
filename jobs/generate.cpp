#include "jobs/generate.h"

#include <algorithm>

#include "compiler/driver/compile_generation.h"
#include "jobs/batches.h"
#include "jobs/prepare.h"
#include "jobs/results/generation.h"
#include "jobs/thread_limit.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultPromptTokens = 128;

std::optional<Tensor> read_prompt(const Job& job) {
  const std::string name(kPromptInput);
  NamedTensors given = read_inputs(job.inputs, {name});
  if (given.empty()) return {};
  Tensor prompt = std::move(given.at(name));
  if (prompt.shape.size() == 1) prompt.shape.insert(prompt.shape.begin(), 1);
  require(prompt.shape.size() == 2 && prompt.size() > 0 && prompt.type != DType::Bool,
          "the prompt must be token ids of shape [batch, tokens], but is {}{}",
          name_of(prompt.type), to_string(prompt.shape));
  return as_declared(name, prompt, DType::I64);
}

GenerationRequest request_of(const Job& job, const std::optional<Tensor>& prompt) {
  const auto& [batch, tokens, new_tokens, cache] = job.generation;
  const Shape shape =
      prompt ? prompt->shape : Shape{batch.value_or(1), tokens.value_or(kDefaultPromptTokens)};
  require(batch.value_or(shape[0]) == shape[0] && tokens.value_or(shape[1]) == shape[1],
          "--batch and --prompt-tokens must agree with the prompt's shape, {}", to_string(shape));
  const Reporting& reporting = job.reporting;
  const bool gives_logits = !reporting.paths.outputs.empty() || !reporting.expect.empty();
  require(prompt || !gives_logits, "--outputs and --expect need --prompt");
  return {shape[0], shape[1], new_tokens, gives_logits, job.types, cache};
}

std::unique_ptr<Decoder> decoder_of(const Job& job, int64_t context, bool with_weights) {
  std::error_code error;
  if (job.onnx || !fs::is_directory(job.model, error)) {
    require(!is_compiled(job), "generate takes a model, but {} is a program", job.model.string());
    return onnx_decoder(model_of(job), context, job.dims);
  }
  require(job.dims.empty(), "--dim is for an ONNX model");
  return folder_decoder(job.model, context, with_weights);
}

void require_known_tokens(const Tensor& prompt, int64_t vocabulary) {
  for (const int64_t token : prompt.integers()) {
    require(token >= 0 && token < vocabulary,
            "the prompt has the token id {}, but the model's go from 0 to {}", token,
            vocabulary - 1);
  }
}

StreamTensors chunks_of(const Tensor& prompt, const Program& program) {
  const auto stream = std::ranges::find(program.streams, kPromptStream, &Stream::name);
  const int64_t length = prompt.shape[1], chunk = stream->shape[1];
  std::vector<Tensor> chunks(ceil_div(length, chunk), {stream->host_type, stream->shape});
  for (int64_t k = 0; k < prompt.size(); ++k)
    chunks[k % length / chunk].set(k / length * chunk + k % length % chunk, prompt.at(k));
  return {{StreamId(stream - program.streams.begin()), std::move(chunks)}};
}

/// Joins what the prompt's pass and each decode step gave.
std::vector<NamedTensor> generated(const Results& results) {
  std::vector<NamedTensor> tensors;
  for (const std::string_view name : {kTokenStream, kLogitStream}) {
    std::vector<Tensor> steps;
    for (const auto& [id, stored] : results.values.stored) {
      if (results.program.streams[id].name == name)
        steps.insert(steps.end(), stored.begin(), stored.end());
    }
    if (!steps.empty()) tensors.push_back({std::string(name), join_batches(steps, 1)});
  }
  return tensors;
}

std::string name_of_model(const fs::path& model) {
  const fs::path whole = fs::absolute(model).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

}  // namespace

void generate(const Job& job, RunResult& result) {
  // A study may vary a setting for the sake of its other models.
  for (const auto& [setting, value] : job.given)
    require(setting->commands.contains(Command::Generate), "generate takes no --{}", setting->name);
  check_reporting(job);
  const ThreadLimit limit(job.threads);
  const Machine machine = machine_of(job);
  const std::optional<Tensor> prompt = read_prompt(job);
  const GenerationRequest request = request_of(job, prompt);
  const bool values = prompt && !job.plan_only;
  const std::unique_ptr<Decoder> decoder = decoder_of(job, request.context(), values);
  if (prompt) require_known_tokens(*prompt, decoder->facts().vocabulary);

  auto [program, chunk, bytes, cache_is_resident] =
      compile_generation(*decoder, request, machine, compile_options(job));
  require_followed(job.compile.pins, program);
  program.output_names = {std::string(kTokenStream), std::string(kLogitStream)};
  Results& results = result.results = {name_of_model(job.model), std::move(program), machine,
                                       simulate_options(job)};
  results.options.values = values;
  results.options.marks_host_copies = true;
  results.invocation = invocation_of(Command::Generate, job, machine);
  results.notices = decoder->facts().notices;
  results.generation = std::make_shared<const Generation>(
      Generation{request.batch, request.prompt_tokens, request.new_tokens, chunk, bytes.weights,
                 bytes.resident_weights, bytes.cache, cache_is_resident});
  simulate_or_report_memory(job, values ? chunks_of(*prompt, results.program) : StreamTensors(),
                            results);
  results.tensors = generated(results);
  report(job, result);
}

RunResult generate(const Job& job) {
  RunResult result;
  generate(job, result);
  return result;
}

}  // namespace quiltsim
