// quiltsim._core: the job layer, as plainly as Python can call it. _core.pyi describes it.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings/background.h"
#include "jobs/calibrate/calibrate.h"
#include "jobs/compile.h"
#include "jobs/failure.h"
#include "jobs/generate.h"
#include "jobs/report/report.h"
#include "jobs/sweep/sweep.h"
#include "jobs/traffic/traffic.h"
#include "jobs/train.h"
#include "jobs/validate/validate.h"
#include "target/machine_file.h"
#include "target/machine_keys.h"

namespace quiltsim::python {
namespace {

namespace py = pybind11;
using namespace py::literals;
using Text = const std::string&;

/// A model's names need not be UTF-8.
py::str text_of(std::string_view text) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

Tensor tensor_of(Text code, const Shape& shape, const py::buffer& bytes) {
  const std::optional<DType> type = find_type(code, &NumberType::numpy_code);
  require(type.has_value(), "arrays of NumPy's type '{}' are not supported", code);
  Tensor tensor(*type, shape);
  const py::buffer_info view = bytes.request();
  ensure(view.size * view.itemsize == std::ssize(tensor.bytes), "an array has the wrong size");
  std::copy_n(static_cast<const std::byte*>(view.ptr), tensor.bytes.size(), tensor.bytes.begin());
  return tensor;
}

py::tuple array_of(const Tensor& tensor) {
  return py::make_tuple(
      traits(tensor.type).numpy_code, tensor.shape,
      py::bytearray(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()));
}

template <typename Tensors>
py::dict arrays_of(const Tensors& tensors) {
  py::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[text_of(name)] = array_of(tensor);
  return arrays;
}

py::list rows_of(const SweepTable& table) {
  py::list rows;
  for (const auto& cells : table.cells()) {
    py::dict row;
    for (size_t k = 0; k < cells.size(); ++k) {
      const auto* text = std::get_if<std::string>(&cells[k]);
      row[text_of(table.columns()[k])] = text ? py::object(text_of(*text)) : py::cast(cells[k]);
    }
    rows.append(row);
  }
  return rows;
}

/// A job that is being put together. Performing it uses it up.
struct Request {
  Command command = Command::Run;
  Job job;
  std::optional<std::string> model_bytes;
};

template <typename Work>
auto perform(Request& given, const py::object& show, Work work) {
  using Result = std::invoke_result_t<Work, Command, Job&>;
  const auto request = std::make_shared<Request>(std::move(given));
  const auto result = std::make_shared<std::optional<Result>>();
  in_background(
      [request, result, work](const Progress& progress) {
        Job& job = request->job;
        job.progress = progress;
        if (request->model_bytes) job.onnx.emplace(job.model, std::move(*request->model_bytes));
        result->emplace(work(request->command, job));
      },
      show);
  return std::move(**result);
}

void bind_errors(py::module_& module) {
  const auto declare = [&](const char* name, const char* doc, PyObject* base) {
    PyObject* const type =
        PyErr_NewExceptionWithDoc(fmt::format("quiltsim.{}", name).c_str(), doc, base, nullptr);
    module.attr(name) = py::handle(type);
    return type;
  };
  // In the order of Failure::Kind.
  static const std::array types = {
      declare("InputError", "A model, a keyword or an array is malformed or unsupported.",
              PyExc_ValueError),
      declare("DoesNotFit", "The program needs more of the machine than there is.",
              PyExc_RuntimeError),
      declare("InternalError", "A bug in quiltsim.", PyExc_RuntimeError)};
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const py::builtin_exception&) {
      throw;
    } catch (const std::exception& error) {
      const auto [kind, message] = failure_of(error);
      PyErr_SetObject(types.at(static_cast<size_t>(kind)), text_of(message).ptr());
    }
  });
}

py::dict row_of(const Setting& setting) {
  constexpr std::array kTypes = {"flag",  "switch", "integer", "number",    "choice",
                                 "mixed", "text",   "machine", "read path", "written path"};
  constexpr std::array kArities = {"one", "list", "map"};
  std::vector<std::string> commands;
  for (const Command command : setting.commands) commands.push_back(name_of(command));
  return py::dict("name"_a = setting.name, "key"_a = setting.key(), "keyword"_a = setting.keyword(),
                  "type"_a = kTypes.at(static_cast<size_t>(setting.type)),
                  "arity"_a = kArities.at(static_cast<size_t>(setting.arity)),
                  "letter"_a = setting.letter ? std::string(1, setting.letter) : "",
                  "placeholder"_a = setting.placeholder, "default"_a = setting.fallback,
                  "help"_a = setting.help, "topic"_a = title_of(setting.topic),
                  "in_studies"_a = setting.in_studies, "commands"_a = commands);
}

