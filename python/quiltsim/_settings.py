"""Keywords, as the job layer's table of settings describes them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from ._arrays import to_tensor
from ._library import InputError, core
from ._machine import Machine
from ._text import assignment, is_path, text_of

Function = TypeVar("Function", bound=Callable[..., Any])

LINKS = ("estimates", "regret", "stepped", "silicon")


def keywords_of(*commands: str) -> list[core._Setting]:
    """Those that any of the commands takes, less the ones that are its arguments."""
    arguments = {"input", "inputs"} | ({"output"} if "sweep" in commands else set())
    return [
        setting
        for setting in core.settings()
        if set(commands) & set(setting["commands"]) and setting["keyword"] not in arguments
    ]


def documented(*commands: str) -> Callable[[Function], Function]:
    """Puts the commands' keywords in a function's docstring and signature."""

    def decorate(function: Function) -> Function:
        lines = [inspect.cleandoc(function.__doc__ or ""), "", "Keywords:"]
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())[:-1]
        for setting in keywords_of(*commands):
            keyword = setting["keyword"]
            shape = {"one": "{}", "list": "list of {}", "map": "dict of {}"}[setting["arity"]]
            value = "bool" if setting["type"] in ("flag", "switch") else setting["placeholder"]
            default = f" (default: {setting['default']})" if setting["default"] else ""
            lines.append(f"    {keyword} ({shape.format(value)}): {setting['help']}{default}")
            parameters.append(
                inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None)
            )
        function.__doc__ = "\n".join(lines)
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return decorate


def _values_of(setting: core._Setting, value: object) -> list[bytes]:
    keyword = setting["keyword"]
    if setting["arity"] == "map":
        if not isinstance(value, Mapping):
            raise InputError(f"{keyword}: expected a dict, not {type(value).__name__}")
        return [assignment(name, each, keyword) for name, each in value.items()]
    if isinstance(value, bool | np.bool_) and setting["type"] not in ("flag", "switch"):
        raise InputError(f"{keyword}: expected {setting['placeholder']}, not {value}")
    if setting["arity"] == "list" and isinstance(value, list | tuple):
        return [text_of(each, keyword) for each in value]
    return [text_of(value, keyword)]


def apply(request: core.Request, keywords: Mapping[str, object]) -> None:
    """A keyword that is None keeps its default."""
    for keyword, value in keywords.items():
        setting = request.setting(keyword)
        if value is None:
            continue
        if keyword == "machine" and isinstance(value, Machine):
            request.set_machine(value._core)
        elif keyword == "labels" and not is_path(value):
            request.set_labels(to_tensor(value, keyword))
        else:
            request.apply([(keyword, text) for text in _values_of(setting, value)])
