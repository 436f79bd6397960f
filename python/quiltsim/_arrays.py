"""Arrays to and from the job layer's tensors, in their own types."""

import sys
from collections.abc import Mapping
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


def _from_bfloat16_bits(bits: Array) -> Array:
    """NumPy itself has no bfloat16, so without ml_dtypes the values are widened."""
    try:
        import ml_dtypes
    except ImportError:
        return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)
    return bits.view(ml_dtypes.bfloat16)


def as_array(value: Any) -> Array:
    if not is_instance(value, "torch", "Tensor"):
        return np.asarray(value)
    torch = sys.modules["torch"]
    if value.dtype == torch.bfloat16:
        return _from_bfloat16_bits(value.detach().view(torch.uint16).numpy(force=True))
    return value.numpy(force=True)


def to_tensor(value: object, subject: str) -> core.Tensor:
    try:
        array = as_array(value)
        if array.dtype.name == "bfloat16":
            code = "bf16"
        elif array.dtype.kind in "biuf":
            array = array.astype(array.dtype.newbyteorder("<"), copy=False)
            code = array.dtype.str[1:]
        else:
            raise InputError(f"expected numbers, not values of the type {array.dtype}")
        return core.Tensor(code, array.shape, np.ravel(array).view(np.uint8))
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(f"{subject}: {error}") from None


def from_tensors(tensors: Mapping[str, tuple[str, list[int], bytearray]]) -> dict[str, Array]:
    arrays = {}
    for name, (code, shape, data) in tensors.items():
        array = np.frombuffer(data, "<u2" if code == "bf16" else "<" + code).reshape(shape)
        arrays[name] = _from_bfloat16_bits(array) if code == "bf16" else array
    return arrays