void bind_settings(py::module_& module) {
  module.def("settings", [] {
    py::list rows;
    for (const Setting& setting : setting_table()) rows.append(row_of(setting));
    return rows;
  });
  py::class_<Machine>(module, "Machine")
      .def(py::init(&load_machine))
      .def("yaml", [](const Machine& machine) { return to_yaml(machine); })
      .def("keys", [](const Machine& machine) {
        py::dict keys;
        for (const auto& [key, value] : settings_of(machine)) keys[text_of(key)] = py::cast(value);
        return keys;
      });
}

void bind_request(py::module_& module) {
  py::class_<Tensor>(module, "Tensor")
      .def(py::init(&tensor_of))
      .def("widened",
           [](const Tensor& tensor) { return array_of(convert(tensor, numpy_type(tensor.type))); });
  py::class_<Request>(module, "Request")
      .def(py::init([](Text command) { return Request{command_named(command)}; }))
      .def_static("for_link", [](Text link) { return Request{link_named(link)}; })
      .def("setting",
           [](const Request& request, Text keyword) {
             return row_of(setting_for(settings_for(request.command), keyword));
           })
      .def("apply",
           [](Request& request, const Keywords& keywords) {
             apply_keywords(settings_for(request.command), keywords, request.job);
           })
      .def("set_model",
           [](Request& request, Text path, std::optional<std::string> bytes) {
             request.job.model = path;
             request.model_bytes = std::move(bytes);
           })
      .def("set_machine",
           [](Request& request, const Machine& machine) { request.job.loaded_machine = machine; })
      .def("set_input",
           [](Request& request, Text name, Tensor& tensor) {
             request.job.inputs.tensors[name] = std::move(tensor);
           })
      .def("add_input",
           [](Request& request, Tensor& tensor) {
             request.job.inputs.in_order.push_back(std::move(tensor));
           })
      .def("set_labels",
           [](Request& request, Tensor& tensor) { request.job.labels.tensor = std::move(tensor); })
      .def("set_study",
           [](Request& request, Text path, std::optional<std::string> text, Text command) {
             request.job.sweep.study = path;
             request.job.sweep.text = std::move(text);
             request.job.sweep.command = command;
           });
}

void bind_results(py::module_& module) {
  using Run = const RunResult&;
  py::class_<RunResult>(module, "RunResult")
      .def("json", [](Run run) { return to_json(run.results, false); })
      .def("html", [](Run run) { return text_of(to_html(run.results, "")); })
      .def("summary", [](Run run) { return text_of(describe(run)); })
      .def("outputs", [](Run run) { return arrays_of(run.results.tensors); })
      .def("weights", [](Run run) { return arrays_of(run.weights); })
      .def("matches", [](Run run) {
        return run.comparison ? std::optional(run.comparison->matches) : std::nullopt;
      });
  using Program = const Executable&;
  py::class_<Executable>(module, "Executable")
      .def("json", [](Program program) { return to_json(program.results(), false); })
      .def("summary", [](Program program) { return text_of(summary(program.results())); })
      .def("listing", [](Program program) { return text_of(listing(program.results().program)); })
      .def("save", [](Program program, Text path) { program.save(path); })
      .def("request", [](Program program) { return Request{Command::Run, program.job()}; });
}

void bind_commands(py::module_& module) {
  using Show = const py::object&;
  module.def("simulate", [](Request& request, Show show) {
    return perform(request, show, [](Command command, Job& job) {
      job.simulate.timeline_slices = kReportSlices;
      if (command == Command::Generate) return generate(job);
      return command == Command::Train ? train(job) : run(job);
    });
  });
  module.def("compile", [](Request& request, Show show) {
    return perform(request, show, [](Command, const Job& job) { return compile(job); });
  });
  module.def("load", [](Request& request, Show show) {
    return perform(request, show, [](Command, const Job& job) { return Executable(job); });
  });
  module.def("sweep", [](Request& request, Show show) {
    const auto [points, designs, sensitivity] =
        perform(request, show, [](Command, const Job& job) { return sweep(job).tables; });
    return py::make_tuple(rows_of(points), rows_of(designs), rows_of(sensitivity));
  });
  module.def("calibrate", [](Request& request, Show show) {
    const auto [machine, file, summary, page] =
        perform(request, show, [](Command, const Job& job) { return calibrate(job); });
    return py::make_tuple(file, text_of(summary), machine, text_of(page));
  });
  module.def("traffic", [](Request& request, Show show) {
    const auto [cycles, json, summary] =
        perform(request, show, [](Command, const Job& job) { return traffic(job); });
    return py::make_tuple(json, text_of(summary));
  });
  module.def("validate", [](Request& request, Show show) {
    const Validation found =
        perform(request, show, [](Command link, const Job& job) { return validate(link, job); });
    return py::make_tuple(to_json(found), text_of(describe(found)));
  });
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.attr("version") = QUILTSIM_VERSION;
  guard_the_exit();
  bind_errors(module);
  bind_settings(module);
  bind_request(module);
  bind_results(module);
  bind_commands(module);
}

}  // namespace quiltsim::python
