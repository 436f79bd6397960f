"""Exports torch modules, so that parameters, ties and buffers stay exactly the module's.

torch and onnx are optional, so each function imports them when it is called.
"""

from __future__ import annotations

import glob
import itertools
import logging
import os
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import _batch_norms
from ._arrays import Array, as_array, is_instance
from ._library import InputError
from ._text import PathLike

# Protobuf cannot hold 2 GB, so a larger model goes through files.
MOST_BYTES_IN_MEMORY = 1 << 30
# The file that a meta module's weights would be in. Timing never opens it.
ABSENT_WEIGHTS = "weights-of-a-meta-module"

_tracing = threading.Lock()  # torch's tracer has global state.


def is_module(model: object) -> bool:
    return is_instance(model, "torch", "nn", "Module")


def serialized(proto: Any) -> bytes:
    try:
        return proto.SerializeToString()
    except Exception as error:  # Protobuf's back ends differ in what they raise.
        raise InputError(f"model: {error}; save it with external data, and give its path") from None


def tensors_in(inputs: object) -> tuple[Any, ...]:
    """The arrays among a module's arguments. The others become constants of its graph."""
    from torch.utils import _pytree

    return tuple(leaf for leaf in _pytree.tree_leaves(inputs) if hasattr(leaf, "shape"))


def _state_of(module: Any) -> dict[str, Any]:
    return dict(
        itertools.chain(
            module.named_parameters(remove_duplicate=False),
            module.named_buffers(remove_duplicate=False),
        )
    )


def is_timing_only(module: Any, inputs: object) -> bool:
    tensors = itertools.chain(_state_of(module).values(), tensors_in(inputs))
    return any(getattr(tensor, "is_meta", False) for tensor in tensors)


def needs_symbolic_batch(keywords: Mapping[str, object]) -> bool:
    """These cut the given rows into batches, so the example's size is not the graph's."""
    names = ("dims", "micro_batches", "replicas")
    return any(keywords.get(name) not in (None, 1, {}) for name in names)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own deprecations and of training mode, which is meant here."""
    logger = logging.getLogger("torch.onnx")
    with _tracing, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            logger.setLevel(level)


def _examples(module: Any, inputs: tuple[Any, ...], symbolic_batch: bool) -> tuple[Any, ...]:
    """Tensors of the inputs' shapes and types, on the module's device."""
    import torch
    from torch.utils import _pytree

    device = next((tensor.device for tensor in _state_of(module).values()), torch.device("cpu"))

    def example(leaf: Any) -> Any:
        if not hasattr(leaf, "shape"):
            return leaf
        dtype = leaf.dtype if torch.is_tensor(leaf) else getattr(torch, leaf.dtype.name)
        shape = list(leaf.shape)
        if symbolic_batch and shape:
            shape[0] = max(shape[0], 2)  # torch takes a size of 1 for a constant.
        return torch.zeros(shape, dtype=dtype, device=device)

    return _pytree.tree_map(example, inputs)


def _output_names(program: Any) -> list[str]:
    """`output` for a single tensor, `output_K` for a tuple, and a dict's own keys."""
    from torch.utils import _pytree

    results = program.graph_signature.user_outputs
    nest = _pytree.tree_unflatten([name or False for name in results], program.call_spec.out_spec)
    names = []
    for path, result in _pytree.tree_flatten_with_path(nest)[0]:
        steps = [str(next(iter(vars(step).values()))) for step in path]
        if result is not False:
            names.append(
                "_".join(steps if steps and not steps[0].isdigit() else ["output", *steps])
            )
    return names


def _trace(module: Any, inputs: tuple[Any, ...], symbolic_batch: bool) -> Any:
    import torch

    examples = _examples(module, inputs, symbolic_batch)
    shapes = torch.export.ShapesCollection()
    for tensor in tensors_in(examples) if symbolic_batch else ():
        if tensor.dim() > 0:
            shapes[tensor] = {0: torch.export.Dim.AUTO}
    program = torch.export.export(module, examples, dynamic_shapes=shapes or None, strict=False)
    # The optimiser would merge equal parameters and fold others away.
    exported: Any = torch.onnx.export(
        program,
        output_names=_output_names(program),
        optimize=False,
        verbose=False,
        custom_translation_table=_batch_norms.translations(),
    )
    _batch_norms.restore_training_mode(exported.model.graph)
    return exported


