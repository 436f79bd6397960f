"""Arrays to and from the job layer's tensors, in their own types."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._library import InputError, core

Array: TypeAlias = NDArray[Any]


def is_instance(value: object, package: str, *path: str) -> bool:
    """Tests for a class of an optional package, without importing that."""
    found = sys.modules.get(package)
    for name in path:
        found = getattr(found, name, None)
    return isinstance(found, type) and isinstance(value, found)


def _from_bytes(code: str, shape: Sequence[int], data: Any) -> Array:
    """A type that NumPy lacks comes from ml_dtypes. Without that, its values are widened."""
    if len(code) == len("f4"):
        return np.frombuffer(data, "<" + code).reshape(shape)
    try:
        import ml_dtypes
    except ImportError:
        return _from_bytes(*core.Tensor(code, shape, data).widened())
    return np.frombuffer(data, getattr(ml_dtypes, code)).reshape(shape)


def as_array(value: Any) -> Array:
    if not is_instance(value, "torch", "Tensor"):
        return np.asarray(value)
    torch = sys.modules["torch"]
    code = str(value.dtype).removeprefix("torch.")
    if code.startswith(("bfloat", "float8")):
        data = value.detach().contiguous().reshape(-1).view(torch.uint8).numpy(force=True)
        return _from_bytes(code, value.shape, data)
    return value.numpy(force=True)


def to_tensor(value: object, subject: str) -> core.Tensor:
    try:
        array = as_array(value)
        if array.dtype.type.__module__ == "ml_dtypes":
            code = array.dtype.name
        elif array.dtype.kind in "biuf":
            array = array.astype(array.dtype.newbyteorder("<"), copy=False)
            code = array.dtype.str[1:]
        else:
            raise InputError(f"expected numbers, not values of the type {array.dtype}")
        return core.Tensor(code, array.shape, np.ravel(array).view(np.uint8))
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(f"{subject}: {error}") from None


def from_tensors(tensors: Mapping[str, tuple[str, list[int], bytearray]]) -> dict[str, Array]:
    return {name: _from_bytes(*tensor) for name, tensor in tensors.items()}
