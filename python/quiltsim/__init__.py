"""Compile and simulate models on many-tile processors.

result = quiltsim.run("model.onnx", {"x": array}, machine="bow", precision="fp16")
result.cycles, result.outputs, result.ops
"""

from ._commands import (
    Program,
    calibrate,
    compile,
    generate,
    load,
    run,
    sweep,
    traffic,
    train,
    validate,
)
from ._library import DoesNotFit, InputError, InternalError
from ._library import core as _core_module
from ._machine import Machine
from ._results import Calibration, Result, Sweep, Traffic, Validation
from ._torch import export

__version__: str = _core_module.version

__all__ = [
    "Calibration",
    "DoesNotFit",
    "InputError",
    "InternalError",
    "Machine",
    "Program",
    "Result",
    "Sweep",
    "Traffic",
    "Validation",
    "calibrate",
    "compile",
    "export",
    "generate",
    "load",
    "run",
    "sweep",
    "traffic",
    "train",
    "validate",
]
