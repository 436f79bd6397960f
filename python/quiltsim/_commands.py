"""The commands. Each fills in a request, and has the job layer perform it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import numpy as np

from . import _torch
from ._arrays import is_instance, to_tensor
from ._library import COMMAND, InputError, core
from ._machine import Machine
from ._progress import Progress, shown
from ._results import Calibration, Result, Sweep, Traffic, Validation
from ._settings import LINKS, apply, documented
from ._text import PathLike, is_path, path_of

if TYPE_CHECKING:
    from . import _keywords

# A path, an onnx.ModelProto or a torch.nn.Module. Neither package need be installed.
Model: TypeAlias = Any
Inputs: TypeAlias = Mapping[str, Any] | tuple[Any, ...] | PathLike | None


def _set_inputs(request: core.Request, inputs: Inputs) -> None:
    if is_path(inputs):
        apply(request, {"inputs": inputs})
    elif isinstance(inputs, Mapping):
        for name, value in inputs.items():
            if is_path(value):
                apply(request, {"input": {name: value}})
            else:
                request.set_input(str(name), to_tensor(value, f"input '{name}'"))
    elif isinstance(inputs, tuple):
        for number, value in enumerate(inputs):
            request.add_input(to_tensor(value, f"input {number}"))
    elif inputs is not None:
        raise InputError(f"inputs: expected a dict, a tuple or a path, not {type(inputs).__name__}")


def _fill(
    request: core.Request, model: Model, inputs: Inputs, keywords: Mapping[str, object]
) -> _torch.Export | None:
    """Gives the export of a module, which must live as long as its weights may be read."""
    export = None
    if _torch.is_module(model) and _torch.is_timing_only(model, inputs):
        keywords = {**keywords, "labels": None} if "labels" in keywords else keywords
    apply(request, keywords)  # A mistake in them should not wait for a slow export.
    if _torch.is_module(model):
        export = _torch.Export(model, inputs, _torch.needs_symbolic_batch(keywords))
        request.set_model(*export.source())
        inputs = export.inputs
    elif is_instance(model, "onnx", "ModelProto"):
        request.set_model(b"model", _torch.serialized(model))
    elif is_path(model):
        request.set_model(path_of(model, "model"), None)
    else:
        raise InputError(
            "model: expected a path, an onnx.ModelProto or a torch.nn.Module, "
            f"not {type(model).__name__}"
        )
    _set_inputs(request, inputs)
    return export


def _simulate(request: core.Request, progress: Progress) -> Result:
    with shown(progress) as show:
        return Result(core.simulate(request, show))


@documented("run")
def run(
    model: Model,
    inputs: Inputs = None,
    *,
    progress: Progress = None,
    **keywords: Unpack[_keywords.Run],
) -> Result:
    """Compiles and simulates a model, or simulates a program file.

    `model` is a path, an `onnx.ModelProto` or a `torch.nn.Module`. `inputs` are arrays, by name
    or as a tuple, or a folder. A module needs a tuple. Without inputs the run is timing only.
    `progress` is True, False, or a function of the activity and the share that is done.
    """
    request = core.Request("run")
    _export = _fill(request, model, inputs, keywords)
    return _simulate(request, progress)


@documented("train")
def train(
    model: Model,
    inputs: Inputs = None,
    *,
    progress: Progress = None,
    **keywords: Unpack[_keywords.Train],
) -> Result:
    """Simulates training steps. The arguments are those of `run`, and `labels` may be an array.

    A module is left as it is. `Result.weights` has the names of its `state_dict`.
    """
    request = core.Request("train")
    export = _fill(request, model, inputs, keywords)
    if export:
        apply(request, {"freeze": export.frozen_patterns()})
    result = _simulate(request, progress)
    if export and result.weights:
        result.weights = export.state_with(result.weights)
    return result


@documented("generate")
def generate(
    model: Model, *, progress: Progress = None, **keywords: Unpack[_keywords.Generate]
) -> Result:
    """Simulates a language model's pass over a prompt, and the greedy choice of its next tokens.

    `model` is a Hugging Face folder, or an ONNX decoder as a path or an `onnx.ModelProto`. `prompt`
    may be an array of token ids. The figures are in `Result.data["generation"]`.
    """
    if _torch.is_module(model):
        raise InputError("model: expected the folder that save_pretrained writes, not a module")
    request = core.Request("generate")
    prompt = keywords.pop("prompt", None)
    if is_path(prompt):
        _fill(request, model, None, {**keywords, "prompt": prompt})
    else:
        _fill(request, model, None if prompt is None else {"prompt": prompt}, keywords)
    return _simulate(request, progress)


class Program:
    """A compiled model, from `compile` or `load`. Threads may run it at the same time."""

    def __init__(self, executable: core.Executable, export: _torch.Export | None = None) -> None:
        self._core = executable
        self._export = export

    def run(
        self, inputs: Inputs = None, *, progress: Progress = None, **keywords: Unpack[_keywords.Run]
    ) -> Result:
        """As `quiltsim.run`, without the compiler's keywords. `machine` may be another one."""
        request = self._core.request()
        apply(request, keywords)
        if self._export and isinstance(inputs, tuple):
            inputs = _torch.tensors_in(inputs)
        _set_inputs(request, inputs)
        return _simulate(request, progress)

    def save(self, path: PathLike) -> None:
        """Writes the program file."""
        self._core.save(path_of(path, "path"))

    def listing(self) -> str:
        """What `quiltsim inspect` prints."""
        return self._core.listing()

    @cached_property
    def data(self) -> dict[str, Any]:
        """The figures that need no simulation."""
        return json.loads(self._core.json())

    def __repr__(self) -> str:
        return self._core.summary()


