#include <algorithm>
#include <nlohmann/json.hpp>

#include "jobs/results/bottleneck.h"
#include "jobs/results/energy.h"
#include "jobs/results/generation.h"
#include "jobs/results/op_table.h"
#include "jobs/results/peak_memory.h"
#include "jobs/results/training.h"
#include "jobs/results/writers.h"
#include "target/machine_keys.h"

namespace quiltsim {
namespace {

using Json = nlohmann::ordered_json;

template <typename... Cases>
Json json_of(const std::variant<Cases...>& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Json json_of(std::optional<int64_t> value) { return value ? Json(*value) : Json(); }

Json json_of(const Machine& machine) {
  Json json;
  for (MachineSetting& setting : settings_of(machine)) {
    std::ranges::replace(setting.key, '.', '/');
    json[Json::json_pointer('/' + setting.key)] = json_of(setting.value);
  }
  return json;
}

Json json_of(const Breakdown& breakdown) {
  Json json = {{"total", breakdown.total()}};
  for (const auto& [name, amount] : breakdown.parts) json[std::string(name)] = amount;
  return json;
}

Json json_of(const Invocation& invocation) {
  return {{"model_path", invocation.model_path},
          {"options", invocation.options},
          {"command", invocation.command},
          {"from_memory", invocation.from_memory}};
}

Json memory_json(const Program& program) {
  const MemoryUse& memory = fullest_memory(program);
  Json largest = Json::array();
  for (const auto& [name, bytes, resident] : memory.largest) {
    largest.push_back({{"name", name}, {"bytes", bytes}});
  }
  Json parts = Json::array();
  for (const auto& [name, kind, bytes] : parts_at_peak(memory)) {
    parts.push_back({{"name", name}, {"kind", kind}, {"bytes", bytes}});
  }
  return {{"peak_tile_bytes", memory.peak()},
          {"fullest_tile", memory.fullest_tile},
          {"resident_bytes", memory.resident_bytes},
          {"live_bytes", memory.live_bytes},
          {"bank_padding_bytes", memory.bank_padding_bytes},
          {"peak_code_bytes", memory.code_bytes.empty() ? 0 : std::ranges::max(memory.code_bytes)},
          {"largest", largest},
          {"at_peak", parts}};
}

Json recompute_json(const Results& results) {
  const std::vector<Segment> segments = segments_of(results.program, results.timing);
  Json list = Json::array();
  for (const Segment& segment : segments) {
    list.push_back({{"ops", segment.nodes}, {"cycles", segment.cycles}});
  }
  const Segment total = joined(segments);
  const TrainingFacts& training = results.program.training;
  return {{"ops", total.nodes.size()},
          {"segments", segments.size()},
          {"added_cycles", total.cycles},
          {"saved_bytes", training.steps == 0 ? Json(0) : json_of(training.saved_bytes)},
          {"unstashed_bytes", training.unstashed_bytes},
          {"stashed_bytes", training.stashed_bytes},
          {"segment_list", list}};
}

Json json_of(const std::vector<TensorNote>& notes) {
  Json list = Json::array();
  for (const auto& [name, reason] : notes) list.push_back({{"name", name}, {"reason", reason}});
  return list;
}

Json first_nan_json(const Results& results) {
  const std::optional<NanOrigin>& origin = results.values.first_nan;
  if (!origin) return {};
  const Row& row = results.program.rows[origin->row];
  return {{"result", results.program.streams[origin->result].name},
          {"op", row.name},
          {"kind", row.kind},
          {"pass", name_of(row.pass)},
          {"fused", row.fused}};
}

Json training_json(const Results& results) {
  const TrainingFacts& training = results.program.training;
  return {{"steps", training.steps},
          {"loss_scale", training.loss_scale},
          {"trained_elements", training.trained_elements},
          {"trained", training.trained},
          {"frozen", json_of(training.frozen)},
          {"guesses", json_of(training.guesses)},
          {"skipped_steps", json_of(skipped_steps(results.values))}};
}

Json scaling_json(const Results& results) {
  const Program& program = results.program;
  Json stages = Json::array();
  for (const ChipProgram& chip : program.chips) {
    stages.push_back({{"phases", chip.phases},
                      {"io_tiles", chip.io_tiles},
                      {"peak_tile_bytes", chip.memory.peak()}});
  }
  Json json = {{"replicas", program.replicas},
               {"micro_batches", program.micro_batches},
               {"stages", stages},
               {"idle_chips", results.machine.chips - program.chip_count()}};
  if (results.timing)
    json.update({{"bubble", bubble(*results.timing)}, {"idle_cycles", results.timing->idle}});
  return json;
}

Json json_of(const PhaseFigures& phase) {
  Json curve = Json::array();
  for (const auto& [context, seconds] : phase.curve)
    curve.push_back({{"context", context}, {"seconds", seconds}});
  return {{"seconds", phase.seconds},
          {"energy_joules", phase.joules},
          {"flops", phase.flops},
          {"memory_roofline_share", phase.memory_share},
          {"compute_roofline_share", phase.compute_share},
          {"remote_bytes",
           {{"total", phase.remote_bytes},
            {"weights", phase.weight_bytes},
            {"cache", phase.cache_bytes},
            {"activations", phase.activation_bytes}}},
          {"exchanged_bytes", phase.exchanged_bytes},
          {"by_context", curve}};
}

Json generation_json(const Results& results) {
  const Generation& generation = *results.generation;
  Json json = {{"batch", generation.batch},
               {"prompt_tokens", generation.prompt_tokens},
               {"new_tokens", generation.new_tokens},
               {"chunk_tokens", generation.chunk},
               {"weight_bytes", generation.weight_bytes},
               {"resident_weight_bytes", generation.resident_weight_bytes},
               {"cache_bytes", generation.cache_bytes},
               {"resident_cache_bytes", generation.cache_is_resident ? generation.cache_bytes : 0}};
  if (!results.timing) return json;
  const auto [prefill, decode] = generation_figures(results);
  const auto batch = static_cast<double>(generation.batch);
  json.update({{"first_token_seconds", prefill.seconds},
               {"seconds_per_token", decode ? Json(decode->seconds) : Json()},
               {"tokens_per_second", decode ? Json(batch / decode->seconds) : Json()},
               {"joules_per_token", decode ? Json(decode->joules / batch) : Json()},
               {"remote_bytes_per_token", decode ? Json(decode->remote_bytes) : Json()},
               {"prefill", json_of(prefill)},
               {"decode", decode ? json_of(*decode) : Json()}});
  return json;
}

Json ops_json(const Results& results) {
  Json ops = Json::array();
  for (const auto& [name, cells] : op_table(results).columns) {
    for (size_t k = 0; k < cells.size(); ++k) ops[k][name] = json_of(cells[k]);
  }
  return ops;
}

void add_timing(const Results& results, Json& json) {
  const Timing& timing = *results.timing;
  const CycleSplit split = total_split(timing);
  json["cycles"].update({{"simulated", timing.cycles},
                         {"compute", split.compute},
                         {"exchange", split.exchange},
                         {"sync", split.sync},
                         {"off_chip", split.off_chip},
                         {"remote", split.remote},
                         {"link", split.link},
                         {"load", timing.load_cycles}});
  json["fidelity"] = results.options.fidelity == Fidelity::Fast ? "fast" : "cycle";
  json["values"] = results.options.values;
  json["seconds"] = seconds(results);
  json["samples_per_second"] = results.program.samples / seconds(results);
  json["utilisation"] = utilisation(results);
  json["bottleneck"] = bottleneck(split);
  const Breakdown energy = energy_joules(results.machine, timing);
  json["energy_joules"] = json_of(energy);
  json["power_watts"] = energy.total() / seconds(results);
  json["relative_voltage"] = relative_voltage(results.machine);
  json["off_chip"] = {{"transfers", timing.off_chip_transfers}, {"steps", timing.off_chip_steps}};
  for (const auto& [name, count] : activity_counters()) {
    json["activity"][std::string(name)] = timing.activity.*count;
  }
}

}  // namespace

std::string json_text(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_json(const Machine& machine) {
  return json_of(machine).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_json(const Invocation& invocation) {
  return json_of(invocation).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_json(const Results& results, bool with_files) {
  Json json = {{"format", 1},
               {"model", results.model},
               {"invocation", json_of(results.invocation)},
               {"samples", results.program.samples},
               {"machine", json_of(results.machine)},
               {"cycles", {{"estimated", results.program.estimated_cycles}}}};
  if (results.timing) add_timing(results, json);
  json["area_mm2"] = json_of(area_mm2(results.machine));
  json["memory"] = memory_json(results.program);
  json["scaling"] = scaling_json(results);
  json["recompute"] = recompute_json(results);
  if (results.program.training.steps > 0) json["training"] = training_json(results);
  if (results.generation) json["generation"] = generation_json(results);
  json["ops"] = ops_json(results);
  for (const auto& [name, kind, error, growth] : results.errors)
    json["errors"].push_back(
        {{"name", name}, {"kind", kind}, {"error", error}, {"growth", growth}});
  if (!results.notices.empty()) json["notices"] = results.notices;
  json["losses"] = results.losses;
  json["first_nan"] = first_nan_json(results);
  json["files"] = Json::object();
  for (size_t k = 0; with_files && k < results.tensors.size(); ++k) {
    json["files"][results.tensors[k].name] = tensor_file_name(k);
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace quiltsim
