"""Python's values as the text that the job layer reads."""

import os
from typing import TypeAlias

import numpy as np

from ._library import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def text_of(value: object, subject: str) -> bytes:
    """Bytes, since a path need not be UTF-8. `subject` begins a refusal."""
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    if isinstance(value, int | float | np.number):
        return str(value).encode()
    if value is None:
        return b"none"
    if not isinstance(value, str | os.PathLike):
        raise InputError(
            f"{subject}: expected a number, text or a path, not {type(value).__name__}"
        )
    text = os.fsencode(value)
    if b"\0" in text:
        raise InputError(f"{subject}: the text holds a null character")
    return text


def path_of(value: object, subject: str) -> bytes:
    if not is_path(value):
        raise InputError(f"{subject}: expected a path, not {type(value).__name__}")
    return text_of(value, subject)


def assignment(name: object, value: object, subject: str) -> bytes:
    return text_of(name, subject) + b"=" + text_of(value, subject)