@documented("compile")
def compile(
    model: Model,
    inputs: Inputs = None,
    *,
    progress: Progress = None,
    **keywords: Unpack[_keywords.Compile],
) -> Program:
    """Compiles a model for inference. `inputs` only give shapes, and values that decide them."""
    request = core.Request("compile")
    export = _fill(request, model, inputs, keywords)
    with shown(progress) as show:
        return Program(core.compile(request, show), export)


def load(path: PathLike) -> Program:
    """Reads a program file."""
    request = core.Request("run")
    request.set_model(path_of(path, "path"), None)
    with shown(False) as show:
        return Program(core.load(request, show))


def _plain(value: object) -> object:
    """For the values of a study that JSON lacks."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise InputError(f"a study holds numbers, text and paths, but no {type(value).__name__}")


@documented("sweep")
def sweep(
    study: Mapping[str, Any] | PathLike,
    output: PathLike,
    *,
    progress: Progress = None,
    **keywords: Unpack[_keywords.Sweep],
) -> Sweep:
    """Runs the points of a study that the folder `output` lacks, and gives the rows of results.csv.

    `study` is a file, or a dict of the same keys whose paths start from the working folder.
    """
    request = core.Request("sweep")
    apply(request, {**keywords, "output": output})
    if isinstance(study, Mapping):
        # JSON is YAML.
        text = json.dumps(dict(study), default=_plain, ensure_ascii=False, indent=1)
        request.set_study(b"study", os.fsencode(text), os.fsencode(COMMAND))
    else:
        request.set_study(path_of(study, "study"), None, os.fsencode(COMMAND))
    with shown(progress) as show:
        return Sweep(*core.sweep(request, show))


@documented("calibrate")
def calibrate(*, progress: Progress = None, **keywords: Unpack[_keywords.Calibrate]) -> Calibration:
    """Fits the planner's costs to the simulator, or with `measured` a machine to timings."""
    request = core.Request("calibrate")
    apply(request, keywords)
    with shown(progress) as show:
        file, summary, machine, page = core.calibrate(request, show)
    fitted = None if machine is None else Machine._of(machine, "fitted")
    return Calibration(file, summary, fitted, page)


@documented("traffic")
def traffic(path: PathLike, **keywords: Unpack[_keywords.Traffic]) -> Traffic:
    """Times the transfers in a CSV file on a machine's network alone."""
    request = core.Request("traffic")
    request.set_model(path_of(path, "path"), None)
    apply(request, keywords)
    with shown(False) as show:
        data, summary = core.traffic(request, show)
    return Traffic(json.loads(data), summary)


@documented(*LINKS)
def validate(
    link: str,
    model: Model = None,
    *,
    progress: Progress = None,
    **keywords: Unpack[_keywords.Validate],
) -> Validation:
    """Checks "estimates", "regret" or "stepped" on a path or a ModelProto, or "silicon"."""
    request = core.Request.for_link(link)
    if model is None:
        apply(request, keywords)
    else:
        _fill(request, model, None, keywords)
    with shown(progress) as show:
        data, summary = core.validate(request, show)
    return Validation(json.loads(data), summary)