def _name_the_batch(graph: Any) -> None:
    for value in itertools.chain(graph.inputs, graph.outputs):
        if value.shape and not isinstance(value.shape[0], int):
            value.shape = type(value.shape)(["batch", *value.shape[1:]])


def _detach_meta_weights(graph: Any) -> None:
    from onnxscript import ir

    for name, value in graph.initializers.items():
        tensor = value.const_value
        if getattr(getattr(tensor, "raw", None), "is_meta", False):
            value.const_value = ir.ExternalTensor(
                ABSENT_WEIGHTS, 0, tensor.nbytes, tensor.dtype, shape=tensor.shape, name=name
            )


class Export:
    """A module's ONNX graph, and the way back to the module's names."""

    def __init__(self, module: Any, inputs: object, symbolic_batch: bool) -> None:
        if not isinstance(inputs, tuple):
            raise InputError(
                "a module needs a tuple of inputs; for timing only, put them on 'meta'"
            )
        try:
            import onnxscript  # noqa: F401
        except ImportError as error:
            raise ImportError("exporting a module needs: pip install onnx onnxscript") from error
        self._module = module
        self._name = type(module).__name__
        try:
            with _quietly():
                exported = _trace(module, inputs, symbolic_batch)
        except Exception as error:  # The module's own code runs here.
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(f"torch cannot export {self._name}: {cause}") from error
        self._model = exported.model
        self._mutated = set(exported.exported_program.graph_signature.buffers_to_mutate.values())
        _name_the_batch(self._model.graph)
        _detach_meta_weights(self._model.graph)
        self.inputs = None if is_timing_only(module, inputs) else tensors_in(inputs)

    def _is_large(self) -> bool:
        from onnxscript import ir

        tensors = [value.const_value for value in self._model.graph.initializers.values()]
        held = sum(each.nbytes for each in tensors if not isinstance(each, ir.ExternalTensor))
        return held > MOST_BYTES_IN_MEMORY

    def save(self, path: Path) -> None:
        """Each file appears whole or not at all."""
        from onnxscript import ir

        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".quiltsim-") as folder:
            weights = path.name + ".data" if self._is_large() else None
            ir.save(self._model, Path(folder, path.name), "protobuf", external_data=weights)
            for name in filter(None, (weights, path.name)):
                os.replace(Path(folder, name), path.parent / name)

    def source(self) -> tuple[bytes, bytes | None]:
        """The model's path, and its bytes if no file is there."""
        from onnxscript import ir

        if not self._is_large():
            return self._name.encode(), serialized(ir.to_proto(self._model))
        self._folder = tempfile.TemporaryDirectory(prefix="quiltsim-")
        path = Path(self._folder.name, self._name)
        self.save(path)
        return os.fsencode(path), None

    def frozen_patterns(self) -> list[str]:
        return [
            glob.escape(name)
            for name, parameter in self._module.named_parameters(remove_duplicate=False)
            if not parameter.requires_grad and name in self._model.graph.initializers
        ]

    def state_with(self, trained: Mapping[str, Array]) -> dict[str, Array]:
        """The module's `state_dict` after training. The graph has one name for tied tensors."""
        state = _state_of(self._module)
        new = {id(state[name]): array for name, array in trained.items() if name in state}
        stale = [
            name
            for name in sorted(self._mutated & set(state))
            if id(state[name]) not in new and not name.endswith("num_batches_tracked")
        ]
        if stale:
            warnings.warn(f"these buffers keep their first values: {stale}", stacklevel=3)
        arrays = {}
        for name in self._module.state_dict():
            if name in state:
                own = as_array(state[name])
                arrays[name] = new.get(id(state[name]), own).astype(own.dtype)
        return arrays


def export(
    module: Any, inputs: tuple[Any, ...], path: PathLike, *, symbolic_batch: bool = False
) -> Path:
    """Writes a module as `run` and `train` export it, for a study or the command. Gives the path.

    With `symbolic_batch`, the inputs' first axis is the dimension `batch`.
    """
    if not is_module(module):
        raise InputError(f"module: expected a torch.nn.Module, not {type(module).__name__}")
    Export(module, inputs, symbolic_batch).save(Path(path))
    return Path(path)
